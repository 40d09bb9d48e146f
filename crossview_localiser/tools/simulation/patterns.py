"""Ground that is the same all along one direction: wheel tracks, rows of crops and ripples."""

from dataclasses import replace

import cv2
import numpy as np

from crossview_localiser.tools.simulation.noise import fractal, log_uniform
from crossview_localiser.tools.simulation.scenario import Scenario
from crossview_localiser.tools.simulation.site import Site, Terrain
from crossview_localiser.tools.simulation.solids import Solids

_GRID = 1024


def patterned(scenario: Scenario, edge: float, rng: np.random.Generator) -> Scenario:
    """East of `edge` the site is bare but for a pattern, whose fine grain has changed since the map was made."""
    site, look, scale = scenario.renderer.site, scenario.renderer.look, scenario.mount.height
    cell = site.terrain.cell * len(site.terrain.heights) / _GRID
    y, x = np.mgrid[:_GRID, :_GRID] * cell
    period, kind, turn = scale * log_uniform(rng, 0.4, 1.0), rng.integers(3), rng.uniform(0.8, 2.3)
    wave = np.cos(2 * np.pi * (y * np.cos(turn * (kind == 2)) + x * np.sin(turn * (kind == 2))) / period)
    ruts = abs(abs(y - site.size[1] / 2) - period / 2) < 0.1 * scale
    pattern = -rng.uniform(0.2, 0.5) * (ruts, (3 * wave).clip(0, 1), wave / 2)[kind]
    heights = cv2.GaussianBlur(cv2.resize(site.terrain.heights, (_GRID, _GRID)), (0, 0), scale / cell)
    stains, kept = 0.2 * fractal(rng, _GRID, 1.0, lowest=8), site.rocks.centres[:, 0] < edge
    rocks = Solids(site.rocks.centres[kept], site.rocks.axes[kept], site.rocks.turns[kept], site.rocks.facets[kept])

    def at_one_time() -> Site:
        tint = np.where(x < edge, stains, pattern + 0.02 * fractal(rng, _GRID, 0, highest=_GRID / 5))
        return Site(site.plan, Terrain(heights, np.dstack([tint] * 3).astype(np.float32), cell), rocks)

    look = replace(look, textures=0 * look.textures, materials=look.materials[kept])
    return replace(scenario, renderer=replace(scenario.renderer, site=at_one_time(), look=look), surveyed=at_one_time())
