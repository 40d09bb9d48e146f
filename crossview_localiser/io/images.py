"""Picture files to pixels and back, within a limit on their size."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import polarisation
from crossview_localiser.io.files import natural_order, read_bytes, write_atomically

MAX_PIXELS = 50_000_000
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp")
_END_OF_JPEG = b"\xff\xd9"


class TooLargeError(CrossviewError):
    """Too many pixels to hold at once."""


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
    return decompress(read_bytes(path, what), f"the {what} {path}")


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
    options = {".jpg": [cv2.IMWRITE_JPEG_QUALITY, quality], ".webp": [cv2.IMWRITE_WEBP_QUALITY, quality]}
    return cv2.imencode(suffix, image, options.get(suffix, []))[1].tobytes()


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


def check_size(width: int, height: int, what: str) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise TooLargeError(f"{what} is {width}x{height} px; the limit is {MAX_PIXELS // 10**6} million pixels")


def decompress(content: bytes, what: str) -> Array:
    try:
        with Image.open(io.BytesIO(content)) as header:  # reads no pixels, so a huge file is refused at once
            check_size(*header.size, what)
            transparent = header.has_transparency_data
            if header.format == "JPEG" and not content.rstrip(b"\0").endswith(_END_OF_JPEG):
                header.load()  # raises if it was cut short, where OpenCV 4 paints the rest grey
    except Image.DecompressionBombError as error:
        raise TooLargeError(f"{what} is over the limit of {MAX_PIXELS // 10**6} million pixels") from error
    except UnidentifiedImageError as error:
        raise CrossviewError(f"{what} is not a picture in a known format") from error
    except (OSError, ValueError) as error:
        raise CrossviewError(f"{what} is damaged: {error}") from error
    flags = cv2.IMREAD_UNCHANGED if transparent else cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise CrossviewError(f"{what} is damaged, or is not of 8 or 16 bits")
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)
