"""The ray caster's compiled kernels. Vectors are tuples, which stay in registers."""

import math

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.kernels import inner, kernel

Vector = tuple[float, float, float]
SKY, SOIL = -2, -1  # what a ray hit, where that is not a rock's index
# Columns of a packed rock: centre, bounding radius, matrix into its unit ball, material, facets.
RADIUS, MATRIX, COLOUR, ROUGHNESS, MOTTLING, BUMPS, STRATA, DUST, FACETS = 3, 4, 13, 16, 17, 18, 19, 20, 21
_TILE = 24
_SHADOW_CELLS = 160


@inner
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner
def _along(origin: Vector, direction: Vector, t: float) -> Vector:
    return origin[0] + t * direction[0], origin[1] + t * direction[1], origin[2] + t * direction[2]


@inner
def _unit(a: Vector) -> Vector:
    return _along((0.0, 0.0, 0.0), a, 1 / math.sqrt(_dot(a, a) + 1e-30))


@inner
def _three(table: Array, row: int, column: int) -> Vector:
    return table[row, column], table[row, column + 1], table[row, column + 2]


@inner
def _bilinear(image: Array, top: int, side: int, x: float, y: float, channel: int) -> float:
    """Sample the tiling square, a power of two wide, that starts at row `top`."""
    i, j = math.floor(x), math.floor(y)
    a, b = x - i, y - j
    i0, i1, j0, j1 = i & (side - 1), (i + 1) & (side - 1), top + (j & (side - 1)), top + ((j + 1) & (side - 1))
    near = image[j0, i0, channel] * (1 - a) + image[j0, i1, channel] * a
    return near * (1 - b) + (image[j1, i0, channel] * (1 - a) + image[j1, i1, channel] * a) * b


@inner
def _noise(grain: Array, p: Vector, frequency: float, seed: float) -> float:
    # A shear hides the lattice's axes.
    x, y = (p[0] + 0.4 * p[1]) * frequency + seed, (p[1] - 0.4 * p[2]) * frequency + 1.7 * seed
    z = (p[2] + 0.3 * p[0]) * frequency
    i, j, k = math.floor(x), math.floor(y), math.floor(z)
    total = 0.0
    for corner in range(8):
        di, dj, dk = corner & 1, (corner >> 1) & 1, corner >> 2
        weight = abs(1 - di - x + i) * abs(1 - dj - y + j) * abs(1 - dk - z + k)
        total += weight * grain[(i + di) & 31, (j + dj) & 31, (k + dk) & 31]
    return total


@inner
def _into_ball(rocks: Array, n: int, v: Vector) -> Vector:
    first, second, third = _three(rocks, n, MATRIX), _three(rocks, n, MATRIX + 3), _three(rocks, n, MATRIX + 6)
    return _dot(first, v), _dot(second, v), _dot(third, v)


@inner
def _outside(rocks: Array, n: int, grain: Array, p: Vector) -> float:
    """About how far a point of the ball's frame lies outside the eroded rock."""
    distance = math.sqrt(_dot(p, p)) - 1
    for f in range(FACETS, rocks.shape[1], 4):
        distance = max(distance, _dot(_three(rocks, n, f), p) - rocks[n, f + 3])
    if rocks[n, ROUGHNESS] > 0:
        erosion = 0.6 + 0.7 * _noise(grain, p, 2.3, 1.0 * n) + 0.3 * _noise(grain, p, 6.5, 2.0 * n)
        distance += rocks[n, ROUGHNESS] * max(erosion, 0.0)
    return distance


@inner
def _hit_rock(rocks: Array, n: int, grain: Array, origin: Vector, direction: Vector) -> float:
    """The distance along a ray to rock `n`, or infinity."""
    offset = _along(origin, _three(rocks, n, 0), -1.0)
    if _dot(offset, offset) - _dot(offset, direction) ** 2 > rocks[n, RADIUS] ** 2:
        return np.inf
    o, d = _into_ball(rocks, n, offset), _into_ball(rocks, n, direction)
    a, b = _dot(d, d), _dot(o, d)
    discriminant = b * b - a * (_dot(o, o) - 1)
    if discriminant <= 0:
        return np.inf
    enter, leave = max((-b - math.sqrt(discriminant)) / a, 0.0), (-b + math.sqrt(discriminant)) / a
    for f in range(FACETS, rocks.shape[1], 4):
        rate = _dot(_three(rocks, n, f), d)
        t = (rocks[n, f + 3] - _dot(_three(rocks, n, f), o)) / (rate + 1e-20)
        if rate < 0:
            enter = max(enter, t)
        else:
            leave = min(leave, t)
    while enter < leave:
        gap = _outside(rocks, n, grain, _along(o, d, enter)) if rocks[n, ROUGHNESS] > 0 else 0.0
        if gap < 0.006:
            return enter
        enter += max(0.9 * gap, 0.012) / math.sqrt(a)
    return np.inf


