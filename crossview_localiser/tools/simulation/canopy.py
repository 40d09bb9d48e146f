"""The shadows of trees, masts and clouds, which are themselves out of the picture and move as the day goes on."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import map_coordinates

from crossview_localiser.arrays import Array
from crossview_localiser.tools.simulation.noise import fractal, log_uniform

_GRID, _SPAN = 1024, 40.0  # cells and camera heights a side


@dataclass(frozen=True, eq=False)
class Canopy:
    cover: Array  # a tiling grid of the share of the sun that is hidden
    cell: float
    sky: float  # the share of the skylight that goes with it
    shift: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def random(cls, rng: np.random.Generator, scale: float) -> "Canopy":
        """`scale` is the camera's height in metres."""
        crowns, leaves = _SPAN / log_uniform(rng, 1, 8), _SPAN / log_uniform(rng, 0.2, 1.2)
        field = fractal(rng, _GRID, 0, highest=crowns) + rng.uniform(0, 0.7) * fractal(rng, _GRID, 0, highest=leaves)
        edge = np.abs(np.diff(field)).mean() * log_uniform(rng, 0.8, 5)
        cover = ((field - rng.uniform(0.1, 1.5)) / edge + 0.5).clip(0, 1) * rng.uniform(0.35, 1)
        return cls(cover, _SPAN * scale / _GRID, rng.uniform(0, 0.7))

    def moved(self, metres: float, rng: np.random.Generator) -> "Canopy":
        turn = rng.uniform(0, 2 * np.pi)
        return replace(self, shift=(metres * np.cos(turn), metres * np.sin(turn)))

    def over(self, points: Array) -> Array:
        index = (points[:, :2] - self.shift).T / self.cell
        return np.asarray(map_coordinates(self.cover, index, order=1, mode="grid-wrap"))
