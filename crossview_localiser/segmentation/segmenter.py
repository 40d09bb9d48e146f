"""What every segmenter offers."""

from typing import Protocol

from crossview_localiser.arrays import Array


class Segmenter(Protocol):
    @property
    def fingerprint(self) -> str:
        """Changes whenever the results would, so that they can be cached."""

    def chances(self, image: Array) -> Array:
        """uint8 RGB (height, width, 3) to each pixel's float32 chance of being rock."""
