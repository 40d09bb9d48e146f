"""Compiled kernels that fit a pose and the ground's shape to the blocks of a view. Lengths are in camera heights.

Each block is correlated with the map over the offsets that the fit so far allows. It either matches at one of them or
is an outlier, so a patch that has changed costs only itself. Expectation propagation turns these likelihoods into one
Gaussian, from the surest block to the least sure, and gives their joint likelihood ratio with the shape integrated out.
"""

import math
from typing import NamedTuple

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.inference.dense_channels import CHANNELS
from crossview_localiser.kernels import inner, kernel
from crossview_localiser.measurement.birdseye.atlas import TILE, UNIT, Tiles
from crossview_localiser.measurement.birdseye.features import BLOCK
from crossview_localiser.measurement.birdseye.layout import MODES

# The states: the camera's pose; how much a slope or a wrong lens squeezes and shears the ground; how far the camera
# has tipped down ahead and to the left, and risen, on a mount that shakes; and the ground's shape.
X, Y, YAW, SQUEEZE, SHEAR, TIP_AHEAD, TIP_LEFT, LIFT, SHAPE = range(9)
STATES = SHAPE + MODES
_RADIUS = 10  # pixels either way that a block is searched, at most
_GATE, _WIDEST = 2.7, 4.0  # sigmas that are searched; and the largest sigma, in pixels, that is worth searching
_JITTER = 0.3  # a block's own error in pixels
_BUMPS = 0.008  # the sigma of the rise that no mode describes
_INLIER = 0.6  # the probability that a block shows what the map does
_MOST = 400.0  # the largest likelihood ratio of one block: a few hundred chance scores can vouch for no more
_DECOY = 5.0  # pixels by which a match is moved to see whether it holds there too
COMPASS = np.array([(math.cos(turn), math.sin(turn)) for turn in np.radians(range(0, 180, 6))] + [(0.0, 0.0)])
_ROW = (2 * _RADIUS + 1 + BLOCK) * CHANNELS  # numbers in a row of the map's patch around a block
BLOCK_UNIT = 2**14  # what a block's vector of length 1 is stored as
_BYTE, _LANES, _HALVES, _SIGNS = np.array([8, 0x00FF00FF00FF00FF, 0x0080008000800080, 0x8080808080808080], np.uint64)
Pair = tuple[float, float]
Symmetric = tuple[float, float, float]  # xx, xy and yy


class Blocks(NamedTuple):
    vectors: Array  # (n, BLOCK * BLOCK * CHANNELS) int16
    level: Array  # (n,)
    scale: Array  # (n,) pixels a camera height
    corner: Array  # (n, 2) upper left
    centre: Array  # (n, 2) column and row around which its detail lies, from that corner
    modes: Array  # (n, 4, MODES)
    chance: Array  # (n, 2) log of the mean of exp(score) at random places, at half strength and at full


class Ground(NamedTuple):
    level: Array  # (3, 3) the turn from the heading frame that makes z point up
    heights: Array  # an elevation model in metres; a single cell for none
    to_cells: Array  # (2, 3) from x, y and 1 to its column and row
    unit: float  # the camera's height in metres


@inner
def _height(ground: Ground, x: float, y: float) -> float:
    rows, columns = ground.heights.shape
    u = min(max(ground.to_cells[0, 0] * x + ground.to_cells[0, 1] * y + ground.to_cells[0, 2], 0), columns - 1.001)
    v = min(max(ground.to_cells[1, 0] * x + ground.to_cells[1, 1] * y + ground.to_cells[1, 2], 0), rows - 1.001)
    i, j = int(u), int(v)
    upper = ground.heights[j, i] + (u - i) * (ground.heights[j, i + 1] - ground.heights[j, i])
    lower = ground.heights[j + 1, i] + (u - i) * (ground.heights[j + 1, i + 1] - ground.heights[j + 1, i])
    return (upper + (v - j) * (lower - upper)) / ground.unit


