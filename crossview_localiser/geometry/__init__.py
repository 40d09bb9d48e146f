"""Poses, cameras and the map's frame. `xy` is metres and `uv` is pixels throughout."""
