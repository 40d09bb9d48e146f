"""The channels that go into and come out of the embedding per pixel, on which its networks and its users agree."""

AERIAL_INPUTS, GROUND_INPUTS = 5, 8
CHANNELS = 8