@inner
def _ray(ground: Ground, state: Array, x: float, y: float) -> Pair:
    """Along the map's axes, the way from the camera to a point of the wheels' plane."""
    level = ground.level
    ahead, left = level[0, 0] * x + level[0, 1] * y - level[0, 2], level[1, 0] * x + level[1, 1] * y - level[1, 2]
    ahead, left = ahead * (1 + state[SQUEEZE]) + left * state[SHEAR], left * (1 - state[SQUEEZE]) + ahead * state[SHEAR]
    cos, sin = math.cos(state[YAW]), math.sin(state[YAW])
    return cos * ahead - sin * left, sin * ahead + cos * left


@inner
def _draped_rise(ground: Ground, state: Array, x: float, y: float) -> float:
    """Where the ray to a point first meets the elevation model."""
    if len(ground.heights) < 2:
        return 0.0
    eye = ground.level[2, 2]
    for k in range(4):
        eye += _height(ground, state[X] + 0.7 * (k & 1) - 0.35, state[Y] + 0.7 * (k >> 1) - 0.35) / 4
    dx, dy = _ray(ground, state, x, y)
    dz = ground.level[2, 0] * x + ground.level[2, 1] * y - ground.level[2, 2]
    along, before, gap_before = 0.3, 0.0, 1.0
    while along < 2.5:
        gap = eye + along * dz - _height(ground, state[X] + along * dx, state[Y] + along * dy)
        if gap < 0:
            return 1 / (before + (along - before) * gap_before / (gap_before - gap)) - 1
        along, before, gap_before = along * 1.1, along, gap
    return 1 / along - 1


@inner
def _between(corners: Array, column: float, row: float) -> float:
    a, b = column / BLOCK, row / BLOCK
    return (corners[0] + a * (corners[1] - corners[0])) * (1 - b) + (corners[2] + a * (corners[3] - corners[2])) * b


@inner
def _warped(warp: Array, column: float, row: float) -> tuple[float, float, float]:
    return _between(warp[0], column, row), _between(warp[1], column, row), _between(warp[2], column, row)


@inner
def _reached(warp: Array, column: float, row: float) -> Pair:
    """The way from the camera to the ground that a pixel of a block shows. `warp` holds its corners' rays and rises."""
    x, y, rise = _warped(warp, column, row)
    return x / max(1 + rise, 0.2), y / max(1 + rise, 0.2)


@inner
def _linearise(blocks: Blocks, n: int, ground: Ground, state: Array, warp: Array, jacobian: Array) -> float:
    """Fill `warp`, and `jacobian` (2, STATES) of the block's shift in its own columns and rows.

    Returns the map's pixels under one of the block's.
    """
    for k in range(4):
        x = blocks.corner[n, 0] + (k & 1) * BLOCK / blocks.scale[n]
        y = blocks.corner[n, 1] - (k >> 1) * BLOCK / blocks.scale[n]
        warp[0, k], warp[1, k] = _ray(ground, state, x - state[TIP_AHEAD], y - state[TIP_LEFT])
        warp[2, k] = _draped_rise(ground, state, x, y) + x * state[TIP_AHEAD] + y * state[TIP_LEFT] - state[LIFT]
        for m in range(MODES):
            warp[2, k] += blocks.modes[n, k, m] * state[SHAPE + m]
    column, row = blocks.centre[n, 0], blocks.centre[n, 1]
    x, y = _reached(warp, column, row)
    (xu, yu), (xv, yv) = _reached(warp, column + 1, row), _reached(warp, column, row + 1)
    xu, yu, xv, yv = xu - x, yu - y, xv - x, yv - y
    area = xv * yu - xu * yv
    cos, sin = math.cos(2 * state[YAW]), math.sin(2 * state[YAW])
    share = 1 / max(1 + _between(warp[2], column, row), 0.2)
    ahead, left = blocks.corner[n, 0] + column / blocks.scale[n], blocks.corner[n, 1] - row / blocks.scale[n]
    east, north = math.cos(state[YAW]), math.sin(state[YAW])
    for a in range(STATES):
        if a < YAW:
            dx, dy = 1.0 * (a == X), 1.0 * (a == Y)
        elif a == YAW:
            dx, dy = -y, x
        elif a == SQUEEZE:
            dx, dy = cos * x + sin * y, sin * x - cos * y
        elif a == SHEAR:
            dx, dy = cos * y - sin * x, cos * x + sin * y
        elif a == TIP_AHEAD:
            dx, dy = -share * (east + x * ahead), -share * (north + y * ahead)
        elif a == TIP_LEFT:
            dx, dy = -share * (x * left - north), -share * (east + y * left)
        elif a == LIFT:
            dx, dy = share * x, share * y
        else:
            rise = _between(blocks.modes[n, :, a - SHAPE], column, row)
            dx, dy = -x * share * rise, -y * share * rise
        jacobian[0, a], jacobian[1, a] = (xv * dy - yv * dx) / area, (yu * dx - xu * dy) / area
    return area * blocks.scale[n] ** 2


