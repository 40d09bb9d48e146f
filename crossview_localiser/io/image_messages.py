"""`sensor_msgs` images to pixels, by one path with and without ROS."""

import re
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from rosbags.image import ImageError, image_to_cvimage
from rosbags.image.image import convert_color, to_cvtype

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.images import check_size, decompress

_UNTYPED = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC3": "bgr16"}
_VIDEO = r"26[456]|hevc|avc|av1|vp[89]|theora"


def message_pixels(message: Any) -> Array:
    """A `sensor_msgs` Image or CompressedImage as mono, RGB or RGBA, at its own bit depth."""
    if hasattr(message, "format"):
        if "compressedDepth" in message.format:
            raise CrossviewError("the image holds depth, not a picture")
        if re.search(_VIDEO, message.format.lower()):
            raise CrossviewError(
                f"the image's format is {message.format!r}, which is video: decode it to raw, JPEG or PNG images first"
            )
        pixels = decompress(bytes(message.data), f"the image of the format {message.format!r}")
        original = message.format.split(";")[0].strip()
        return _to_colour(pixels, original) if original.startswith("bayer") and pixels.ndim == 2 else pixels
    encoding = _UNTYPED.get(message.encoding, message.encoding)
    if encoding in ("16UC1", "32FC1"):
        raise CrossviewError(f"the image's encoding is {encoding}, which is depth; a picture would be mono16")
    check_size(message.width, message.height, "the image")
    try:
        depth, _, _, channels = to_cvtype(encoding)
        rows = message.height * 3 // 2 if encoding in ("nv12", "nv21") else message.height
        used, data = message.width * channels * depth // 8, np.frombuffer(message.data, np.uint8)
        if message.step < used or len(data) < rows * message.step:
            raise CrossviewError(
                f"the image has {len(data)} bytes in rows of {message.step}, "
                f"too few for {message.width}x{message.height} {encoding}"
            )
        packed = np.ascontiguousarray(data[: rows * message.step].reshape(rows, -1)[:, :used])
        fields = {"width": message.width, "height": rows, "is_bigendian": bool(message.is_bigendian)}
        plain: Any = SimpleNamespace(encoding=encoding, data=packed, **fields)
        return _to_colour(image_to_cvimage(plain), encoding)
    except (ImageError, cv2.error) as error:
        raise CrossviewError(f"cannot decode an image with the encoding {message.encoding!r}") from error


def _to_colour(pixels: Array, encoding: str) -> Array:
    if encoding.startswith("mono"):
        return pixels
    layout = "rgba" if encoding[:4] in ("rgba", "bgra") else "rgb"
    return convert_color(pixels, encoding, f"{layout}{8 * pixels.itemsize}")
