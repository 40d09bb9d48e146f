"""How a map falls short of the site: a lens's blur, no colour, seams, noise and a slanting view."""

from dataclasses import dataclass

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.tools.simulation.noise import log_uniform


@dataclass(frozen=True)
class Survey:
    blur: float = 0.0  # pixels
    grey: bool = False
    seams: int = 0  # straight joins between photographs of different exposure
    noise: float = 0.0  # grey levels
    altitude: float = np.inf  # in map widths: from lower down, tall things lean away from the middle

    @classmethod
    def random(cls, rng: np.random.Generator, from_orbit: bool = False) -> "Survey":
        blur, noise = rng.uniform(0.3, 0.9), log_uniform(rng, 0.5, 3)
        if from_orbit:
            return cls(blur, True, 0, noise)
        altitude = rng.uniform(0.9, 3) if rng.random() < 0.4 else np.inf
        return cls(blur, bool(rng.random() < 0.2), int(rng.integers(4)), noise, altitude)

    def degrade(self, image: Array, rng: np.random.Generator) -> Array:
        values: Array = image.astype(np.float32)
        if self.grey:
            values[:] = values.mean(axis=2, keepdims=True)
        v, u = np.ogrid[: image.shape[0], : image.shape[1]]
        for _ in range(self.seams):
            (row, column), turn = rng.random(2) * image.shape[:2], rng.uniform(0, 2 * np.pi)
            values[(u - column) * np.cos(turn) + (v - row) * np.sin(turn) > 0] *= np.exp(rng.normal(0, 0.08))
        if self.blur:
            values = cv2.GaussianBlur(values, (0, 0), self.blur)
        values += self.noise * rng.standard_normal((*image.shape[:2], 1), dtype=np.float32)
        return np.asarray((values + 0.5).clip(0, 255).astype(np.uint8))