@inner
def _predict(jacobian: Array, state: Array, covariance: Array, gain: Array) -> tuple[Pair, Symmetric]:
    """The mean and covariance of `jacobian @ state`. Fills `gain` with its covariance with the states."""
    u = v = uu = uv = vv = 0.0
    for a in range(STATES):
        first = second = 0.0
        for b in range(STATES):
            first += covariance[a, b] * jacobian[0, b]
            second += covariance[a, b] * jacobian[1, b]
        gain[0, a], gain[1, a] = first, second
        u, v = u + jacobian[0, a] * state[a], v + jacobian[1, a] * state[a]
        uu, uv, vv = uu + jacobian[0, a] * first, uv + jacobian[0, a] * second, vv + jacobian[1, a] * second
    return (u, v), (uu, uv, vv)


@inner
def _blurred(precision: Symmetric, pull: Pair, variance: Symmetric) -> tuple[Symmetric, Pair, float]:
    """exp(pull . y - y precision y / 2) convolved with a Gaussian: the new precision, pull and log scale."""
    (p, q, r), (a, b, c) = precision, variance
    m00, m01, m10, m11 = 1 + p * a + q * b, p * b + q * c, q * a + r * b, 1 + q * b + r * c
    det = m00 * m11 - m01 * m10
    u, v = (m11 * pull[0] - m01 * pull[1]) / det, (m00 * pull[1] - m10 * pull[0]) / det
    scale = 0.5 * (pull[0] * (a * u + b * v) + pull[1] * (b * u + c * v) - math.log(det))
    return ((m11 * p - m01 * q) / det, (m11 * q - m01 * r) / det, (m00 * r - m10 * q) / det), (u, v), scale


@inner
def _multiply(site: Array, sign: float, jacobian: Array, state: Array, covariance: Array, gain: Array) -> float:
    """Multiply the Gaussian by a block's, or with `sign` -1 divide it. Returns the log of the product's integral.

    A site is a precision (3), a pull (2), the shift (2) that these are relative to, and a log scale.
    """
    (u, v), variance = _predict(jacobian, state, covariance, gain)
    u, v = u - site[5], v - site[6]
    p, q, r, du, dv = sign * site[0], sign * site[1], sign * site[2], sign * site[3], sign * site[4]
    here = du * u + dv * v - 0.5 * (p * u * u + 2 * q * u * v + r * v * v)
    (p, q, r), (du, dv), scale = _blurred((p, q, r), (du - p * u - q * v, dv - q * u - r * v), variance)
    for a in range(STATES):
        state[a] += gain[0, a] * du + gain[1, a] * dv
        first, second = gain[0, a] * p + gain[1, a] * q, gain[0, a] * q + gain[1, a] * r
        for b in range(STATES):
            covariance[a, b] -= first * gain[0, b] + second * gain[1, b]
    return here + scale + sign * site[7]


@inner
def _blend(words: Array, first: int, across: int, down: int) -> np.uint64:
    """Bilinear interpolation of a pixel's eight bytes at once, as two sets of 16-bit lanes. Fractions are in 256ths."""
    far = (across * down + 128) >> 8
    even = odd = _HALVES
    for step, share in ((0, 256 - across - down + far), (1, across - far), (TILE + 1, down - far), (TILE + 2, far)):
        word = words[np.uint64(first + step)] ^ _SIGNS
        even += (word & _LANES) * np.uint64(share)
        odd += (word >> _BYTE & _LANES) * np.uint64(share)
    return (even >> _BYTE & _LANES | odd & ~_LANES) ^ _SIGNS


