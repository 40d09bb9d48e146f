"""Images from files and from messages, by one path with and without ROS. The result is always uint8 RGB."""

import io
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError
from rosbags.image import ImageError, image_to_cvimage
from rosbags.image.image import convert_color, to_cvtype

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import polarisation
from crossview_localiser.io.files import natural_order, read_bytes, write_atomically

MAX_PIXELS = 50_000_000
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp")
_UNTYPED = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC3": "bgr16"}


class TooLargeError(CrossviewError):
    """Too many pixels to hold at once."""


def message_pixels(message: Any) -> Array:
    """A `sensor_msgs` Image or CompressedImage as mono, RGB or RGBA, at its own bit depth."""
    if hasattr(message, "format"):
        if "compressedDepth" in message.format:
            raise CrossviewError("the image holds depth, not a picture")
        pixels, original = _decompress(bytes(message.data), "the image"), message.format.split(";")[0].strip()
        return _to_colour(pixels, original) if original.startswith("bayer") and pixels.ndim == 2 else pixels
    encoding = _UNTYPED.get(message.encoding, message.encoding)
    if encoding in ("16UC1", "32FC1"):
        raise CrossviewError(f"the image's encoding is {encoding}, which is depth; a picture would be mono16")
    _check_size(message.width, message.height, "the image")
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


def to_rgb(pixels: Array, channel: str = "none") -> Array:
    """uint8 RGB. With a polarisation `channel`, `pixels` is the raw mosaic and the result is half its size."""
    # Sixteen-bit images often use only 10, 12 or 14 of them.
    peak = 255 if pixels.dtype == np.uint8 else 2 ** max(8, int(pixels.max()).bit_length()) - 1
    if channel != "none":
        if pixels.ndim == 3 and (pixels[..., 0] == pixels[..., 1]).all():
            pixels = pixels[..., 0]
        pixels = polarisation.channel(pixels, channel)
    if pixels.dtype != np.uint8:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / peak)
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(pixels[..., :3])


def read_pixels(path: Path, what: str = "image") -> Array:
    return _decompress(read_bytes(path, what), f"the {what} {path}")


def read_image(path: Path, channel: str = "none") -> Array:
    return to_rgb(read_pixels(path), channel)


def read_mask(path: Path) -> Array:
    """True where a picture is bright and not transparent. Labels of 0 and 1 count too."""
    pixels = np.atleast_3d(read_pixels(path, "mask"))
    level = pixels[..., :3].max(axis=2)
    if pixels.shape[2] == 4:
        level = level * (pixels[..., 3] > 127)
    return np.asarray(level > (0 if level.max() == 1 else max(level.max() // 2, 32)))


def encode(image: Array, suffix: str = ".png", quality: int = 92) -> bytes:
    """A bool mask, a mono image, RGB or RGBA as the bytes of a file."""
    if image.dtype == bool:
        image = image * np.uint8(255)
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR if image.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    return cv2.imencode(suffix, image, [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else [])[1].tobytes()


def write_image(path: Path, image: Array) -> None:
    write_atomically(path, encode(image, path.suffix))


def list_images(folder: Path) -> list[Path]:
    """In natural order, so that frame 10 follows frame 9."""
    if not folder.is_dir():
        raise CrossviewError(f"{folder} is not a folder")
    paths = [path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]
    if not paths:
        raise CrossviewError(f"{folder} holds no images ({', '.join(SUFFIXES)})")
    return natural_order(paths)


def _check_size(width: int, height: int, what: str) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise TooLargeError(f"{what} is {width}x{height} px; the limit is {MAX_PIXELS // 10**6} million pixels")


def _decompress(content: bytes, what: str) -> Array:
    try:
        with Image.open(io.BytesIO(content)) as header:  # reads no pixels, so a huge file is refused at once
            _check_size(*header.size, what)
            transparent = header.has_transparency_data
    except Image.DecompressionBombError as error:
        raise TooLargeError(f"{what} is over the limit of {MAX_PIXELS // 10**6} million pixels") from error
    except (UnidentifiedImageError, OSError, ValueError) as error:
        raise CrossviewError(f"{what} is not a picture in a known format") from error
    flags = cv2.IMREAD_UNCHANGED if transparent else cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise CrossviewError(f"{what} is damaged, or is not of 8 or 16 bits")
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def _to_colour(pixels: Array, encoding: str) -> Array:
    if encoding.startswith("mono"):
        return pixels
    layout = "rgba" if encoding[:4] in ("rgba", "bgra") else "rgb"
    return convert_color(pixels, encoding, f"{layout}{8 * pixels.itemsize}")
