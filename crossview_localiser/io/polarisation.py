"""The raw mosaic of a Sony IMX250MZR, whose 2 x 2 cell is [[90, 45], [135, 0]] degrees."""

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError

CELL = {"90": (0, 0), "45": (0, 1), "135": (1, 0), "0": (1, 1)}
"""The row and column of each polariser."""


def channel(mosaic: Array, name: str) -> Array:
    """One channel as float32 at half size: an angle, `intensity`, or `unpolarised`, which leaves out glare.

    Every channel is moved to the middle of its cell, so the calibration is simply that of half the size.
    """
    if mosaic.ndim != 2 or mosaic.shape[0] % 2 or mosaic.shape[1] % 2:
        raise CrossviewError(
            f"camera.polarisation needs a raw mono mosaic of even size, not an image of {mosaic.shape}"
        )
    if name in CELL:
        row, column = CELL[name]
        shift = np.array([[1, 0, column / 2 - 0.25], [0, 1, row / 2 - 0.25]])
        samples = mosaic[row::2, column::2].astype(np.float32)
        return cv2.warpAffine(samples, shift, samples.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    total, linear, diagonal = _stokes(mosaic)
    if name == "unpolarised":
        total = (total - np.hypot(linear, diagonal)).clip(0)
    return total / 2


def degree_and_angle(mosaic: Array) -> tuple[Array, Array]:
    """The degree (0 to 1) and angle (0 to pi) of linear polarisation."""
    total, linear, diagonal = _stokes(mosaic)
    return (np.hypot(linear, diagonal) / np.maximum(total, 1e-6)).clip(0, 1), np.arctan2(diagonal, linear) / 2 % np.pi


def _stokes(mosaic: Array) -> tuple[Array, Array, Array]:
    i0, i45, i90, i135 = (channel(mosaic, angle) for angle in ("0", "45", "90", "135"))
    return (i0 + i45 + i90 + i135) / 2, i0 - i90, i45 - i135