@inner
def _gather(tiles: Tiles, blocks: Blocks, n: int, x: float, y: float, warp: Array, box: Array, patch: Array) -> None:
    """Resample the map around a block into `patch`, which like the tiles has a word for each pixel."""
    slots, scale = tiles.slots[blocks.level[n]], 256 * blocks.scale[n]
    left, top, first = x * scale - 127.5, -y * scale - 127.5, box[0] - _RADIUS + 0.5
    for row in range(box[2], box[3] + BLOCK):
        dx, dy, rise = _warped(warp, first, row - _RADIUS + 0.5)
        after = _warped(warp, first + 1, row - _RADIUS + 0.5)
        slopes = after[0] - dx, after[1] - dy, after[2] - rise
        for column in range(box[0], box[1] + BLOCK):
            share = scale / max(1 + rise, 0.2)
            u, v, word = int(left + share * dx), int(top - share * dy), np.uint64(0)
            if 0 <= u < 256 * TILE * slots.shape[1] and 0 <= v < 256 * TILE * slots.shape[0]:
                (j, down), (i, across) = _split(v >> 8), _split(u >> 8)
                word = _blend(tiles.words, (slots[j, i] * (TILE + 1) + down) * (TILE + 1) + across, u & 255, v & 255)
            patch[row, np.uint64(column)] = word
            dx, dy, rise = dx + slopes[0], dy + slopes[1], rise + slopes[2]


@inner
def _split(pixel: int) -> tuple[np.uint64, int]:
    """A tile's number and the place in it. Unsigned division is the quicker."""
    tile = np.uint64(pixel) // np.uint64(TILE)
    return tile, pixel - int(np.int64(tile)) * TILE


@inner
def _dot(block: Array, stride: int, patch: Array) -> np.int32:
    """Of a block whose rows lie `stride` apart, and a corner of the patch. The casts allow packed multiply-adds."""
    total = np.int32(0)
    for row in range(BLOCK):
        a, b = block[row * stride :], patch[row * _ROW :]
        for k in range(BLOCK * CHANNELS):
            total = np.int32(total + np.int32(a[k]) * np.int32(b[k]))
    return total


@inner
def _score(vectors: Array, patch: Array, scores: Array, column: float, row: float) -> float:
    """The correlation at an offset, by Catmull-Rom between whole offsets, each of which is worked out once."""
    i, j, total = int(column), int(row), 0.0
    across, down = _cubic(column - i), _cubic(row - j)
    for dj in range(4):
        for di in range(4):
            v, u = np.uint64(j + dj - 1), np.uint64(i + di - 1)
            if scores[v, u] == np.inf:
                corner = (j + dj - 1) * _ROW + (i + di - 1) * CHANNELS
                scores[v, u] = _dot(vectors, BLOCK * CHANNELS, patch[corner:]) / (UNIT * BLOCK_UNIT)
            total += across[di] * down[dj] * scores[v, u]
    return total


@inner
def _cubic(t: float) -> tuple[float, float, float, float]:
    return (
        t * (t * (1 - 0.5 * t) - 0.5),
        1 + t * t * (1.5 * t - 2.5),
        t * (0.5 + t * (2 - 1.5 * t)),
        t * t * (0.5 * t - 0.5),
    )


@inner
def _axes(matrix: Symmetric) -> tuple[float, float, float, float]:
    """The larger and the smaller eigenvalue, and the direction of the larger."""
    a, b, c = matrix
    half, angle = math.hypot((a - c) / 2, b), 0.5 * math.atan2(2 * b, a - c)
    return (a + c) / 2 + half, (a + c) / 2 - half, math.cos(angle), math.sin(angle)


@inner
def _noise(blocks: Blocks, n: int) -> Symmetric:
    """A block's own error in pixels: a little either way, and along the line of sight what small bumps add."""
    u = blocks.corner[n, 0] * blocks.scale[n] + blocks.centre[n, 0]
    v = -blocks.corner[n, 1] * blocks.scale[n] + blocks.centre[n, 1]
    rough = _BUMPS**2 * (1 + math.hypot(u, v) / blocks.scale[n] / 3) ** 2
    return _JITTER**2 + rough * u * u, rough * u * v, _JITTER**2 + rough * v * v


@inner
def _samples(sigma: float) -> int:
    """To either side of the mean: half a pixel apart under a narrow prior, and a whole one under the widest."""
    return max(4, int(_GATE * sigma / (0.45 + 0.14 * sigma)))


