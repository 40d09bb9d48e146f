"""The shape of a site: its ground, the rocks that lie on it and whatever else stands there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2, se3
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.tools.simulation.landforms import LANDFORMS, Canvas
from crossview_localiser.tools.simulation.noise import fractal, log_uniform, slopes
from crossview_localiser.tools.simulation.plan import SitePlan
from crossview_localiser.tools.simulation.props import SCATTERED, Props, enclosure
from crossview_localiser.tools.simulation.solids import FACETS, Solids

_GRID = 256  # cells a side of smooth ground
_FINE_SPAN = 40.0  # camera heights up to which landforms get four times as many; larger sites get eight


@dataclass(frozen=True, eq=False)
class Terrain:
    """Tiling grids, a power of two wide, whose rows run along y from y = 0."""

    heights: Array  # (n, n)
    tint: Array  # (n, n, 3) the logarithm of what multiplies the soil's colour
    cell: float

    def height(self, xy: Array) -> Array:
        index = [xy[..., 1] / self.cell, xy[..., 0] / self.cell]
        return np.asarray(map_coordinates(self.heights, index, order=1, mode="grid-wrap"))

    def stand(self, pose: Array, half_wheelbase: float) -> Array:
        """The transform (4, 4) of a rover's base with four wheels on the ground at a planar pose."""
        wheels = half_wheelbase * np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
        heights = self.height(se2.apply(pose, wheels))
        ahead, left = heights @ wheels / (4 * half_wheelbase**2)
        attitude = se3.rotation(np.arctan(left), -np.arctan(ahead), pose[2])
        return se3.transform(attitude, np.array([pose[0], pose[1], heights.mean()]))

    def shaped(
        self, landforms: Sequence[str], scale: float, rng: np.random.Generator, photographs: Sequence[Array] = ()
    ) -> "Terrain":
        canvas = Canvas(self.heights / scale, self.tint.copy(), len(self.tint) * self.cell / scale, rng, photographs)
        for name in landforms:
            LANDFORMS[name](canvas)
        return Terrain(canvas.heights * scale, canvas.tint, self.cell)


@dataclass(frozen=True, eq=False)
class Site:
    """A site in metres, whose map spans from (0, 0) to `size`."""

    plan: SitePlan
    terrain: Terrain
    rocks: Solids
    props: tuple[Props, ...] = ()

    @property
    def size(self) -> Array:
        return np.array(self.plan.size) * self.plan.scale

    def frame(self, resolution: float) -> MapFrame:
        width, height = (self.size / resolution).astype(int).tolist()
        return MapFrame(width, height, resolution)

    def later(self, rng: np.random.Generator) -> "Site":
        """The same site with fresh tracks, and people who were not there before."""
        visitors = _scatter("people", self.plan, self.terrain, rng) if self.props else []
        terrain = self.terrain.shaped(["tracks"], self.plan.scale, rng)
        return replace(self, terrain=terrain, props=(*self.props, *visitors))

    def obstacles(self, least: float) -> tuple[Array, Array]:
        """The places (n, 2) and radii of the solids that are more than `least` metres in radius."""
        solids = Solids.joined([self.rocks, *(each.solids for each in self.props)])
        large = solids.axes[:, 0] > least
        return solids.centres[large, :2], solids.axes[large, 0]


def build_site(plan: SitePlan, rng: np.random.Generator, photographs: Sequence[Array] = ()) -> Site:
    terrain = _terrain(plan, rng).shaped(plan.landforms, plan.scale, rng, photographs)
    props = [each for name in plan.props for each in _scatter(name, plan, terrain, rng)]
    return Site(plan, terrain, _rocks(plan, terrain, rng), tuple(props))


def _terrain(plan: SitePlan, rng: np.random.Generator) -> Terrain:
    span = max(plan.size) + 2 * plan.margin
    cell = span * plan.scale / _GRID
    heights = fractal(rng, _GRID, rng.uniform(2.2, 3.2), lowest=span / log_uniform(rng, 12, 60))
    heights *= plan.slope / np.sqrt(np.mean(np.square(slopes(heights, cell))))
    rows, columns = np.mgrid[:_GRID, :_GRID]
    for _ in range(rng.integers(8) if plan.kind == "moon" else 0):
        radius = log_uniform(rng, 3, 14)
        reach = np.hypot(rows - rng.uniform(30, 200), columns - rng.uniform(30, 200)) / radius
        bowl = 0.35 * np.exp(-8 * (reach - 1) ** 2) - np.exp(-2.5 * reach**2)
        heights += bowl * radius * cell * rng.uniform(0.03, 0.15)
    for _ in range((2 if span <= _FINE_SPAN else 3) if plan.landforms else 0):
        heights, cell = cv2.pyrUp(np.pad(heights, 2, "wrap"))[4:-4, 4:-4], cell / 2
    return Terrain(np.ascontiguousarray(heights), np.zeros((*heights.shape, 3), np.float32), cell)


def _scatter(name: str, plan: SitePlan, terrain: Terrain, rng: np.random.Generator) -> list[Props]:
    def on_the_ground(prop: Props, pose: Array, z: float) -> Props:
        return prop.placed(se3.transform(se3.rotation(0, 0, pose[2]), np.append(pose[:2], z)), plan.scale)

    size = np.array(plan.size)
    if name == "walls":
        level = terrain.height(rng.random((50, 2)) * size * plan.scale).mean()
        return [on_the_ground(enclosure(size, rng), np.zeros(3), level)]
    make, density = SCATTERED[name]
    count = rng.poisson(density * size.prod() * log_uniform(rng, 0.4, 2.5))
    poses = rng.random((count, 3)) * (*size * plan.scale, 2 * np.pi)
    return [on_the_ground(make(rng), pose, z) for pose, z in zip(poses, terrain.height(poses), strict=True)]


def _rocks(plan: SitePlan, terrain: Terrain, rng: np.random.Generator) -> Solids:
    margin = -0.3 if plan.walled else plan.margin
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
    normals = rng.standard_normal((count, FACETS, 3))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    deepest = rng.uniform(rng.uniform(0.4, 0.7), 0.9, (count, 1, 1))
    facets = np.concatenate([normals, rng.uniform(deepest, 1.0, (count, FACETS, 1))], axis=-1)
    z = terrain.height(xy) + axes[:, 2] * rng.uniform(-0.05, 0.55, count)
    return Solids(np.column_stack([xy, z]), axes, turns, facets)
