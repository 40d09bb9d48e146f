"""A camera image resampled onto a grid of ground points, with no aliasing near the rover."""

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.camera import Camera

_FINE = 3  # samples a side of each pixel of the grid
_MIPS = 5
UNSEEN = -9  # in a look-up table


def grid_points(centre: Array, shape: tuple[int, ...], fine: int = _FINE) -> Array:
    """x and y, in its pixels, of `fine` samples a side of each pixel of a grid whose x runs right and y up."""
    x, y = ((np.arange(count * fine, dtype=np.float32) + 0.5) / fine - count / 2 for count in shape[1::-1])
    return np.asarray(np.dstack(np.meshgrid(x, -y)) + np.asarray(centre, np.float32))


def mip_chain(image: Array, visible: Array | None = None) -> Array:
    """RGBA at ever half the size, one under the other with a clear row between."""
    level = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
    if visible is not None:
        level[..., 3] *= visible
    chain = np.zeros((_mip_top(len(image), _MIPS), image.shape[1], 4), np.uint8)
    for mip in range(_MIPS):
        chain[_mip_top(len(image), mip) :][: len(level), : level.shape[1]] = level
        level = cv2.pyrDown(level)
    return chain


def lookup_table(camera: Camera, directions: Array) -> Array:
    """Where in a `mip_chain` to find the samples of `grid_points`, given their directions in the optical frame."""
    uv = camera.project(directions).astype(np.float32)
    uv[~((uv >= 0) & (uv <= (camera.width - 1, camera.height - 1))).all(axis=2)] = np.nan
    # Across the line of sight is where samples lie furthest apart in the image.
    unit = (directions / np.sqrt(np.einsum("...i,...i", directions, directions))[..., None]).astype(np.float32)
    squared = np.maximum(*(np.einsum("...i,...i", *[np.gradient(unit, axis=axis)] * 2) for axis in (0, 1)))
    mip = np.log2(np.maximum(np.sqrt(squared) * camera.fx, 1)).astype(int).clip(0, _MIPS - 1)
    uv /= (1 << mip)[..., None]
    uv[..., 1] += np.array([_mip_top(camera.height, each) for each in range(_MIPS)])[mip]
    return np.nan_to_num(uv, nan=UNSEEN)


def project(chain: Array, table: Array) -> Array:
    """uint8 RGBA on the grid; alpha is 255 only where all of a pixel was seen."""
    fine = cv2.remap(chain, table, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
    return cv2.resize(fine, None, fx=1 / _FINE, fy=1 / _FINE, interpolation=cv2.INTER_AREA)


def _mip_top(height: int, mip: int) -> int:
    return sum(-(-height >> each) + 1 for each in range(mip))
