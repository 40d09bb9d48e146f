"""Compiled kernels that match blobs to the catalogue. Lengths are in camera heights.

A blob says where a rock should be: sharply across the line of sight, weakly along it (from its foot),
and how wide. With f that density and lambda the density of such rocks anyway, the blob's likelihood
ratio is `clutter + (1 - clutter) sum f(rock) / lambda(rock)`, whose mean over random poses is 1.

Errors that all blobs share are states of a small Kalman filter, updated blob by blob, so that they
count once. The same filter with the pose among its states grows a guess into a fit.
"""

import math

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.kernels import inner, kernel
from crossview_localiser.measurement.landmarks.blobs import Blobs
from crossview_localiser.measurement.landmarks.catalogue import DIRECTIONS, Catalogue

# The states: pose; the ground's fall ahead and to the left, its curvature and the relative error in
# the camera's height; how much too wide the map's rocks are, and the mask's in radians; a `Distortion`'s s.
X, Y, YAW, AHEAD, LEFT, CURVE, HEIGHT, MAP_SWELL, MASK_SWELL, SQUEEZE, STATES = range(11)
Sight = tuple[Blobs, int, float, float, float, float]
"""The blobs, which of them, its direction in the map, and its drop on level ground with that drop's variance."""
Bar = tuple[float, float]
"""A score at first, and its rise with each blob."""
NEVER = -np.inf, 0.0
FARTHEST = 26.0
EXCUSED = -2  # in place of a match: the map might not show this blob's rock
# The share of a view's blobs that are no rock of the map, from a clean mask to a poor one, and how probable each is.
_CLUTTER, _CLUTTER_PRIOR = (0.2, 0.5, 0.75), (0.65, 0.25, 0.1)
_STUDENT = 0.0725  # the peak of a three-dimensional Student's t with five degrees of freedom


@inner
def _reach(rocks: Catalogue, n: int, angle: float) -> float:
    place = angle * (DIRECTIONS / (2 * np.pi))
    k = math.floor(place)
    return rocks.reach[n, k % DIRECTIONS] * (1 - place + k) + rocks.reach[n, (k + 1) % DIRECTIONS] * (place - k)


@inner
def _foot_sigma(blobs: Blobs, i: int) -> float:
    """The part of a foot's error in drop that is its own: bumps, burial and the outline."""
    drop = max(blobs.drop[i], 0.0)
    rough = 0.009**2 + (0.03 * drop) ** 2 + (0.25 * blobs.half_width[i] * drop) ** 2 + blobs.pixel**2
    return math.sqrt(rough + (0.3 * drop) ** 2 * blobs.footless[i])


@inner
def _residuals(
    blobs: Blobs, i: int, rocks: Catalogue, n: int, state: Array, ground: Array, ux: float, uy: float
) -> tuple[float, float, float, float, float, float, float]:
    """For rock `n` as blob `i`: errors across, in width and in drop; the first two's variances; range; foot's range."""
    dx, dy = rocks.xy[n, 0] - state[X], rocks.xy[n, 1] - state[Y]
    along, across = dx * ux + dy * uy, dy * ux - dx * uy
    squeeze = state[SQUEEZE] * math.cos(2 * blobs.bearing[i]) if state[SQUEEZE] else 0.0
    half, heading, radius = blobs.half_width[i] * (1 - 2 * squeeze), state[YAW] + blobs.bearing[i], rocks.radius[n]
    sin, cos = half - half**3 / 6, 1 - half**2 / 2 + half**4 / 24
    swell = state[MAP_SWELL] - state[MASK_SWELL] * along
    # How far the rock sticks out past each of the blob's edges.
    left = across * cos - along * sin + _reach(rocks, n, heading + half + np.pi / 2) - swell
    right = -across * cos - along * sin + _reach(rocks, n, heading - half - np.pi / 2) - swell
    edge = (0.55 * blobs.pixel * along) ** 2 + (0.4 * rocks.pixel) ** 2 + (0.085 * radius) ** 2
    aside, wider = (left - right) / 2, (left + right) / 2
    aside_variance, wider_variance = edge / 2 + (0.0012 * along) ** 2, edge * 0.6
    if blobs.cut[i, 0] or blobs.cut[i, 1]:
        wider, wider_variance = wider - 0.25 * radius, wider_variance + (0.28 * radius) ** 2
        if blobs.cut[i, 0] and blobs.cut[i, 1]:
            aside_variance += (0.25 * radius) ** 2
        else:
            aside, aside_variance = -right if blobs.cut[i, 0] else left, 2 * aside_variance
    foot = max(along - 0.85 * _reach(rocks, n, heading + np.pi), 0.2 * abs(along) + 1e-3)
    if np.isnan(ground[0]):  # the ground leaves the deck's plane for the level as it recedes
        relief = blobs.lean[i] * foot / (foot + 5)
    else:
        lean = blobs.lean[i] if np.isnan(ground[1]) else ground[1] * ux + ground[2] * uy
        relief = lean - (rocks.z[n] - ground[0]) / along
    expected = (1 + state[HEIGHT] + squeeze) / foot + relief + state[CURVE] * foot
    return aside, wider, expected, aside_variance, wider_variance, along, foot


