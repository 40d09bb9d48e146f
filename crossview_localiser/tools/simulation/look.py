"""How a site appears: materials, textures, sky and light. None of it moves a rock."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.tools.simulation.noise import fractal, log_uniform, slopes
from crossview_localiser.tools.simulation.plan import SitePlan
from crossview_localiser.tools.simulation.site import Site

TILE = 512
_SOILS = {
    "mars": [(0.72, 0.5, 0.33), (0.62, 0.45, 0.28), (0.55, 0.47, 0.35), (0.36, 0.3, 0.25), (0.75, 0.55, 0.42)],
    "moon": [(0.55, 0.55, 0.55), (0.35, 0.35, 0.36), (0.6, 0.58, 0.55)],
    "earth": [(0.7, 0.6, 0.45), (0.58, 0.55, 0.5), (0.5, 0.42, 0.33), (0.68, 0.45, 0.32), (0.4, 0.39, 0.37)],
    "trail": [(0.42, 0.47, 0.28), (0.55, 0.5, 0.32)],
    "sandpit": [(0.78, 0.72, 0.6), (0.7, 0.6, 0.45), (0.55, 0.53, 0.5), (0.7, 0.42, 0.28)],
}


@dataclass(frozen=True)
class Light:
    azimuth: float
    elevation: float
    ambient: float  # the share of light that reaches into a shadow
    strength: float = 1.0
    pool: tuple[float, float, float] | None = None  # for a lamp: x, y and the radius of the ground that it lights

    @classmethod
    def random(cls, rng: np.random.Generator, plan: SitePlan) -> "Light":
        lowest, ambient = {"moon": (8, (0.02, 0.35)), "sandpit": (25, (0.2, 0.75))}.get(plan.kind, (18, (0.2, 0.6)))
        elevation = np.radians(log_uniform(rng, *(plan.sun or (lowest, 80))))
        return cls(rng.uniform(-np.pi, np.pi), elevation, rng.uniform(*ambient), log_uniform(rng, 0.75, 1.3))

    @property
    def direction(self) -> Array:
        """The unit vector towards the sun."""
        flat = np.cos(self.elevation)
        return np.array([flat * np.cos(self.azimuth), flat * np.sin(self.azimuth), np.sin(self.elevation)])


@dataclass(frozen=True, eq=False)
class Look:
    textures: Array  # (layers, 2 TILE, TILE, 3) mip chains of log albedo, dz/dx and dz/dy
    texture_sizes: Array  # (layers,) metres a tile
    palette: Array  # (4, 3) RGB of the soil, its tint with albedo, the horizon and the zenith
    materials: Array  # (rocks, 8) RGB, roughness, mottling, bumps, strata, dust
    grain: Array  # (32, 32, 32) noise for the rocks' surfaces
    folds: float  # contrast of the curtains around a walled site
    grey: bool


def random_look(site: Site, rng: np.random.Generator) -> Look:
    kind, scale = site.plan.kind, site.plan.scale
    soils = _SOILS[kind]
    soil = np.array(soils[rng.integers(len(soils))]) * np.exp(rng.normal(0, 0.04, 3) + rng.normal(0, 0.1))
    if kind in ("trail", "earth"):
        horizon = np.array([0.7, 0.8, 0.92])
    elif kind == "mars" or (kind == "sandpit" and rng.random() < 0.25):
        horizon = np.array([0.8, 0.7, 0.58]) * np.exp(rng.normal(0, 0.06, 3) + rng.normal(0, 0.15))
    else:
        horizon = log_uniform(rng, 0.004, 0.05 if kind == "moon" else 0.3) * np.exp(rng.normal(0, 0.12, 3))
    palette = np.array([soil, 1 + rng.normal(0, 0.1, 3), horizon, horizon * rng.uniform(0.6, 1.1)])
    layers = [_patches(rng), _ripples_and_tracks(rng), _gravel(rng)]
    sizes = scale * np.array([log_uniform(rng, 15, 60), log_uniform(rng, 6, 16), log_uniform(rng, 1.5, 4.5)])
    return Look(
        np.stack([mip_chain(albedo, relief) for albedo, relief in layers]),
        sizes,
        palette,
        _materials(rng, soil, len(site.rocks.centres), fresh=kind == "moon" and bool(site.plan.landforms)),
        rng.uniform(-1, 1, (32, 32, 32)).astype(np.float32),
        folds=rng.uniform(0, 0.6) if kind == "sandpit" and rng.random() < 0.6 else 0.0,
        grey=bool(rng.random() < (0.75 if kind == "moon" else 0.15)),
    )


def with_trails(look: Look, site: Site, route: Array, rng: np.random.Generator) -> Look:
    """Worn paths along a route (n, 2) and across it, on ground whose patches do not repeat within the map."""
    size = 1.15 * site.size.max()
    paths = np.zeros((TILE, TILE), np.uint8)
    wanders = [np.cumsum(rng.normal(0, 0.07, 200)) + rng.uniform(0, 2 * np.pi) for _ in range(5)]
    others = [rng.random(2) * site.size + np.cumsum(np.column_stack([np.cos(w), np.sin(w)]), axis=0) for w in wanders]
    for path in (route, *others):
        cv2.polylines(paths, [np.rint(16 * path / size * TILE).astype(np.int32)], False, (255,), 4, cv2.LINE_AA, 4)
    albedo = 0.1 * fractal(rng, TILE, 1.0, lowest=8) + 0.4 * cv2.GaussianBlur(paths, (0, 0), 1.0) / 255
    textures, sizes, palette = look.textures.copy(), look.texture_sizes.copy(), look.palette.copy()
    textures[0], sizes[0], palette[1] = mip_chain(albedo, 0 * albedo), size, (1.25, 0.85, 1.1)
    return replace(look, textures=textures, texture_sizes=sizes, palette=palette)


def _patches(rng: np.random.Generator) -> tuple[Array, Array]:
    """Broad stains. Like its two siblings it returns log albedo, and relief in texels."""
    stains = fractal(rng, TILE, rng.uniform(0.9, 1.7), lowest=rng.uniform(2, 10))
    return stains * log_uniform(rng, 0.03, 0.2), np.zeros_like(stains)


def _ripples_and_tracks(rng: np.random.Generator) -> tuple[Array, Array]:
    albedo = fractal(rng, TILE, rng.uniform(0.8, 1.4), lowest=6) * log_uniform(rng, 0.015, 0.12)
    relief = fractal(rng, TILE, 2.0, lowest=12) * log_uniform(rng, 0.03, 0.7)
    v, u = np.mgrid[:TILE, :TILE].astype(np.float32) * np.float32(2 * np.pi / TILE)
    if rng.random() < 0.4:
        waves = np.array([rng.integers(8, 70), rng.integers(-40, 40)])
        phase = int(waves[0]) * u + int(waves[1]) * v + fractal(rng, TILE, 2.5, 5, 30) * rng.uniform(1, 5)
        extent = (fractal(rng, TILE, 3, 2) + rng.uniform(0, 1.5)).clip(0, 1)
        crests = (0.6 - np.abs(np.sin(phase / 2))) * extent
        relief += crests * TILE / np.hypot(*waves) * rng.uniform(0.03, 0.16)
        albedo += crests * rng.normal(0, 0.08)
    if rng.random() < 0.3:
        across = v - np.pi + rng.uniform(0, 0.7) * np.sin(u)
        rut = (3 - 3 * np.abs(np.abs(across) - 0.25) / rng.uniform(0.04, 0.1)).clip(0, 1)
        relief -= rut * (rng.uniform(0.3, 1.5) + rng.uniform(0.1, 0.6) * np.sin(int(rng.integers(60, 130)) * u))
        albedo += rut * rng.normal(-0.08, 0.1)
    return albedo, relief


def _gravel(rng: np.random.Generator) -> tuple[Array, Array]:
    """Grains and grit too small to count as rocks."""
    albedo = fractal(rng, TILE, rng.uniform(0, 1.1), lowest=10) * log_uniform(rng, 0.01, 0.1)
    relief = fractal(rng, TILE, rng.uniform(0.6, 1.6), lowest=20) * log_uniform(rng, 0.01, 0.35)
    if rng.random() < 0.4:
        grit = (fractal(rng, TILE, 0.5, 20, log_uniform(rng, 45, 130)) - rng.uniform(0.3, 1.8)).clip(0, 1.2)
        relief += grit * rng.uniform(0.5, 2.2)
        albedo += grit * (rng.normal(0, 0.15) + 0.15 * fractal(rng, TILE, 0.5, 20, 50))
    return albedo, relief


def mip_chain(albedo: Array, relief: Array) -> Array:
    """Albedo's channels, then dz/dx and dz/dy. Of n texels, level k has n >> k and starts at row 2 (n - (n >> k))."""
    level: Array = np.dstack([albedo, *slopes(relief, 1.0)]).astype(np.float32)
    chain = np.zeros((2 * len(level), *level.shape[1:]), np.float32)
    while (side := len(level)) > 1:
        chain[len(chain) - 2 * side :][:side, :side] = level
        level = level[::2] + level[1::2]
        level = (level[:, ::2] + level[:, 1::2]) / 4
    return chain


