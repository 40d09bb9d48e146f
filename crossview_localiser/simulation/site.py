"""The shape of a site: rolling ground and the rocks that lie on it."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.map_frame import MapFrame
from crossview_localiser.simulation.noise import fractal, log_uniform, slopes

KINDS = ("mars", "moon", "sandpit")
"""The kinds of site with rocks. A fourth, `trail`, is grassland with paths and no rocks."""
_GRID = 256
_FACETS = 12
_MARGIN = 12.0  # camera heights of rocky ground beyond the map of an open site


@dataclass(frozen=True)
class SitePlan:
    """What to build. Lengths are in camera heights, apart from `scale`, which is that height in metres."""

    kind: str
    scale: float
    size: tuple[float, float]
    density: float  # rocks a square camera height
    radii: tuple[float, float]  # smallest and largest rock
    size_decay: float  # the number of rocks above a radius falls with this power of it
    slope: float  # root mean square
    walled: bool  # a bed that ends at the map's edge, or open country

    @classmethod
    def random(cls, rng: np.random.Generator, kind: str) -> "SitePlan":
        def span(low: float, high: float) -> float:
            return log_uniform(rng, low, high)

        if kind == "trail":
            return cls(kind, 2.0, (110.0, 60.0), 0.0, (0.05, 0.5), 1.5, span(0.01, 0.025), False)
        if kind == "sandpit":
            scale, size = span(0.2, 0.45), (span(15, 22), span(10, 14))
            density, smallest, slope, walled = span(0.1, 0.35), span(0.06, 0.12), span(0.01, 0.04), True
        elif kind == "moon":
            scale, size = span(0.4, 1.0), (span(28, 40), span(18, 28))
            density, smallest, slope = span(0.15, 0.8), span(0.04, 0.09), span(0.015, 0.07)
            walled = bool(rng.random() < 0.6)
        else:
            scale, size = span(0.8, 2.0), (span(30, 46), span(30, 46))
            density, smallest, slope, walled = span(0.3, 3.5), span(0.025, 0.06), span(0.015, 0.08), False
        return cls(kind, scale, size, density, (smallest, span(0.4, 0.8)), rng.uniform(1.2, 2.2), slope, walled)


@dataclass(frozen=True, eq=False)
class Terrain:
    """A tiling grid (n, n, 3) of height, dz/dx and dz/dy; rows run along y from y = 0."""

    grid: Array
    cell: float

    def height(self, xy: Array) -> Array:
        index = [xy[..., 1] / self.cell, xy[..., 0] / self.cell]
        return np.asarray(map_coordinates(self.grid[..., 0], index, order=1, mode="grid-wrap"))

    def stand(self, pose: Array, half_wheelbase: float) -> Array:
        """The transform (4, 4) of a rover's base with four wheels on the ground at a planar pose."""
        wheels = half_wheelbase * np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
        heights = self.height(se2.apply(pose, wheels))
        ahead, left = heights @ wheels / (4 * half_wheelbase**2)
        attitude = se3.rotation(np.arctan(left), -np.arctan(ahead), pose[2])
        return se3.transform(attitude, np.array([pose[0], pose[1], heights.mean()]))


@dataclass(frozen=True, eq=False)
class Rocks:
    """Each rock is the unit ball, cut by planes, then stretched, turned and half buried."""

    centres: Array  # (n, 3)
    axes: Array  # (n, 3) half lengths
    turns: Array  # (n, 3, 3) map from rock
    facets: Array  # (n, facets, 4) unit normal and distance, in the ball's frame


@dataclass(frozen=True, eq=False)
class Site:
    """A site in metres, whose map spans from (0, 0) to `size`."""

    plan: SitePlan
    terrain: Terrain
    rocks: Rocks

    @property
    def size(self) -> Array:
        return np.array(self.plan.size) * self.plan.scale

    def frame(self, resolution: float) -> MapFrame:
        width, height = (self.size / resolution).astype(int).tolist()
        return MapFrame(width, height, resolution)


def build_site(plan: SitePlan, rng: np.random.Generator) -> Site:
    terrain = _terrain(plan, rng)
    return Site(plan, terrain, _rocks(plan, terrain, rng))


def _terrain(plan: SitePlan, rng: np.random.Generator) -> Terrain:
    span = max(plan.size) + 2 * _MARGIN
    cell = span * plan.scale / _GRID
    heights = fractal(rng, _GRID, rng.uniform(2.2, 3.2), lowest=span / log_uniform(rng, 12, 60))
    heights *= plan.slope / np.sqrt(np.mean(np.square(slopes(heights, cell))))
    rows, columns = np.mgrid[:_GRID, :_GRID]
    for _ in range(rng.integers(8) if plan.kind == "moon" else 0):
        radius = log_uniform(rng, 3, 14)
        reach = np.hypot(rows - rng.uniform(30, 200), columns - rng.uniform(30, 200)) / radius
        bowl = 0.35 * np.exp(-8 * (reach - 1) ** 2) - np.exp(-2.5 * reach**2)
        heights += bowl * radius * cell * rng.uniform(0.03, 0.15)
    return Terrain(np.stack([heights, *slopes(heights, cell)], axis=-1).astype(np.float32), cell)


def _rocks(plan: SitePlan, terrain: Terrain, rng: np.random.Generator) -> Rocks:
    margin = -0.3 if plan.walled else _MARGIN
    size = np.array(plan.size) + 2 * margin
    count = round(plan.density * size.prod())
    # Rocks gather in patches: keep the candidates that a smooth random field favours.
    shares = rng.random((3 * count, 2))
    patches = cv2.resize(rng.standard_normal((8, 8)), (64, 64), interpolation=cv2.INTER_CUBIC)
    favour = patches[tuple((shares * 64).astype(int).T)] * rng.uniform(0, 0.7) + rng.gumbel(size=3 * count)
    xy = (shares[np.argsort(-favour)[:count]] * size - margin) * plan.scale

    low, high = np.array(plan.radii) ** -plan.size_decay
    radii = plan.scale * rng.uniform(high, low, count) ** (-1 / plan.size_decay)
    stretch = np.exp(rng.uniform(0, 0.4, count))
    flatness = np.where(rng.random(count) < rng.uniform(0, 0.25), 0.4, 1.0)
    axes = radii[:, None] * np.stack([stretch, 1 / stretch, rng.uniform(0.55, 1.1, count) * flatness], -1)
    euler = np.column_stack([rng.normal(0, 0.18, (count, 2)), rng.uniform(-np.pi, np.pi, count)])
    turns = Rotation.from_euler("xyz", euler).as_matrix() if count else np.zeros((0, 3, 3))
    normals = rng.standard_normal((count, _FACETS, 3))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    deepest = rng.uniform(rng.uniform(0.4, 0.7), 0.9, (count, 1, 1))
    facets = np.concatenate([normals, rng.uniform(deepest, 1.0, (count, _FACETS, 1))], axis=-1)
    z = terrain.height(xy) + axes[:, 2] * rng.uniform(-0.05, 0.55, count)
    return Rocks(np.column_stack([xy, z]), axes, turns, facets)