@inner
def _variance(covariance: Array, row: Array, first: int, last: int) -> float:
    total = 0.0
    for a in range(first, last):
        for b in range(first, last):
            total += row[a] * covariance[a, b] * row[b]
    return total


@inner
def _absorb(
    state: Array, covariance: Array, work: Array, first: int, last: int, error: float, variance: float, belief: float
) -> None:
    """A Kalman update of states `first` to `last`, by an error whose gradient is `work[0]`, true with `belief`."""
    for a in range(first, last):
        work[1, a] = 0.0
        for b in range(first, last):
            work[1, a] += covariance[a, b] * work[0, b]
        variance += work[0, a] * work[1, a]
    shrink = belief / variance * (1 - (1 - belief) * min(error * error / variance, 2.0))
    for a in range(first, last):
        state[a] -= belief * work[1, a] * error / variance
        for b in range(first, last):
            covariance[a, b] -= shrink * work[1, a] * work[1, b]


@inner
def _unmappable(
    blobs: Blobs, i: int, rocks: Catalogue, state: Array, drop: float, sigma: float, ux: float, uy: float
) -> float:
    """The chance that a blob is a real rock which the map could not show: too far, too small or off it."""
    chance = 0.0
    for shift in (-1.1, 0.0, 1.1):
        distance = 1 / max(drop + shift * sigma, 1e-3)
        x, y = state[X] + ux * distance, state[Y] + uy * distance
        inside = distance < FARTHEST and 0 <= x < rocks.width and 0 <= y < rocks.height
        large = distance * blobs.half_width[i] > rocks.smallest or blobs.cut[i, 0] or blobs.cut[i, 1]
        if not (inside and large and rocks.known[int(y / rocks.cell), int(x / rocks.cell)]):
            chance += 1 / 3
    return chance


@inner
def _pose_doubt(covariance: Array, ux: float, uy: float, distance: float) -> tuple[float, float]:
    """The variances, along a line of sight and across it, that the pose's own doubt gives a point at a distance."""
    along = covariance[X, X] * ux * ux + 2 * covariance[X, Y] * ux * uy + covariance[Y, Y] * uy * uy
    swing = 2 * (covariance[Y, YAW] * ux - covariance[X, YAW] * uy) + distance * covariance[YAW, YAW]
    return along, covariance[X, X] + covariance[Y, Y] - along + distance * swing


@inner
def _ratio(sight: Sight, rocks: Catalogue, n: int, state: Array, covariance: Array, ground: Array) -> float:
    """f / lambda for rock `n`."""
    blobs, i, ux, uy, drop, drop_variance = sight
    aside, wider, expected, aside_variance, wider_variance, along, foot = _residuals(
        blobs, i, rocks, n, state, ground, ux, uy
    )
    along_doubt, across_doubt = _pose_doubt(covariance, ux, uy, along)
    swell_doubt = along * (along * covariance[MASK_SWELL, MASK_SWELL] - 2 * covariance[MAP_SWELL, MASK_SWELL])
    aside_variance += across_doubt
    wider_variance += along_doubt * blobs.half_width[i] ** 2 + covariance[MAP_SWELL, MAP_SWELL] + swell_doubt
    drop_variance += along_doubt / foot**4
    misfit = aside**2 / aside_variance + wider**2 / wider_variance + (expected - drop) ** 2 / drop_variance
    density = _STUDENT / math.sqrt(aside_variance * wider_variance * drop_variance) / (1 + misfit / 5) ** 4
    return density * rocks.rarity[n] / foot**2