@inner
def _moments(
    vectors: Array,
    patch: Array,
    scores: Array,
    mean: Pair,
    variance: Symmetric,
    strength: float,
    chance: Pair,
) -> tuple[float, Pair, Symmetric]:
    """The block's likelihood ratio under a Gaussian on its shift, and that shift's posterior in sigmas of its axes."""
    major, minor, cos, sin = _axes(variance)
    major, minor = math.sqrt(major), math.sqrt(minor)
    weak, strong = 0.5 * _INLIER * math.exp(-chance[0]), 0.5 * _INLIER * math.exp(-chance[1])
    long, short = _samples(major), _samples(minor)
    mass = total = a1 = b1 = aa = ab = bb = 0.0
    for i in range(-long, long + 1):
        for j in range(-short, short + 1):
            a, b = _GATE * i / long, _GATE * j / short
            if a * a + b * b > 1.05 * _GATE**2:
                continue
            prior = math.exp(-0.5 * (a * a + b * b))
            column = _RADIUS + mean[0] + a * major * cos - b * minor * sin
            row = _RADIUS + mean[1] + a * major * sin + b * minor * cos
            mass += prior
            if 1 <= column < 2 * _RADIUS - 1 and 1 <= row < 2 * _RADIUS - 1:
                half = math.exp(0.5 * strength * _score(vectors, patch, scores, column, row))
                excess = prior * (half * (weak + strong * half) - _INLIER)
                total, a1, b1 = total + excess, a1 + excess * a, b1 + excess * b
                aa, ab, bb = aa + excess * a * a, ab + excess * a * b, bb + excess * b * b
    total += mass
    a1, b1 = a1 / total, b1 / total
    return total / mass, (a1, b1), ((aa + mass) / total - a1 * a1, ab / total - a1 * b1, (bb + mass) / total - b1 * b1)


@inner
def _site(mean: Pair, variance: Symmetric, shift: Pair, spread: Symmetric) -> tuple[Symmetric, Pair]:
    """The precision and pull that turn a Gaussian into the posterior of `_moments`, without ever widening it."""
    major, minor, cos, sin = _axes(variance)
    major, minor = math.sqrt(major), math.sqrt(minor)
    wide, narrow, c, s = _axes(spread)
    p = q = r = du = dv = 0.0
    for share, a, b in ((wide, c, s), (narrow, -s, c)):
        share = min(max(share, 0.02 / (major * minor) if major * minor > 0.2 else 0.1), 1.0)
        u, v = a / major * cos - b / minor * sin, a / major * sin + b / minor * cos
        gain = 1 / share - 1
        pull = (a * shift[0] + b * shift[1]) / share + gain * (u * mean[0] + v * mean[1])
        p, q, r, du, dv = p + gain * u * u, q + gain * u * v, r + gain * v * v, du + pull * u, dv + pull * v
    return (p, q, r), (du, dv)


@inner
def _try_decoys(
    vectors: Array, patch: Array, scores: Array, mean: Pair, ways: Array, strength: float, chance: Pair, sums: Array
) -> None:
    """Add a block's log ratio when it is moved in each direction of the map, and last where it is.

    `ways` (2, 2) turns the map's directions into the block's own.
    """
    weak, strong = 0.5 * _INLIER * math.exp(-chance[0]), 0.5 * _INLIER * math.exp(-chance[1])
    for k in range(len(sums)):
        x, y = COMPASS[k]
        u, v = ways[0, 0] * x + ways[0, 1] * y, ways[1, 0] * x + ways[1, 1] * y
        length = _DECOY / (math.sqrt(u * u + v * v) + 1e-9)
        column = min(max(_RADIUS + mean[0] + length * u, 1.0), 2 * _RADIUS - 1.001)
        row = min(max(_RADIUS + mean[1] + length * v, 1.0), 2 * _RADIUS - 1.001)
        half = math.exp(0.5 * strength * _score(vectors, patch, scores, column, row))
        ratio = 1 - _INLIER + half * (weak + strong * half)
        sums[k] += math.log(ratio / (1 + ratio / _MOST))


