"""Poses guessed from two blobs and the pairs of the map's rocks that could be them."""

from itertools import combinations

import numpy as np
import scipy

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.landmarks.blobs import Blobs
from crossview_localiser.measurement.landmarks.catalogue import Catalogue
from crossview_localiser.measurement.landmarks.matching import FARTHEST

_ANCHORS = 7
_COPIED, _MOST_ALIKE = 6, 600  # rocks of a view that a copy is sought by, and the rocks that are tried for each
_MOST_PAIRS = 2_000_000  # of rocks for two blobs, which bounds time and memory on a map of speckle
_GATE = 2.3  # standard deviations


def rocks_within(rocks: Catalogue, low: Array, high: Array) -> Array:
    """The indices of the rocks in the cells that a rectangle touches."""
    rows, columns = rocks.known.shape
    left, bottom = (low / rocks.cell).astype(int).clip(0, (columns, rows))
    right, top = (high / rocks.cell + 1).astype(int).clip(0, (columns, rows))
    spans = [np.arange(*rocks.starts[[j * columns + left, j * columns + right]]) for j in range(bottom, top)]
    return np.concatenate([np.zeros(0, np.int64), *spans])


def guess_poses(
    blobs: Blobs, rocks: Catalogue, low: Array, high: Array, prior: Gaussian | None, most: int
) -> tuple[Array, Array, Array]:
    """About `most` guesses inside a rectangle and a prior: poses, covariances, and blob, rock, blob, rock."""
    nearby = rocks_within(rocks, low - FARTHEST, high + FARTHEST)
    whole_first = np.argsort(blobs.cut[: 2 * _ANCHORS].any(axis=1), kind="stable")[:_ANCHORS]
    anchors = {int(i): _candidates(blobs, i, rocks, nearby, prior) for i in whole_first}
    if prior is None:  # a rock further outside the rectangle than its range cannot be seen from inside
        for i, found_rocks in anchors.items():
            xy = rocks.xy[found_rocks[0]]
            in_range = np.hypot(*(xy - xy.clip(low, high)).T) < found_rocks[1]
            anchors[i] = tuple(part[in_range] for part in found_rocks)
    # Rare rocks first: they give the fewest guesses for the same chance of a right one.
    pairs = sorted(combinations(anchors, 2), key=lambda pair: len(anchors[pair[0]][0]) * len(anchors[pair[1]][0]))
    found, count = [(np.zeros((0, 3)), np.zeros(0), np.zeros((0, 4), np.int64))], 0
    for a, b in pairs:
        if count < most and len(anchors[a][0]) and len(anchors[b][0]):
            poses, distance, named = _pair_up(blobs, rocks, (a, b), anchors[a], anchors[b], most)
            slack = 0.2 * distance[:, None]
            inside = ((poses[:, :2] > low - slack) & (poses[:, :2] < high + slack)).all(axis=1)
            if prior is not None:
                inside &= np.abs(se2.wrap(poses[:, 2] - prior.mean[2])) < 3.5 * prior.yaw_sigma + 0.35
            kept = np.flatnonzero(inside)[: most // 4]
            found.append((poses[kept], distance[kept], named[kept]))
            count += len(kept)
    poses, distance, named = (np.concatenate(part) for part in zip(*found, strict=True))
    sigmas = np.column_stack([0.3 * distance, 0.3 * distance, np.full(len(poses), 0.3)])
    return poses, sigmas[:, :, None] ** 2 * np.eye(3), named


def copies(rocks: Catalogue, seen: Array, pose: Array, low: Array, high: Array) -> Array:
    """Poses in a rectangle that face rocks of the same sizes and layout as `pose` faces the rocks `seen`."""
    nearby = rocks_within(rocks, low - FARTHEST, high + FARTHEST)
    largest, found = seen[np.argsort(-rocks.radius[seen])][:_COPIED], [np.zeros((0, 3))]
    if len(largest) < 2 or not len(nearby):
        return found[0]
    everything, shape = (
        scipy.spatial.cKDTree(rocks.xy[nearby]),
        se2.between(pose, np.insert(rocks.xy[largest], 2, 0, axis=1))[:, :2],
    )
    alike = [
        nearby[np.abs(rocks.radius[nearby] - each) < 0.12 * each + 0.4 * rocks.pixel][:_MOST_ALIKE]
        for each in rocks.radius[largest]
    ]
    for a, b in list(combinations(range(len(largest)), 2))[: 2 * _COPIED]:
        span, slack = shape[b] - shape[a], 2 * rocks.pixel + 0.02
        first, second = rocks.xy[alike[a]], rocks.xy[alike[b]]
        near = scipy.spatial.cKDTree(first).sparse_distance_matrix(
            scipy.spatial.cKDTree(second), np.hypot(*span) + slack, output_type="ndarray"
        )
        near = near[near["v"] > np.hypot(*span) - slack]
        yaw = np.arctan2(*(second[near["j"]] - first[near["i"]]).T[::-1]) - np.arctan2(span[1], span[0])
        found.append(se2.compose(np.column_stack([first[near["i"]], yaw]), np.append(-shape[a], 0)))
    poses = np.concatenate(found)
    poses = poses[((poses[:, :2] > low - 1) & (poses[:, :2] < high + 1)).all(axis=1)]
    misses = np.minimum(everything.query(se2.apply(poses[:, None], shape), distance_upper_bound=0.2)[0], 0.2)
    return np.asarray(poses[np.argsort(misses.sum(axis=1))])


def _candidates(blobs: Blobs, i: int, rocks: Catalogue, nearby: Array, prior: Gaussian | None) -> tuple[Array, ...]:
    """The rocks of a fitting size for blob `i`, with the range each implies, its relative error and the misfit."""
    radius, half, cut = rocks.radius[nearby], np.sin(blobs.half_width[i]), blobs.cut[i].any()
    nearness = blobs.drop[i] * (1 - 0.85 * half)  # 1 / the range of the centre
    foot_variance = 0.035**2 + (nearness * (0.35 if blobs.footless[i] else 0.08)) ** 2
    by_size = half / radius * (1.3 if cut else 1.0)
    size_variance = by_size**2 * ((0.4 if cut else 0.18) ** 2 + (0.4 * rocks.pixel / radius) ** 2)
    misfit = (nearness - by_size) ** 2 / (foot_variance + size_variance)
    blend = size_variance / (foot_variance + size_variance)
    distance = 1 / np.maximum(by_size + blend * (nearness - by_size), 1e-3)
    error = np.minimum(np.sqrt(blend * foot_variance) * distance, 0.35)
    fits = (misfit < _GATE**2) & (distance < 0.8 * FARTHEST)
    if prior is not None:
        along, across, _ = se2.between(
            prior.mean + np.array([0, 0, blobs.bearing[i]]), np.column_stack([rocks.xy[nearby], 0 * radius])
        ).T
        fits &= np.abs(np.hypot(along, across) - distance) < 3 * np.hypot(error * distance, prior.sigma)
        turn = 3 * np.hypot(prior.yaw_sigma, prior.sigma / distance) + (2 if cut else 0.3) * half
        fits &= np.abs(np.arctan2(across, along)) < turn
    return nearby[fits], distance[fits], error[fits], misfit[fits]


def _pair_up(
    blobs: Blobs,
    rocks: Catalogue,
    pair: tuple[int, int],
    first: tuple[Array, ...],
    second: tuple[Array, ...],
    most: int,
) -> tuple[Array, Array, Array]:
    """Best first: the poses from which two candidates lie as far apart as the blobs say, their ranges and names."""
    bearings = blobs.bearing[list(pair)]
    rays = np.column_stack([np.cos(bearings), np.sin(bearings)])
    cos = rays[0] @ rays[1]
    a, b = np.meshgrid(
        *(np.sort(side[1])[[len(side[1]) // 20, -1 - len(side[1]) // 20]] * (0.8, 1.25) for side in (first, second))
    )
    widest = np.sqrt((a**2 + b**2 - 2 * a * b * cos).max())
    trees = [scipy.spatial.cKDTree(rocks.xy[side[0]]) for side in (first, second)]
    if (excess := trees[0].count_neighbors(trees[1], widest) / _MOST_PAIRS) > 1:  # keep the rocks that fit best
        kept = [np.argsort(side[3])[: 1 + int(0.9 * len(side[3]) / excess**0.5)] for side in (first, second)]
        first, second = (tuple(part[best] for part in side) for side, best in zip((first, second), kept, strict=True))
        return _pair_up(blobs, rocks, pair, first, second, most)
    near = trees[0].sparse_distance_matrix(trees[1], widest, output_type="ndarray")
    j, k, apart = near["i"], near["j"], near["v"]

    a, b, a_error, b_error = first[1][j], second[1][k], first[2][j], second[2][k]
    implied = np.sqrt(np.maximum(a * a + b * b - 2 * a * b * cos, 1e-9))
    a_rate, b_rate = (a - b * cos) / implied * a * a_error, (b - a * cos) / implied * b * b_error
    variance = a_rate**2 + b_rate**2 + (0.04 * (a + b) / 2) ** 2
    fits = np.flatnonzero(((apart - implied) ** 2 < _GATE**2 * variance) & (apart > 0))
    misfit = first[3][j[fits]] + second[3][k[fits]] + (apart - implied)[fits] ** 2 / variance[fits]
    best = np.argpartition(misfit, most)[:most] if len(misfit) > most else np.arange(len(misfit))
    fits = fits[best[np.argsort(misfit[best])]]
    pull = (apart - implied)[fits] / variance[fits]
    a, b = a[fits] * (1 + a_error[fits] * a_rate[fits] * pull), b[fits] * (1 + b_error[fits] * b_rate[fits] * pull)
    j, k = j[fits], k[fits]

    seen = np.stack([a[:, None] * rays[0], b[:, None] * rays[1]])
    mapped = np.stack([rocks.xy[first[0][j]], rocks.xy[second[0][k]]])
    yaw = np.arctan2(*(mapped[1] - mapped[0]).T[::-1]) - np.arctan2(*(seen[1] - seen[0]).T[::-1])
    poses = np.column_stack([mapped.mean(axis=0), yaw])
    poses[:, :2] = se2.apply(poses, -seen.mean(axis=0))
    named = np.column_stack([np.full(len(j), pair[0]), first[0][j], np.full(len(j), pair[1]), second[0][k]])
    return poses, np.abs(a + b) / 2, named
