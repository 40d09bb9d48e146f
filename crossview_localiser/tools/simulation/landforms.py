"""What real ground has besides rocks: craters, bedrock, ripples, footprints, stains and tracks.

Each landform is drawn on a tiling grid, in camera heights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.tools.simulation.noise import fractal, log_uniform


@dataclass(eq=False)
class Canvas:
    heights: Array  # (n, n)
    tint: Array  # (n, n, 3) the logarithm of what multiplies the soil's colour
    span: float
    rng: np.random.Generator
    photographs: Sequence[Array] = ()  # uint8 RGB with the relief as a fourth channel

    @property
    def cell(self) -> float:
        return self.span / len(self.heights)

    def noise(self, longest: float, shortest: float = 1e-6, decay: float = 1.5) -> Array:
        """A field of unit variance with wavelengths between two lengths."""
        size = len(self.heights)
        needed = min(size, max(32, 1 << int(8 * self.span / shortest).bit_length()))
        field = fractal(self.rng, needed, decay, self.span / longest, self.span / shortest)
        wrapped = np.pad(field, 2, "wrap")
        zoom = size // needed
        return np.asarray(cv2.resize(wrapped, None, fx=zoom, fy=zoom))[2 * zoom : -2 * zoom, 2 * zoom : -2 * zoom]

    def patches(self, size: float, share: float, softness: float = 0.3) -> Array:
        """From 0 to 1, and 1 on about `share` of the ground."""
        return np.asarray(((self.noise(size, size / 8, 2.0) + 4 * (share - 0.5)) / softness + 0.5).clip(0, 1))

    def paint(self, amount: Array, colourful: float = 0.1) -> None:
        self.tint += amount[..., None] * (1 + self.rng.normal(0, colourful, 3)).astype(np.float32)

    def spot(self, radius: float) -> tuple[tuple[Array, ...], Array, Array]:
        """The cells within `radius` of a random place, and their offsets x and y from it."""
        size = len(self.heights)
        steps = np.arange(-min(int(radius / self.cell) + 1, size // 2), min(int(radius / self.cell) + 2, size // 2))
        row, column = self.rng.integers(size, size=2)
        offsets = (steps * self.cell).astype(np.float32)
        return np.ix_((row + steps) % size, (column + steps) % size), offsets[None], offsets[:, None]

    def curve(self, bend: float) -> tuple[Array, Array]:
        """Points a fifth of a camera height apart on a wandering line, and its unit normals."""
        count = int(5 * self.span * self.rng.uniform(0.6, 1.2))
        turns = np.convolve(self.rng.normal(0, bend, count + 19), np.ones(20) / 4.5, "valid")
        heading = np.cumsum(turns) + self.rng.uniform(0, 2 * np.pi)
        points = np.cumsum(np.column_stack([np.cos(heading), np.sin(heading)]), axis=0) / 5
        middle = self.span * self.rng.uniform(0.05, 0.7, 2)
        return points - points[count // 2] + middle, np.column_stack([-np.sin(heading), np.cos(heading)])

    def stroke(self, lines: Sequence[Array], width: float) -> Array:
        """From 0 to 1: lines (n, 2) drawn `width` wide."""
        ink = np.zeros(self.heights.shape, np.uint8)
        corners = [np.rint(16 * line / self.cell).astype(np.int32) for line in lines]
        cv2.polylines(ink, corners, False, (255,), max(1, round(width / self.cell)), cv2.LINE_AA, 4)
        return np.asarray(ink / np.float32(255))


def craters(ground: Canvas) -> None:
    rng = ground.rng
    largest, freshness = min(log_uniform(rng, 1, 5), ground.span / 9), rng.uniform(0.3, 1)
    for _ in range(1 + int(ground.span**2 * log_uniform(rng, 0.015, 0.15))):
        radius = largest * rng.uniform(0.08, 1) ** 2 + 3 * ground.cell
        cells, x, y = ground.spot(2.2 * radius)
        reach = np.hypot(x, y) / radius
        rim = 0.25 * np.exp(-4 * np.abs(reach - 1)) * (1 - reach / 2.2).clip(0, 0.55) / 0.55
        ground.heights[cells] += (np.minimum(reach**2 - 1, 0) + rim) * radius * 0.4 * freshness * rng.uniform(0.3, 1)
        ground.tint[cells] += (rim * rng.normal(0.1, 0.3))[..., None]


def diggings(ground: Canvas) -> None:
    """Craters and heaps made with a spade: steep, uneven, and as large as a boulder."""
    rng = ground.rng
    uneven = ground.noise(0.6, 0.08, 2.2)
    for _ in range(1 + int(min(ground.span**2 / 6, 12) * rng.random())):
        radius = log_uniform(rng, 0.2, 0.9)
        cells, x, y = ground.spot(2 * radius)
        reach = np.hypot(x, y) / radius + uneven[cells] * rng.uniform(0.005, 0.04)
        outside = ((1.8 - reach) / 0.8).clip(0, 1) ** 2
        bowl = outside * rng.uniform(0.08, 0.25) + np.minimum(reach**2 - 1, 0) * rng.uniform(0.2, 0.5)
        heap = (1 - reach / 1.8).clip(0) ** 2 * rng.uniform(0.15, 0.5)
        ground.heights[cells] += radius * (bowl if rng.random() < 0.75 else heap)
        ground.tint[cells] += (outside * rng.normal(0.05, 0.12))[..., None]


def plates(ground: Canvas) -> None:
    """Bedrock broken into polygons, with sand in the joints and over the low parts."""
    rng, size = ground.rng, len(ground.heights)
    width, stretch = log_uniform(rng, 0.25, 1.8), log_uniform(rng, 1, 2.2)
    seeds = rng.random((int(size * stretch), size), np.float32) > (ground.cell / width) ** 2
    labels: Array = cv2.distanceTransformWithLabels(seeds.view(np.uint8), cv2.DIST_L2, 5)[1].astype(np.float32)
    v, u = np.mgrid[:size, :size].astype(np.float32)
    du, dv = (ground.noise(width, width / 5) * np.float32(0.08 * width / ground.cell) for _ in range(2))
    labels = cv2.remap(labels, u + du, (v + dv) * np.float32(stretch), cv2.INTER_NEAREST, None, cv2.BORDER_REFLECT)
    labels = np.ascontiguousarray(labels.T if rng.random() < 0.5 else labels)
    inside = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) == 0
    depth = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, 3) * ground.cell
    own = rng.standard_normal((int(labels.max()) + 1, 3), np.float32)[labels.astype(int)]
    buried = 1 - ground.patches(log_uniform(rng, 5, 20), rng.uniform(0.5, 0.9), 1.0)
    joint = width * (rng.uniform(0, 0.08) * (1 + 0.5 * own[..., 2]) + 0.5 * buried)
    bare = ((depth - joint) / (ground.cell + width * rng.uniform(0.02, 0.15))).clip(0, 1)
    rough = 1 + 0.35 * own[..., 0] + rng.uniform(0, 0.4) * ground.noise(width, decay=2.0)
    ground.heights += bare * rough * width * log_uniform(rng, 0.015, 0.14)
    mottle = rng.uniform(0.02, 0.12) * own[..., 1] + rng.uniform(0, 0.1) * ground.noise(width, decay=1.0)
    ground.paint(bare * (rng.normal(0.22, 0.18) + mottle))


def ripples(ground: Canvas) -> None:
    rng, size = ground.rng, len(ground.heights)
    length, bearing = max(log_uniform(rng, 0.12, 1.0), 5 * ground.cell), rng.uniform(0, np.pi)
    waves = np.rint(ground.span / length * np.array([np.cos(bearing), np.sin(bearing)])).tolist()
    v, u = np.mgrid[:size, :size].astype(np.float32) * np.float32(2 * np.pi / size)
    phase = waves[0] * u + waves[1] * v + rng.uniform(1, 4) * ground.noise(10 * length, 2.5 * length, 2.5)
    sand = ground.patches(log_uniform(rng, 5, 20), rng.uniform(0.3, 0.7), 0.8)
    crests = (0.6 - np.abs(np.sin(phase / 2))) * sand
    ground.heights += crests * length * rng.uniform(0.02, 0.12)
    ground.paint(crests * rng.normal(0, 0.06) + sand * rng.normal(-0.1, 0.12))


def trampled(ground: Canvas) -> None:
    """Footprints, rake marks and the ridges between them."""
    rng = ground.rng
    length, depth = max(log_uniform(rng, 0.04, 0.16), 2.5 * ground.cell), log_uniform(rng, 0.015, 0.12)
    lumps = ground.noise(2 * length, length / 3, 2.0)
    lumps = np.abs(lumps) * rng.choice([-1, 1]) if rng.random() < 0.6 else 0.6 * lumps
    ground.heights += lumps * length * depth * (0.35 + 0.65 * ground.patches(12 * length, 0.55, 1.5))
    for _ in range(min(2500, int((ground.span / length) ** 2 * rng.uniform(0.02, 0.25)))):
        long, turn = length * rng.uniform(0.5, 1.6), rng.uniform(0, np.pi)
        cells, x, y = ground.spot(1.8 * long)
        along, across = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
        reach = np.hypot(along / long, across / long * rng.uniform(1.5, 4))
        tread = 0.15 * np.sin(along / long * 14) * (rng.random() < 0.3)
        shape = 0.6 * np.exp(-10 * (reach - 1.15) ** 2) - (1 + tread) * (4 - 4 * reach).clip(0, 1)
        ground.heights[cells] += shape * length * depth * rng.uniform(0.3, 1.3)


def clods(ground: Canvas) -> None:
    """Lumps of the soil itself."""
    rng = ground.rng
    length = max(log_uniform(rng, 0.02, 0.09), 3 * ground.cell)
    scarce = rng.uniform(0.8, 2.0) + 0.7 * ground.noise(20 * length, 5 * length)
    lumps = (ground.noise(2 * length, length / 1.5, 1.0) - scarce).clip(0, 1.3)
    ground.heights += lumps * length * rng.uniform(0.08, 0.3)


def bumps(ground: Canvas) -> None:
    """Relief at every scale, which only a low sun shows."""
    longest = log_uniform(ground.rng, 0.4, 4)
    ground.heights += ground.noise(longest, decay=ground.rng.uniform(1.7, 2.6)) * longest * 0.004
    ground.heights += ground.noise(6, 1, 2.5) * log_uniform(ground.rng, 0.005, 0.05)


def stains(ground: Canvas) -> None:
    rng = ground.rng
    ground.paint(ground.noise(log_uniform(rng, 1, 12), decay=rng.uniform(0.9, 1.8)) * log_uniform(rng, 0.03, 0.2))


def roads(ground: Canvas) -> None:
    """Paths and roads through grass, some with kerbs and painted lines."""
    rng = ground.rng
    grass = ground.patches(log_uniform(rng, 3, 15), rng.uniform(0.3, 0.8), rng.uniform(0.2, 2))
    ground.tint += grass[..., None] * np.array([-0.55, -0.25, -0.6], np.float32) * rng.uniform(0.3, 1.2)
    for _ in range(rng.integers(2, 6)):
        (line, aside), width = ground.curve(log_uniform(rng, 0.002, 0.02)), log_uniform(rng, 0.5, 5)
        dashes = [line[i : i + 6] for i in range(0, len(line) - 6, int(rng.integers(12, 30)))]
        coats = [([line], width + 0.3, 0.1), ([line], width, rng.normal(-0.35, 0.35))]
        if width > 2:
            coats += [(dashes, 0.08, 0.5), ([line + 0.42 * side * width * aside for side in (-1, 1)], 0.07, 0.4)]
        for lines, wide, shade in coats[rng.integers(2) :]:
            ink = ground.stroke(lines, wide)[..., None]
            ground.tint += ink * (np.array([-0.15, 0, 0.2], np.float32) + shade - 0.85 * ground.tint)


def photographed(ground: Canvas) -> None:
    """Photographs of ground, turned and bent so that no two places are the same."""
    rng, size = ground.rng, len(ground.heights)
    v, u = np.mgrid[:size, :size].astype(np.float32) * np.float32(ground.cell)
    first = ground.photographs[int(rng.integers(len(ground.photographs)))]
    width, cover = log_uniform(rng, 5, 30), np.zeros((size, size, 4), np.float32)
    for layer in range(3):
        photograph = first if rng.random() < 0.7 else ground.photographs[int(rng.integers(len(ground.photographs)))]
        side = int(min(len(photograph), width / ground.cell))
        logs = np.log(cv2.resize(photograph, (side, side), interpolation=cv2.INTER_AREA) + np.float32(8))
        turn, start = rng.uniform(0, 2 * np.pi), rng.uniform(0, width, 2).tolist()
        x, y = (each + 0.03 * width * ground.noise(width, width / 2) for each in (u + start[0], v + start[1]))
        cos, sin = float(np.cos(turn)) * side / width, float(np.sin(turn)) * side / width
        laid = cv2.remap(logs, cos * x - sin * y, sin * x + cos * y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        share = ground.patches(width / 2, 1 / (layer + 1))[..., None] if layer else 1.0
        cover += share * (laid - logs.mean(axis=(0, 1)) - cover)
    ground.tint += cover[..., :3] * rng.uniform(0.6, 1.1)
    relief = cv2.GaussianBlur(cover[..., 3], (0, 0), 1.3)
    ground.heights += relief / (relief.std() + 1e-6) * width * log_uniform(rng, 0.0002, 0.002)


def tracks(ground: Canvas) -> None:
    """Wheel ruts and damp patches: what changes between a survey and a drive."""
    rng, lines = ground.rng, list[Array]()
    for _ in range(rng.integers(1, 6)):
        line, aside = ground.curve(0.03)
        lines += [line + side * aside for side in (-0.5, 0.5)]
    ruts = cv2.GaussianBlur(ground.stroke(lines, rng.uniform(0.1, 0.3)), (0, 0), 1.0)
    ground.heights -= ruts * log_uniform(rng, 0.003, 0.025)
    damp = ground.patches(log_uniform(rng, 2, 8), rng.uniform(0, 0.2))
    ground.paint(ruts * rng.normal(-0.12, 0.1) - damp * rng.uniform(0, 0.35))


LANDFORMS: dict[str, Callable[[Canvas], None]] = {
    form.__name__: form
    for form in (craters, diggings, plates, ripples, trampled, clods, bumps, stains, roads, photographed, tracks)
}
