"""Every position and heading at one level of the pyramid, for a few tilts: the guesses that a fit starts from."""

import itertools
import math
import threading
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import look_up
from crossview_localiser.inference.dense_channels import CHANNELS
from crossview_localiser.measurement.birdseye.atlas import Atlas
from crossview_localiser.measurement.birdseye.blocks import Patches
from crossview_localiser.measurement.birdseye.correlation import Correlator
from crossview_localiser.measurement.birdseye.projection import grid_points
from crossview_localiser.threads import in_parallel

_TILTS = 0.05 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])  # of the ground, ahead and to the left
_TOLERANCE = 1.5  # pixels by which a feature may be out of place and still match
_COMPONENTS = 4  # of the embedding
_INDEX_BYTES = 100e6


@dataclass(frozen=True)
class Sweep:
    level: int
    pool: int  # pixels a side that are averaged into one: 2 costs an eighth, and keeps more than the next level has
    tilts: range


@dataclass(frozen=True, eq=False)
class Guesses:
    """Best first, in camera heights."""

    poses: Array  # (n, 3)
    tilts: Array  # (n, 2)
    pivot: Array  # (2,) the point in view whose place is known best
    sigmas: tuple[float, float, float]  # of that place, the heading and the tilt


class Index:
    """The map as views are correlated with it: the spectra of its embedding's main components, a window at a time."""

    def __init__(self, atlas: Atlas, patches: list[Patches]) -> None:
        self.atlas = atlas
        vectors = (each.samples.reshape(-1, CHANNELS) for each in patches)
        self.axes = [np.linalg.eigh(each.T @ each)[1][:, -_COMPONENTS:].copy() for each in vectors]
        self._correlators: dict[tuple[int, ...], Correlator] = {}  # the least recently used first
        self._lock = threading.Lock()

    def correlator(self, sweep: Sweep, edges: Array, radius: int) -> Correlator:
        key = sweep.level, sweep.pool, radius, *edges.tolist()
        if (found := self._correlators.get(key)) is None:
            top, bottom, left, right = edges.tolist()
            mapped = self.atlas.window(sweep.level, top, bottom, left, right, sweep.pool) @ self.axes[sweep.level]
            found = Correlator(_evened(mapped), radius)
        with self._lock:
            self._correlators[key] = self._correlators.pop(key, found)
            while sum(each.size for each in self._correlators.values()) > _INDEX_BYTES:
                del self._correlators[next(iter(self._correlators))]
        return found


class Template:
    """A view's vectors at one level, turned and tilted about their pivot in each of a sweep's ways."""

    def __init__(self, grid: tuple[Array, Array, float], index: Index, sweep: Sweep) -> None:
        """`grid` is the vectors, their centre and their pixels a camera height."""
        (vectors, centre, self._scale), self._index, self._sweep, pool = grid, index, sweep, sweep.pool
        xy = grid_points(centre, vectors.shape, 1)
        vectors = _evened(vectors) * _trust(xy, self._scale)
        energy = np.einsum("...c,...c", vectors, vectors) + 1e-12
        self._pivot = np.tensordot(energy, xy, 2) / energy.sum()
        extent = math.sqrt((energy * np.square(xy - self._pivot).sum(axis=2)).sum() / energy.sum()) + 1
        self._quarter = math.ceil(np.pi / 2 * extent / _TOLERANCE / pool)  # headings in a right angle
        self._radius = 8 * math.ceil(2 * extent / 8) // pool  # in steps, so that the next view finds its spectra kept
        vectors = vectors @ index.axes[sweep.level]
        self._vectors, self._corner = cv2.GaussianBlur(vectors, (0, 0), 0.45 * pool) if pool > 1 else vectors, xy[0, 0]
        self._square = pool * grid_points(np.zeros(2), (2 * self._radius + 1,) * 2, 1)

    @property
    def pivot(self) -> Array:
        """In camera heights."""
        return np.asarray(self._pivot / self._scale)

    def guess(self, window: tuple[float, ...], headings: tuple[float, float] | None, threads: int) -> Guesses:
        """`window` is the top, bottom, left and right, in metres, of where the pivot may be.

        `headings` is the middle of those that are possible, and how far they go either way.
        """
        sweep, pool, scale, atlas = self._sweep, self._sweep.pool, self._scale, self._index.atlas
        margin = pool * self._radius * np.array([-1, 1, -1, 1])
        edges = np.rint(np.divide(window, atlas.pixels[sweep.level])).astype(int) + margin
        edges = edges.clip(0, np.repeat(atlas.shapes[sweep.level], 2))
        edges[1::2] = np.maximum(edges[1::2], edges[::2] + pool)
        edges[1::2] += (edges[::2] - edges[1::2]) % pool
        correlator = self._index.correlator(sweep, edges, self._radius)
        yaws = self._yaw(np.arange(4 * self._quarter)).reshape(4, -1).T
        middle, either_way = headings or (0.0, np.pi)
        allowed = abs(se2.wrap(yaws - middle)) <= either_way + self._yaw(0.5)
        tries = list(itertools.product(sweep.tilts, np.flatnonzero(allowed.any(axis=1)).tolist()))
        found = in_parallel(
            lambda each: correlator.peaks(self._laid(*each), np.flatnonzero(allowed[each[1]])), tries, threads
        )
        tilt, heading = np.repeat(tries, [len(each) for each in found], axis=0).T
        score, turn, v, u = np.concatenate(found).T
        pivots = edges[2] + pool * (u + 0.5), -edges[0] - pool * (v + 0.5), self._yaw(heading) + turn * np.pi / 2
        poses = se2.compose(np.column_stack(pivots), np.insert(-self._anchor(tilt), 2, 0, axis=1)) / (scale, scale, 1)
        order, sigmas = np.argsort(-score), (1.2 * pool / scale, 0.7 * self._yaw(1), 0.6 * _TILTS.max())
        return Guesses(poses[order], _TILTS[tilt[order]], self.pivot, sigmas)

    def _laid(self, tilt: int, heading: int) -> Array:
        true = se2.apply(np.append(self._anchor(tilt), -self._yaw(heading)), self._square)
        seen = true / np.maximum(1 - true @ _TILTS[tilt] / self._scale, 0.1)[..., None]
        return look_up(self._vectors, (seen - self._corner) * (1, -1))

    def _yaw(self, heading: Any) -> Any:
        return heading * (np.pi / 2 / self._quarter)

    def _anchor(self, tilt: Array | int) -> Array:
        """Where the pivot really lies on tilted ground."""
        return np.asarray(self._pivot / (1 + _TILTS[tilt] @ self._pivot / self._scale)[..., None])


def _evened(vectors: Array) -> Array:
    """No one stone may outweigh the rest."""
    energy = np.einsum("...c,...c", vectors, vectors)
    return np.asarray(vectors / np.sqrt(cv2.GaussianBlur(energy, (0, 0), 3) + 0.2 * energy.mean() + 1e-9)[..., None])


def _trust(xy: Array, scale: float) -> Array:
    """Far ground counts for less, as what is left of the tilt moves it further."""
    distance = np.hypot(xy[..., :1], xy[..., 1:])
    astray = distance * np.hypot(0.02, 0.4 * _TILTS.max() * distance / scale)
    return np.asarray(1 / (1 + (astray / (2 * _TOLERANCE)) ** 2), np.float32)
