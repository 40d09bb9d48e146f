"""The paper's whole-image descriptors, compared with a grid of them over the map."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.maps.layers import AerialMap
from crossview_localiser.measurement.birdseye.features import masked_blur
from crossview_localiser.measurement.birdseye.whole_view.warp import Overhead, turned

_HEADINGS = 36
_SPACING = 4  # pixels between grid points
_BLOCK = 32  # the grid is described, and kept, in blocks of this many points a side

Describe = Callable[[Array, Array, int], Array]
"""A uint8 picture, integer centres (n, 2) at least `side` from its edge, and a window's side, to (n, d)."""


def _compute(extractor: Any, picture: Array, centres: Array, size: float) -> Array:
    points = [cv2.KeyPoint(float(u), float(v), size, 0.0) for u, v in centres]
    return np.asarray(extractor.compute(picture, points)[1])


def sift(picture: Array, centres: Array, side: int) -> Array:
    return _compute(cv2.SIFT.create(), picture, centres, side / 6)  # OpenCV's window is six sizes wide


def freak(picture: Array, centres: Array, side: int) -> Array:
    if not hasattr(cv2, "xfeatures2d"):
        raise CrossviewError(
            "birdseye.descriptor=freak needs OpenCV's extra modules: pip install opencv-contrib-python-headless"
        )
    # Upright, at one scale. That scale is fixed, and the pattern then reaches about three times its parameter.
    return (
        np.unpackbits(_compute(cv2.xfeatures2d.FREAK.create(False, False, side / 6), picture, centres, 7), axis=1) - 0.5
    )


def surf(picture: Array, centres: Array, side: int) -> Array:
    """Upright SURF: sums of Haar responses and of their magnitudes in 4 x 4 cells."""
    scale = max(1, round(side / 20))
    step = np.repeat([-1.0, 1.0], scale)
    dx, dy = (cv2.sepFilter2D(picture, cv2.CV_32F, a, b) for a, b in ((step, abs(step)), (abs(step), step)))
    sums = cv2.blur(np.dstack([dx, dy, abs(dx), abs(dy)]), (side // 4, side // 4))
    cells = np.dstack(np.meshgrid(*[np.arange(4) - 1.5] * 2)).reshape(-1, 2)
    u, v = np.moveaxis(centres[:, None] + np.rint(cells * side / 4).astype(int), -1, 0)
    return np.asarray(sums[v, u] * np.exp(-np.square(cells).sum(axis=1) / 8)[:, None]).reshape(len(centres), -1)


def phow(picture: Array, centres: Array, side: int) -> Array:
    """Dense SIFT: a 3 x 3 grid of windows at each of three sizes, end to end."""
    offsets = np.dstack(np.meshgrid(*[np.arange(-1, 2)] * 2)).reshape(-1, 2) * (side // 4 // _SPACING * _SPACING)
    points, which = np.unique((centres[:, None] + offsets).reshape(-1, 2), axis=0, return_inverse=True)
    return np.hstack(
        [sift(picture, points, side // part)[which.ravel()].reshape(len(centres), -1) for part in (2, 3, 4)]
    )


DESCRIPTORS: dict[str, Describe] = {"sift": sift, "surf": surf, "freak": freak, "phow": phow}


def _picture(overhead: Overhead, margin: int) -> Array:
    """Grey of even exposure, mid-grey where there is nothing to see, with a margin of the same."""
    grey = np.log(overhead.image.mean(axis=2, dtype=np.float32) + 12)
    detail = masked_blur([grey], overhead.weight, 0.9)[0] - masked_blur([grey], overhead.weight, 12.0)[0]
    return np.pad((128 + 300 * detail * overhead.weight).clip(0, 255).astype(np.uint8), margin, constant_values=128)


class DescriptorGrid:
    spacing, heading_step = float(_SPACING), 2 * np.pi / _HEADINGS

    def __init__(self, aerial: AerialMap, factor: int, name: str, radius: int) -> None:
        """Its pixels are `factor` times the map's own."""
        self._describe, self.side = DESCRIPTORS[name], round(radius * 1.4)  # the square inside the ground's circle
        self._aerial, self._factor = aerial, factor
        self.shape = tuple(-(-extent // (factor * _SPACING)) for extent in (aerial.frame.height, aerial.frame.width))
        self.block = lru_cache(maxsize=64)(self._block)

    def describe(self, picture: Array, centres: Array) -> Array:
        """Unit vectors, whose dot product ranks as the paper's L2 distance does."""
        vectors = self._describe(picture, centres + self.side, self.side).astype(np.float32)
        return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9))

    def scorer(self, ground: Overhead) -> "GridScorer":
        both, middle = np.dstack([ground.image, ground.weight]), np.full((1, 2), len(ground.weight) // 2)
        views = (turned(both, yaw) for yaw in np.arange(_HEADINGS) * self.heading_step)
        queries = [self.describe(_picture(Overhead(view[..., :3], view[..., 3]), self.side), middle) for view in views]
        return GridScorer(self, np.concatenate(queries))

    def _block(self, row: int, column: int) -> Array:
        span, reach = _BLOCK * _SPACING, _BLOCK * _SPACING + 2 * self.side
        rgba = self._aerial.shrunk(self._factor, row * span - self.side, column * span - self.side, reach)
        piece = _picture(Overhead(rgba[..., :3], (rgba[..., 3] > 250).astype(np.float32)), 0)
        centres = np.dstack(np.meshgrid(*[np.arange(0, span, _SPACING)] * 2)).reshape(-1, 2)
        return self.describe(piece, centres).astype(np.float16).reshape(_BLOCK, _BLOCK, -1)


@dataclass(frozen=True, eq=False)
class GridScorer:
    """Poses are column, row and anticlockwise yaw in the grid's pixels."""

    grid: DescriptorGrid
    queries: Array  # (headings, d)

    def scores(self, poses: Array) -> Array:
        """By the nearest grid point and heading. Off the map, a pose scores nothing."""
        cells = np.rint(poses[:, 1::-1] / _SPACING).astype(int)
        headings = np.rint(poses[:, 2] / self.grid.heading_step).astype(int) % _HEADINGS
        inside, scores = ((cells >= 0) & (cells < self.grid.shape)).all(axis=1), np.zeros(len(poses))
        for block in np.unique(cells[inside] // _BLOCK, axis=0):
            here = np.flatnonzero(inside & (cells // _BLOCK == block).all(axis=1))
            vectors = self.grid.block(*block.tolist())[tuple((cells[here] % _BLOCK).T)]
            scores[here] = np.einsum("nd,nd->n", vectors.astype(np.float32), self.queries[headings[here]])
        return scores

    def peaks(self, left: int, top: int, right: int, bottom: int) -> tuple[Array, Array]:
        span, found = _BLOCK * _SPACING, []
        for row in range(top // span, -(-bottom // span)):
            for column in range(left // span, -(-right // span)):
                similarity = self.grid.block(row, column).reshape(_BLOCK**2, -1).astype(np.float32) @ self.queries.T
                v, u = np.indices((_BLOCK, _BLOCK)).reshape(2, -1) * _SPACING + np.array([[row], [column]]) * span
                rows = np.column_stack(
                    [u, v, similarity.argmax(axis=1) * self.grid.heading_step, similarity.max(axis=1)]
                )
                found.append(rows[(u >= left) & (u < right) & (v >= top) & (v < bottom)])
        table = np.concatenate(found)
        return table[:, :3], table[:, 3]