@kernel
def fit(
    blocks: Blocks, tiles: Tiles, ground: Ground, state: Array, covariance: Array, sweeps: int, give_up: float
) -> tuple[float, Array, Array, Array]:
    """Turn a prior into the posterior, in place. The fit stops as soon as its ratio falls below `give_up`.

    Returns the log-likelihood ratio against chance. Given two sweeps or more, it also returns that ratio with every
    block moved in each direction of `COMPASS`: along a rut or a row of crops, the match survives the move. Last come
    the blocks' own ratios, and the squared pixels by which each lies aside of where the others put it.
    """
    count, side = len(blocks.level), 2 * _RADIUS + 1
    sites, jacobians, ratios = np.zeros((count, 8)), np.zeros((count, 2, STATES)), np.zeros(count)
    warp, gain, jacobian, doubts = np.zeros((3, 4)), np.zeros((2, STATES)), np.zeros((2, STATES)), np.zeros(count)
    words, scores = np.zeros((side + BLOCK, side + BLOCK), np.uint64), np.zeros((side, side))
    patch = words.ravel().view(np.int8)
    box, evidence = np.zeros(4, np.int64), 0.0
    decoys, misses = np.zeros(len(COMPASS)), np.zeros(count)
    for sweep in range(sweeps):
        has_decoys = 0 < sweep == sweeps - 1
        for n in range(count):
            _linearise(blocks, n, ground, state, warp, jacobian)
            doubts[n] = _axes(_predict(jacobian, state, covariance, gain)[1])[0]
        for n in np.argsort(doubts):
            area, x, y = _linearise(blocks, n, ground, state, warp, jacobian), state[X], state[Y]
            origin = _predict(jacobian, state, covariance, gain)[0]
            if ratios[n]:
                evidence += _multiply(sites[n], -1.0, jacobians[n], state, covariance, gain)
                ratios[n] = 0
            mean, variance = _predict(jacobian, state, covariance, gain)
            mean, noise = (mean[0] - origin[0], mean[1] - origin[1]), _noise(blocks, n)
            variance = variance[0] + noise[0], variance[1] + noise[1], variance[2] + noise[2]
            if not (0.1 < area < 8 and _axes(variance)[0] < _WIDEST**2 and math.hypot(*mean) < _RADIUS / 2):
                continue
            for axis in range(2):
                reach = max(1.03 * _GATE * math.sqrt(variance[2 * axis]), _DECOY * has_decoys)
                box[2 * axis] = max(0, math.floor(_RADIUS + mean[axis] - reach) - 1)
                box[2 * axis + 1] = min(side - 1, math.floor(_RADIUS + mean[axis] + reach) + 2)
            _gather(tiles, blocks, n, x, y, warp, box, words)
            middle = patch[(box[2] + box[3]) // 2 * _ROW + (box[0] + box[1]) // 2 * CHANNELS :]
            energy = float(_dot(middle, _ROW, middle)) / (BLOCK * UNIT) ** 2
            scores[:] = np.inf
            # Pixels that crowd onto less of the map repeat each other.
            strength, chance = math.sqrt(min(area, 1.0)), (energy * blocks.chance[n, 0], energy * blocks.chance[n, 1])
            ratio, shift, spread = _moments(blocks.vectors[n], patch, scores, mean, variance, strength, chance)
            if has_decoys:
                # The block's own site is left out of `mean`, so it is judged where the other blocks put it.
                _try_decoys(blocks.vectors[n], patch, scores, mean, jacobian, strength, chance, decoys)
            misses[n] = shift[1] ** 2 * _axes(variance)[1]
            precision, pull = _site(mean, variance, shift, spread)
            (sites[n, 0], sites[n, 1], sites[n, 2]), (sites[n, 3], sites[n, 4]), _ = _blurred(precision, pull, noise)
            sites[n, 5], sites[n, 6], sites[n, 7], jacobians[n] = origin[0], origin[1], 0.0, jacobian
            ratios[n] = math.log(ratio / (1 + ratio / _MOST)) + 1e-12
            sites[n, 7] = ratios[n] - _multiply(sites[n], 1.0, jacobian, state, covariance, gain)
            evidence += ratios[n]
            if not evidence > give_up:
                return give_up, decoys, ratios, misses
    return evidence, decoys, ratios, misses