@inner
def _clearance(grid: Array, cell: float, p: Vector) -> float:
    return p[2] - _bilinear(grid, 0, len(grid), p[0] / cell, p[1] / cell, 0)


@inner
def _mip(chain: Array, size: float, footprint: float) -> tuple[int, int]:
    """The first row and the side of the level whose texels suit a footprint, for a tile `size` metres wide."""
    side = chain.shape[1]
    while side > 2 and side * footprint > 1.5 * size:
        side //= 2
    return 2 * (chain.shape[1] - side), side


@kernel
def hit_soil(grid: Array, cell: float, steep: float, bounds: Array, far: float, origins: Array, rays: Array) -> Array:
    """Distances (rows, columns) to ground within `bounds` (x0, y0, x1, y1) and no steeper than `steep`, or infinity.

    Each ray starts from where the one below it landed, so most need only a few steps.
    """
    rows, columns = rays.shape[:2]
    depth = np.full((rows, columns), np.inf)
    reached = np.zeros(columns)
    for v in range(rows - 1, -1, -1):
        for u in range(columns):
            o, d = _three(origins[v], u, 0), _three(rays[v], u, 0)
            t = 0.97 * reached[u]
            gap = _clearance(grid, cell, _along(o, d, t))
            if not gap > 0:
                t, gap = 0.0, _clearance(grid, cell, o)
            while t < far:
                step = max(gap / (steep + max(-d[2], 0.0)), 0.0024 / steep * t + 1e-4)
                next_gap = _clearance(grid, cell, _along(o, d, t + step))
                if next_gap <= 0:
                    t += step * gap / (gap - next_gap)
                    break
                t, gap = t + step, next_gap
            reached[u] = min(t, far) if math.isfinite(t) else 0.0
            x, y, _ = _along(o, d, t)
            if t < far and bounds[0] <= x <= bounds[2] and bounds[1] <= y <= bounds[3]:
                depth[v, u] = t
    return depth


@kernel
def hit_rocks(rocks: Array, grain: Array, origins: Array, rays: Array, depth: Array) -> Array:
    """Shorten `depth` where a rock is nearer, and return what each ray hit."""
    rows, columns = depth.shape
    hits = np.empty((rows, columns), np.int32)
    for top in range(0, rows, _TILE):
        for left in range(0, columns, _TILE):
            vs, us = range(top, min(top + _TILE, rows)), range(left, min(left + _TILE, columns))
            middle_v, middle_u = top + len(vs) // 2, left + len(us) // 2
            o, d = _three(origins[middle_v], middle_u, 0), _three(rays[middle_v], middle_u, 0)
            width = spread = deepest = 0.0
            for v in vs:
                for u in us:
                    hits[v, u] = SOIL if depth[v, u] < np.inf else SKY
                    shift, turn = _along(o, _three(origins[v], u, 0), -1.0), _along(d, _three(rays[v], u, 0), -1.0)
                    width, spread = max(width, _dot(shift, shift)), max(spread, _dot(turn, turn))
                    deepest = max(deepest, depth[v, u])
            width, spread = math.sqrt(width), 1.1 * math.sqrt(spread)
            for n in range(len(rocks)):
                offset = _along(_three(rocks, n, 0), o, -1.0)
                ahead, radius = _dot(offset, d), rocks[n, RADIUS]
                reach = radius + width + spread * (ahead + radius)
                if ahead < -radius or ahead - radius > deepest or _dot(offset, offset) - ahead**2 > reach**2:
                    continue
                for v in vs:
                    for u in us:
                        t = _hit_rock(rocks, n, grain, _three(origins[v], u, 0), _three(rays[v], u, 0))
                        if t < depth[v, u]:
                            depth[v, u], hits[v, u] = t, n
    return hits