@inner
def _candidates(
    sight: Sight, flat: float, rocks: Catalogue, state: Array, covariance: Array, ground: Array, matches: Array
) -> tuple[float, float, int]:
    """The sum of the ratios of the rocks under a wedge along the line of sight, the largest, and its rock."""
    blobs, i, ux, uy, _, drop_variance = sight
    half, cell = blobs.half_width[i], rocks.cell
    doubt = 3 * math.sqrt(drop_variance) + (0.0 if np.isnan(ground[0]) else 0.15)
    along_doubt, across_doubt = _pose_doubt(covariance, ux, uy, 0.0)
    near = max(1 / max(flat + doubt, 1 / FARTHEST) - 3 * math.sqrt(along_doubt), 0.1)
    far = min((1 + 2.5 * half) / max(flat - doubt, 1 / FARTHEST) + 3 * math.sqrt(along_doubt), FARTHEST)
    wide = 3 * math.sqrt(max(_pose_doubt(covariance, ux, uy, far)[1], across_doubt)) + 2 * rocks.pixel
    wide += far * (half * (2.0 if blobs.cut[i, 0] or blobs.cut[i, 1] else 0.5) + 3 * blobs.pixel)
    tiniest = 0.45 * near * half - 2 * rocks.pixel

    rows, columns = rocks.known.shape
    total, best, winner = 0.0, 0.0, -1
    for j in _cells(state[Y] + uy * near, state[Y] + uy * far, wide, cell, rows):
        for k in _cells(state[X] + ux * near, state[X] + ux * far, wide, cell, columns):
            if abs(((j + 0.5) * cell - state[Y]) * ux - ((k + 0.5) * cell - state[X]) * uy) > wide + 0.71 * cell:
                continue
            for n in range(rocks.starts[j * columns + k], rocks.starts[j * columns + k + 1]):
                if rocks.radius[n] < tiniest:
                    break
                dx, dy = rocks.xy[n, 0] - state[X], rocks.xy[n, 1] - state[Y]
                if abs(dy * ux - dx * uy) > wide or not near < dx * ux + dy * uy < far:
                    continue
                ratio = _ratio(sight, rocks, n, state, covariance, ground)
                for other in range(len(matches) if ratio > 0.01 else 0):  # a rock cannot be two blobs
                    ratio *= matches[other] != n
                total += ratio
                if ratio > best:
                    best, winner = ratio, n
    return total, best, winner


@inner
def _cells(start: float, end: float, margin: float, cell: float, count: int) -> range:
    return range(max(0, int((min(start, end) - margin) / cell)), min(count, int((max(start, end) + margin) / cell + 1)))


@inner
def _learn(
    sight: Sight, rocks: Catalogue, n: int, state: Array, covariance: Array, ground: Array, work: Array, belief: float
) -> None:
    """Update the states by the three errors of rock `n`. While the pose is held still, the first says nothing."""
    blobs, i, ux, uy, drop, _ = sight
    aside, wider, expected, aside_variance, wider_variance, along, foot = _residuals(
        blobs, i, rocks, n, state, ground, ux, uy
    )
    free, half, row, before = covariance[YAW, YAW] > 0, blobs.half_width[i], work[0], work[2]
    for a in range(STATES):
        before[a] = state[a]
    cos, sin = (math.cos(2 * blobs.bearing[i]), math.sin(2 * blobs.bearing[i])) if free else (0.0, 0.0)
    for part in range(0 if free else 1, 3):
        for a in range(STATES):
            row[a] = 0.0
        if part == 0:
            row[X], row[Y], row[YAW], row[SQUEEZE] = uy, -ux, -along, along * sin
            first, last, error, variance = X, STATES, aside, aside_variance
        elif part == 1:
            row[X], row[Y], row[MAP_SWELL], row[MASK_SWELL] = ux * half, uy * half, -1.0, along
            row[SQUEEZE] = 2 * along * half * cos
            first, last, error, variance = MAP_SWELL, SQUEEZE, wider, wider_variance
        else:
            row[X], row[Y], row[CURVE], row[HEIGHT] = ux / foot**2, uy / foot**2, foot, 1 / foot
            row[AHEAD], row[LEFT], row[SQUEEZE] = math.cos(blobs.bearing[i]), math.sin(blobs.bearing[i]), cos / foot
            first, last, error, variance = AHEAD, MAP_SWELL, expected - drop, _foot_sigma(blobs, i) ** 2
        if free:
            first, last = X, STATES
            for a in range(STATES):
                error += row[a] * (state[a] - before[a])
        # Student's t: the larger an error, the less it is trusted.
        surprise = error * error / (variance + _variance(covariance, row, first, last))
        _absorb(state, covariance, work, first, last, error, variance * max(1.0, (5 + surprise) / 7), belief)


