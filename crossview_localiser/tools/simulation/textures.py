"""Photographs of ground, for the simulator to lay on its terrain."""

from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.io.images import list_images, read_pixels, to_rgb

_SIDE = 1024


def read_textures(folder: Path) -> list[Array]:
    """Square RGB with relief as a fourth channel: `NAME_height.*` for `NAME_colour.*`, or else the brightness."""
    files = {path.stem: path for path in list_images(folder)}
    textures = []
    for name, path in files.items():
        if not name.endswith("_height"):
            colour = _square(path)
            relief = _square(files.get(f"{name.removesuffix('_colour')}_height", path))
            textures.append(np.dstack([colour, resize(relief, *colour.shape[:2])[..., 1]]))
    if not textures:
        raise CrossviewError(f"{folder} holds only height maps, and no photograph of ground")
    return textures


def _square(path: Path) -> Array:
    image = to_rgb(read_pixels(path))
    side = min(image.shape[:2])
    return resize(image[:side, :side], min(side, _SIDE), min(side, _SIDE))
