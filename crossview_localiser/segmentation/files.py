"""An image file to a mask of the same size."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.resizing import resize, shrink
from crossview_localiser.io.images import TooLargeError, read_pixels, to_rgb
from crossview_localiser.io.pixels import Pixels
from crossview_localiser.io.rasters import open_dataset
from crossview_localiser.maps.layers import ROCK
from crossview_localiser.segmentation.segmenter import Segmenter
from crossview_localiser.segmentation.tiles import segment_tiles
from crossview_localiser.settings import CameraSettings


def segment_file(path: Path, segmenter: Segmenter, camera: CameraSettings, as_camera: bool) -> Array:
    """A TIFF, or a picture too large for a camera's, is read as a map is: in windows, and with its no-data."""
    try:
        pixels = None if path.suffix.lower() in (".tif", ".tiff") and not as_camera else read_pixels(path)
    except TooLargeError:
        pixels = None
    if pixels is None:
        height, width = (picture := open_dataset(path, "image")).shape
        rows = partial(Pixels(picture, f"the image {path}").window, left=0, right=width)
        return np.concatenate([band == ROCK for band in segment_tiles(rows, width, height, segmenter)])
    image = to_rgb(pixels, camera.polarisation)
    rgba = cv2.cvtColor(shrink(image, camera.working_size) if as_camera else image, cv2.COLOR_RGB2RGBA)
    if pixels.shape == rgba.shape:
        rgba[..., 3] = (pixels[..., 3] > 0) * 255
    height, width = rgba.shape[:2]
    bands = segment_tiles(lambda top, bottom: rgba[top:bottom], width, height, segmenter)
    return resize(np.concatenate(list(bands)) == ROCK, pixels.shape[1], pixels.shape[0])