@inner
def _clutter(blobs: Blobs, i: int, usual: float) -> float:
    return usual + 0.3 * (1 - usual) * (blobs.cut[i, 0] or blobs.cut[i, 1] or blobs.footless[i])


@inner
def _match(
    blobs: Blobs, i: int, rocks: Catalogue, state: Array, covariance: Array, ground: Array, matches: Array, work: Array
) -> float:
    """Blob `i`'s likelihood ratio if it is no clutter; also learn from its likeliest rock. A given match has 1."""
    ahead, left = math.cos(blobs.bearing[i]), math.sin(blobs.bearing[i])
    direction = state[YAW] + blobs.bearing[i] - 2 * state[SQUEEZE] * ahead * left
    ux, uy = math.cos(direction), math.sin(direction)
    drop = blobs.drop[i] - state[AHEAD] * ahead - state[LEFT] * left
    usual, row = 1 / max(drop, 1 / FARTHEST), work[0]
    row[AHEAD], row[LEFT], row[CURVE], row[HEIGHT] = ahead, left, usual, 1 / usual
    drop_variance = _foot_sigma(blobs, i) ** 2 + _variance(covariance, row, AHEAD, MAP_SWELL)
    sight = blobs, i, ux, uy, drop, drop_variance
    if matches[i] >= 0:
        _learn(sight, rocks, matches[i], state, covariance, ground, work, 1.0)
        return 1.0

    flat = drop - state[CURVE] * usual - (blobs.lean[i] * usual / (usual + 5) if np.isnan(ground[0]) else 0.0)
    total, best, winner = _candidates(sight, flat, rocks, state, covariance, ground, matches)
    clutter = _clutter(blobs, i, _CLUTTER[0])
    excused = _unmappable(blobs, i, rocks, state, flat, math.sqrt(drop_variance), ux, uy)
    ratio = clutter + (1 - clutter) * (excused + total)
    belief = (1 - clutter) * best / ratio
    if belief > 0.1:
        _learn(sight, rocks, winner, state, covariance, ground, work, belief)
    matches[i] = winner if belief > 0.5 else EXCUSED if excused else -1
    return excused + total


@kernel
def fit(
    blobs: Blobs,
    rocks: Catalogue,
    states: Array,
    covariances: Array,
    sigmas: Array,
    grounds: Array,
    matches: Array,
    give_up: Bar,
) -> Array:
    """For each of n poses, match every blob and return the log-likelihood ratio.

    `states` (n, STATES), `covariances` of the pose or of all the states, and `matches` (n, blobs) are updated in
    place. `sigmas` are the priors of the states from AHEAD on. A pose whose
    covariance is zero is held still, and matches that are not negative are taken as given. `grounds` (n, 3) are the
    height and gradient under the camera by an elevation model, with NaN for what is not known that way.
    Once a running score falls below `give_up`, the rest of the blobs are left out: that is only for sifting guesses.
    """
    count, logs = len(blobs.drop), np.zeros(len(_CLUTTER))
    scores, work, covariance = np.zeros(len(states)), np.zeros((3, STATES)), np.zeros((STATES, STATES))
    for p in range(len(states)):
        for a in range(STATES):
            for b in range(STATES):
                covariance[a, b] = covariances[p, a, b] if max(a, b) < AHEAD else 0.0
            if a >= AHEAD:
                covariance[a, a] = sigmas[a - AHEAD] ** 2
        for k in range(len(_CLUTTER)):
            logs[k] = math.log(_CLUTTER_PRIOR[k])
        least = give_up[0]
        for turn in range(2 * count):  # the given matches first
            i = turn % count
            if (matches[p, i] >= 0) == (turn < count):
                ratio = _match(blobs, i, rocks, states[p], covariance, grounds[p], matches[p], work)
                for k in range(len(_CLUTTER)):
                    logs[k] += math.log(ratio + _clutter(blobs, i, _CLUTTER[k]) * (1 - ratio))
                least += give_up[1]
                if logs[0] < least:
                    break
        scores[p] = np.logaddexp(np.logaddexp(logs[0], logs[1]), logs[2])
        for a in range(covariances.shape[1]):
            for b in range(covariances.shape[1]):
                covariances[p, a, b] = covariance[a, b]
    return scores
