"""Bringing one trajectory onto another."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError


@dataclass(frozen=True, eq=False)
class Similarity:
    rotation: Array
    shift: Array
    scale: float = 1.0

    def __call__(self, points: Array) -> Array:
        return np.asarray(self.scale * points @ self.rotation.T + self.shift)


def umeyama(source: Array, target: Array, with_scale: bool) -> Similarity:
    """The least-squares fit of matched points (n, 3)."""
    source_centre, target_centre = source.mean(axis=0), target.mean(axis=0)
    u, strengths, vt = np.linalg.svd((target - target_centre).T @ (source - source_centre))
    signs = np.array([1, 1, np.linalg.det(u @ vt)])
    rotation = u * signs @ vt
    scale = float(strengths @ signs / np.square(source - source_centre).sum()) if with_scale else 1.0
    return Similarity(rotation, target_centre - scale * rotation @ source_centre, scale)


def length(points: Array) -> float:
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())


def even_samples(points: Array, count: int) -> tuple[Array, Array]:
    """Points at even distances along a path, and the fractional index of each."""
    distance = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
    index = np.interp(np.linspace(0, distance[-1], count), distance, np.arange(len(points)))
    return np.column_stack([np.interp(index, np.arange(len(points)), axis) for axis in points.T]), index


def icp(source: Array, target: Array) -> Similarity:
    """Rotation, shift and scale from the shapes of two paths alone."""
    if min(len(source), len(target)) < 3 or not (length(source) > 0 and length(target) > 0):
        raise CrossviewError("ICP needs two trajectories that move and have at least three poses")
    sparse, outline = even_samples(source, 150)[0], even_samples(target, 300)[0]
    dense = even_samples(target, 20_000)[0]
    coarse_tree, fine_tree = cKDTree(outline), cKDTree(dense)

    def descend(fit: Similarity, points: Array, tree: cKDTree, rounds: int, with_scale: bool) -> Similarity:
        for _ in range(rounds):
            nearest = tree.data[tree.query(fit(points))[1]]
            if with_scale:
                fit = umeyama(points, nearest, True)
            else:
                rigid = umeyama(fit.scale * points, nearest, False)
                fit = Similarity(rigid.rotation, rigid.shift, fit.scale)
        return fit

    def mismatch(fit: Similarity) -> float:
        # Measured both ways, since a path shrunk to a point lies perfectly on any other.
        moved = fit(sparse)
        return float(np.mean(coarse_tree.query(moved)[0] ** 2) + np.mean(cKDTree(moved).query(outline)[0] ** 2))

    starts = [umeyama(sparse, outline[::2], True), *_planar_starts(sparse, outline)]
    settled = sorted((descend(start, sparse, coarse_tree, 10, False) for start in starts), key=mismatch)[:4]
    best = min((descend(fit, sparse, fine_tree, 30, True) for fit in settled), key=mismatch)
    return descend(best, source[:: 1 + len(source) // 3000], fine_tree, 60, True)


def _planar_starts(source: Array, target: Array) -> list[Similarity]:
    """The two paths' best planes laid on each other, either way up, at every 15°."""
    centred = [points - points.mean(axis=0) for points in (source, target)]
    axes = [np.linalg.svd(points, full_matrices=False)[2] for points in centred]
    axes = [basis * np.linalg.det(basis) for basis in axes]
    scale = float(np.sqrt(np.square(centred[1]).mean() / np.square(centred[0]).mean()))
    turns = Rotation.from_euler("xz", [(flip, yaw) for flip in (0, 180) for yaw in range(0, 360, 15)], degrees=True)
    rotations = axes[1].T @ turns.as_matrix() @ axes[0]
    return [Similarity(r, target.mean(axis=0) - scale * r @ source.mean(axis=0), scale) for r in rotations]
