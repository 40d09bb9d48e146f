"""Changing a picture's size so that its edges stay put, which is what `Camera.resized` assumes."""

import cv2

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError


def resize(image: Array, width: int, height: int) -> Array:
    """Average when shrinking and interpolate when growing. A bool mask stays one."""
    if image.shape[:2] == (height, width):
        return image
    if image.dtype == bool:
        return resize(image.view("uint8") * 255, width, height) > 127
    # Halving is many times quicker than any other factor.
    while image.shape[1] >= 2 * width and image.shape[0] % 2 == image.shape[1] % 2 == 0:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def working_size(width: int, height: int, longest: int) -> tuple[int, int]:
    scale = min(1.0, longest / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def shrink(image: Array, longest: int) -> Array:
    return resize(image, *working_size(image.shape[1], image.shape[0], longest))


def require_same_shape(what: str, width: int, height: int, image_width: int, image_height: int) -> None:
    """Refuse what was made for pictures that no resizing turns into these."""
    if abs(height * image_width / width - image_height) > 1.5:
        raise CrossviewError(
            f"{what} is for {width}x{height} px, and the picture has another shape ({image_width}:{image_height})"
        )