@kernel
def sunlit(
    rocks: Array, casting: Array, grain: Array, grid: Array, cell: float, sun: Vector, points: Array, hits: Array
) -> Array:
    """The share of direct sun at each point. Rocks are binned as the sun sees them."""
    across = _unit((-sun[1], sun[0], 0.0))
    up = (-sun[2] * across[1], sun[2] * across[0], sun[0] * across[1] - sun[1] * across[0])
    size = len(grid) * cell / _SHADOW_CELLS
    first = np.full((_SHADOW_CELLS, _SHADOW_CELLS), -1)
    links = [(0, 0)]  # (rock, next link) chains, one a cell; cells wrap around
    casters: Array = np.flatnonzero(casting)
    for n in casters:
        a, b, r = _dot(_three(rocks, n, 0), across), _dot(_three(rocks, n, 0), up), rocks[n, RADIUS]
        for i in range(math.floor((a - r) / size), math.floor((a + r) / size) + 1):
            for j in range(math.floor((b - r) / size), math.floor((b + r) / size) + 1):
                links.append((n, first[i % _SHADOW_CELLS, j % _SHADOW_CELLS]))
                first[i % _SHADOW_CELLS, j % _SHADOW_CELLS] = len(links) - 1
    light, summit = np.ones(hits.shape, np.float32), grid.max()
    for v in range(hits.shape[0]):
        for u in range(hits.shape[1]):
            if hits[v, u] == SKY:
                continue
            p = _three(points[v], u, 0)
            i, j = math.floor(_dot(p, across) / size), math.floor(_dot(p, up) / size)
            link = first[i % _SHADOW_CELLS, j % _SHADOW_CELLS]
            while link >= 0 and light[v, u] > 0:
                n, link = links[link]
                start = _along(p, sun, 0.12 * rocks[n, RADIUS]) if n == hits[v, u] else p
                if (n != hits[v, u] or rocks[n, ROUGHNESS] > 0) and _hit_rock(rocks, n, grain, start, sun) < np.inf:
                    light[v, u] = 0
            t, sunk = 1.5 * cell, _clearance(grid, cell, p) if hits[v, u] == SOIL else 0.0
            while light[v, u] > 0 and p[2] + t * sun[2] < summit and t * sun[2] < 25 * cell:
                gap = _clearance(grid, cell, _along(p, sun, t)) - sunk
                light[v, u] = min(light[v, u], max(0.0, 30 * gap / t))
                t = max(1.25 * t, t + 2 * gap)
    return light


@kernel
def shade_soil(
    cover: Array, cell: float, textures: Array, sizes: Array, points: Array, footprints: Array
) -> tuple[Array, Array, Array]:
    """Log albedo (n,), log tint (n, 3) and unit normals (n, 3) of ground seen with pixels of `footprints` metres.

    `cover` is the terrain's own mip chain of tint, dz/dx and dz/dy.
    """
    albedo, tint = np.zeros(len(points), np.float32), np.empty((len(points), 3), np.float32)
    normals, span = np.empty((len(points), 3), np.float32), cover.shape[1] * cell
    for n in range(len(points)):
        x, y = points[n, 0], points[n, 1]
        top, side = _mip(cover, span, footprints[n])
        s, t = (x + cell / 2) / span * side - 0.5, (y + cell / 2) / span * side - 0.5
        for channel in range(3):
            tint[n, channel] = _bilinear(cover, top, side, s, t, channel)
        dx, dy = _bilinear(cover, top, side, s, t, 3), _bilinear(cover, top, side, s, t, 4)
        for layer in range(len(sizes)):
            top, side = _mip(textures[layer], sizes[layer], footprints[n])
            s, t = x / sizes[layer] * side - 0.5, y / sizes[layer] * side - 0.5
            albedo[n] += _bilinear(textures[layer], top, side, s, t, 0)
            dx += _bilinear(textures[layer], top, side, s, t, 1)
            dy += _bilinear(textures[layer], top, side, s, t, 2)
        normals[n, 0], normals[n, 1], normals[n, 2] = _unit((-dx, -dy, 1.0))
    return albedo, tint, normals


@kernel
def shade_rocks(rocks: Array, grain: Array, hits: Array, points: Array, footprints: Array) -> tuple[Array, Array]:
    """Log albedo (n,) and unit normals (n, 3) of points on the rocks `hits`."""
    albedo, normals = np.zeros(len(points), np.float32), np.empty((len(points), 3), np.float32)
    for k in range(len(points)):
        n = hits[k]
        p = _into_ball(rocks, n, _along(_three(points, k, 0), _three(rocks, n, 0), -1.0))
        here, normal = _outside(rocks, n, grain, p), (0.0, 0.0, 0.0)
        for axis in range(3):
            nudged = _along(p, (1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)), 0.02)
            normal = _along(normal, _three(rocks, n, MATRIX + 3 * axis), _outside(rocks, n, grain, nudged) - here)
        normal = _unit(normal)
        frequency, strength = 3.0, 1.0
        while frequency * footprints[k] < 0.7 * rocks[n, RADIUS] and frequency < 150:
            a, b = _noise(grain, p, frequency, 3.0 * n), _noise(grain, p, frequency, 5.0 * n + 9)
            c = _noise(grain, (0.1 * p[0], 0.1 * p[1], p[2]), 2 * frequency, 7.0 * n) * rocks[n, STRATA]
            albedo[k] += strength * (rocks[n, MOTTLING] * a + 0.3 * c - rocks[n, BUMPS] * 4 * max(b - 0.5, 0.0))
            normal = _along(normal, (b * rocks[n, BUMPS], (a - b) * 0.7 * rocks[n, BUMPS], c), strength)
            frequency, strength = 2.3 * frequency, 0.85 * strength
        normals[k, 0], normals[k, 1], normals[k, 2] = _unit(normal)
    return albedo, normals
