"""The map's rocks as a list with a grid index, so that a look-up costs the same on any size of map."""

import hashlib
from typing import NamedTuple

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.io.array_cache import load_array, store_array
from crossview_localiser.kernels import kernel
from crossview_localiser.maps.layers import Elevation, RockMap

DIRECTIONS = 16
_CELL = 1.5  # camera heights
_OVERLAP = 256  # rows that a band reads beyond its own; a taller "rock" is cut there
_WORTH_CACHING = 4e6  # pixels
_EDGE = 0.35  # pixels from the outermost centre to the true outline, on average


class Catalogue(NamedTuple):
    """Lengths are in camera heights from the map's lower-left corner, along its own axes.

    Rocks are sorted by cell and, within one, from the largest down.
    """

    xy: Array  # (n, 2)
    radius: Array  # (n,)
    reach: Array  # (n, DIRECTIONS) from the centre to the outline's tangent, anticlockwise from x
    rarity: Array  # (n,) 1 / the local count of rocks a unit of area and of radius
    z: Array  # (n,) the ground's height; zero without an elevation model
    starts: Array  # (rows * columns + 1,) the first rock of each cell
    known: Array  # (rows, columns) whether the map has data in a cell; row 0 is the lowest
    cell: float
    width: float
    height: float
    pixel: float  # the map's resolution
    smallest: float  # the radius below which the map is not expected to show a rock


def build_catalogue(rocks: RockMap, camera_height: float, elevation: Elevation | None = None) -> Catalogue:
    frame = rocks.frame
    pixel = frame.resolution / camera_height
    uv, reach = np.hsplit(outlines(rocks), [2])
    xy = np.column_stack([uv[:, 0] + 0.5, frame.height - 0.5 - uv[:, 1]]) * pixel
    reach = np.multiply(reach, pixel, dtype=np.float32)
    radius = reach.mean(axis=1, dtype=float)

    cell = max(_CELL, 8 * pixel)
    width, height = (frame.size / camera_height).tolist()
    columns, rows = int(width / cell) + 1, int(height / cell) + 1
    index = (xy[:, 1] / cell).astype(np.int64) * columns + (xy[:, 0] / cell).astype(np.int64)
    order = np.lexsort((-radius, index))
    xy, radius, reach, index = xy[order], radius[order], reach[order], index[order]
    counts = np.bincount(index, minlength=rows * columns)

    known = _known_cells(rocks, (rows, columns), cell / pixel)
    # Rocks gather in patches, and a match among many is worth less.
    local = cv2.GaussianBlur(counts.reshape(rows, columns) * 1.0, (0, 0), 2) / cv2.GaussianBlur(known + 1e-3, (0, 0), 2)
    density = np.maximum(local.ravel()[index], 0.6 * len(xy) / max(1, known.sum())) / cell**2
    z = np.zeros(len(xy))
    if elevation is not None:
        z = elevation.at(se2.apply(frame.pose, xy * camera_height)) / camera_height
    smallest = max(pixel, 0.8 * float(np.quantile(radius, 0.1))) if len(radius) else pixel
    starts = np.concatenate([[0], np.cumsum(counts)])
    rarity = 1 / (density * _size_density(radius))
    return Catalogue(xy, radius, reach, rarity, z, starts, known, cell, width, height, pixel, smallest)


def outlines(rocks: RockMap) -> Array:
    """Each rock's column, row and reaches, in pixels. Those of a large map are cached."""
    frame = rocks.frame
    if frame.width * frame.height < _WORTH_CACHING:
        return _outlines(rocks, 0, frame.height)
    name = hashlib.sha256(repr(rocks.rock_bits.shape).encode() + rocks.rock_bits.tobytes()).hexdigest()
    if (found := load_array("outlines", name)) is None:
        store_array("outlines", name, found := np.concatenate([_outlines(rocks, *band) for band in frame.bands()]))
    return found


def _outlines(rocks: RockMap, top: int, bottom: int) -> Array:
    """Of the rocks whose first row lies in a band."""
    first = max(0, top - 1)
    count, labels, stats, centres = cv2.connectedComponentsWithStats(rocks.rock(first, bottom + _OVERLAP))
    start = stats[:, cv2.CC_STAT_TOP] + first
    kept = (start >= top) & (start < bottom) & (stats[:, cv2.CC_STAT_AREA] >= 2) & (np.arange(count) > 0)
    return np.hstack([centres[kept] + (0, first), _reach(labels, centres)[kept]])


@kernel
def _reach(labels: Array, centres: Array) -> Array:
    angles = np.arange(DIRECTIONS) * (2 * np.pi / DIRECTIONS)
    cos, sin = np.cos(angles), np.sin(angles)
    reach = np.zeros((len(centres), DIRECTIONS), np.float32)
    for v in range(labels.shape[0]):
        for u in range(labels.shape[1]):
            n = labels[v, u]
            if n and not (0 < u < labels.shape[1] - 1 and labels[v, u - 1] and labels[v, u + 1]):
                for k in range(DIRECTIONS):
                    along = (u - centres[n, 0]) * cos[k] - (v - centres[n, 1]) * sin[k]
                    reach[n, k] = max(reach[n, k], along + _EDGE)
    return reach


def _known_cells(rocks: RockMap, shape: tuple[int, int], pixels: float) -> Array:
    frame = rocks.frame
    v = (frame.height - (np.arange(shape[0]) + 0.5) * pixels).astype(int).clip(0, frame.height - 1)
    u = ((np.arange(shape[1]) + 0.5) * pixels).astype(int).clip(0, frame.width - 1)
    return np.concatenate([rocks.unknown(row, row + 1)[:, u] == 0 for row in v])


def _size_density(radius: Array) -> Array:
    """At each rock's radius, the density of the radii of all of them."""
    bins = np.rint((np.log(radius) + 12) * 20).astype(int).clip(0, 400)
    share = cv2.GaussianBlur(np.bincount(bins, minlength=401)[None] * 1.0, (0, 0), 5)[0] / max(1, len(radius))
    return np.asarray(share[bins] * 20 / radius)
