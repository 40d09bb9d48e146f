"""Every position and heading at one level of the pyramid, for a few tilts: the guesses that a fit starts from."""

import itertools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import look_up
from crossview_localiser.measurement.birdseye.atlas import Atlas
from crossview_localiser.measurement.birdseye.correlation import Correlator
from crossview_localiser.measurement.birdseye.projection import grid_points
from crossview_localiser.threads import in_parallel

_TILTS = 0.05 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])  # of the ground, ahead and to the left
_TOLERANCE = 1.5  # pixels by which a feature may be out of place and still match
_COMPONENTS = 4  # of the embedding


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


def guess_poses(
    grid: tuple[Array, Array, float],
    atlas: Atlas,
    sweep: Sweep,
    window: Array,
    headings: tuple[float, float] | None,
    threads: int,
) -> Guesses | None:
    """`grid` is a view's vectors at the sweep's level, their centre and their pixels a camera height.

    `window` is the top, bottom, left and right of where the camera may be. `headings` is the middle of those that
    are possible, and how far they go either way.
    """
    (vectors, centre, scale), pool = grid, sweep.pool
    xy = grid_points(centre, vectors.shape, 1)
    vectors = _evened(vectors) * _trust(xy, scale)
    energy = np.einsum("...c,...c", vectors, vectors)
    if energy.sum() < 1e-3:
        return None
    pivot = np.tensordot(energy, xy, 2) / energy.sum()
    squared = np.square(xy - pivot).sum(axis=2)
    extent = math.sqrt((energy * squared).sum() / energy.sum()) + 1
    quarter = math.ceil(np.pi / 2 * extent / _TOLERANCE / pool)  # headings in a right angle
    radius = math.ceil(min(2.2 * extent, math.sqrt(squared[energy > 0].max())) / pool)

    axes = np.linalg.eigh(np.tensordot(vectors, vectors, ((0, 1), (0, 1))))[1][:, -_COMPONENTS:].copy()
    margin = math.ceil(np.hypot(*pivot) + pool * radius) * np.array([-1, 1, -1, 1])
    edges = (window + margin).clip(0, np.repeat(atlas.shapes[sweep.level], 2))
    edges[1::2] += (edges[::2] - edges[1::2]) % pool
    mapped, vectors = atlas.window(sweep.level, *edges.tolist()) @ axes, vectors @ axes
    if pool > 1:
        mapped = cv2.resize(mapped, None, fx=1 / pool, fy=1 / pool, interpolation=cv2.INTER_AREA)
        vectors = cv2.GaussianBlur(vectors, (0, 0), 0.45 * pool)
    correlator, square = Correlator(_evened(mapped), radius), pool * grid_points(np.zeros(2), (2 * radius + 1,) * 2, 1)

    def best_places(trial: tuple[Array, float]) -> Array:
        """Rows of score, pose and tilt, for one heading and those at right angles to it."""
        tilt, yaw = trial
        yaws = yaw + np.arange(4) * np.pi / 2
        turns = np.flatnonzero(abs(se2.wrap(yaws - headings[0])) < headings[1]) if headings else np.arange(4)
        if not len(turns):
            return np.zeros((0, 6))
        anchor = pivot / (1 + pivot @ tilt / scale)
        true = se2.apply(np.append(anchor, -yaw), square)
        laid = true / np.maximum(1 - true @ tilt / scale, 0.1)[..., None]
        score, turn, v, u = correlator.peaks(look_up(vectors, (laid - xy[0, 0]) * (1, -1)), turns).T
        pivots = np.column_stack([edges[2] + pool * (u + 0.5), -edges[0] - pool * (v + 0.5), yaw + turn * np.pi / 2])
        poses = se2.compose(pivots, np.append(-anchor, 0)) / (scale, scale, 1)
        return np.column_stack([score, poses, np.tile(tilt, (len(u), 1))])

    trials = itertools.product(_TILTS[sweep.tilts], np.arange(quarter) * (np.pi / 2 / quarter))
    table = np.concatenate(in_parallel(best_places, trials, threads))
    table = table[np.argsort(-table[:, 0])]
    sigmas = 1.2 * pool / scale, 0.7 * np.pi / 2 / quarter, 0.6 * _TILTS.max()
    return Guesses(table[:, 1:4], table[:, 4:], pivot / scale, sigmas)


def _evened(vectors: Array) -> Array:
    """No one stone may outweigh the rest."""
    energy = np.einsum("...c,...c", vectors, vectors)
    return np.asarray(vectors / np.sqrt(cv2.GaussianBlur(energy, (0, 0), 3) + 0.2 * energy.mean() + 1e-9)[..., None])


def _trust(xy: Array, scale: float) -> Array:
    """Far ground counts for less, as what is left of the tilt moves it further."""
    distance = np.hypot(xy[..., :1], xy[..., 1:])
    astray = distance * np.hypot(0.02, 0.4 * _TILTS.max() * distance / scale)
    return np.asarray(1 / (1 + (astray / (2 * _TOLERANCE)) ** 2), np.float32)