def _materials(rng: np.random.Generator, soil: Array, count: int, fresh: bool) -> Array:
    """`fresh` rocks, as a crater throws out, are craggy and mostly brighter than the soil."""

    def vary(typical: float) -> Array:
        return typical * rng.uniform(0.4, 1.5, count)

    stone = soil.mean() * np.exp(rng.normal(0, 0.05, 3)) * np.array([1.05, 1.0, 0.95])
    like_soil = (rng.uniform(0, 1.1) + rng.normal(0, 0.3, (count, 1))).clip(0, 1.1)
    brightness = np.exp(rng.normal(rng.normal(0.2 if fresh else -0.05, 0.27), rng.uniform(0.08, 0.3), (count, 1)))
    colours = (like_soil * soil + (1 - like_soil) * stone) * brightness
    craggy = rng.random() < (0.95 if fresh else 0.6)
    surface = [
        vary(rng.uniform(0.06, 0.24) * craggy),
        vary(log_uniform(rng, 0.04, 0.3)),
        vary(log_uniform(rng, 0.15, 0.8) if craggy else log_uniform(rng, 0.02, 0.3)),
        vary(rng.uniform(0.3, 1.0)) * (rng.random(count) < 0.5 * craggy * rng.random()),
        vary(rng.uniform(0, 0.6) * craggy),
    ]
    return np.column_stack([colours, *surface])
