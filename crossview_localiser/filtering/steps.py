"""Uncertain motions of the base, in its own frame at their start."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.gaussian import Gaussian

SLIP_SHARE, SLIP_WIDENING = 0.08, 3.0
"""Now and then a motion is this many times worse than usual."""


class Step(Protocol):
    @property
    def motion(self) -> Gaussian: ...

    @property
    def measured(self) -> bool:
        """False where it is only what rovers tend to do."""

    def sample(self, count: int, rng: np.random.Generator) -> Array: ...


@dataclass(frozen=True, eq=False)
class GaussianStep:
    motion: Gaussian
    measured: bool = True

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((count, 3)) @ np.linalg.cholesky(self.motion.covariance).T
        noise[rng.random(count) < SLIP_SHARE] *= SLIP_WIDENING
        return np.asarray(self.motion.mean + noise - noise.mean(axis=0))


@dataclass(frozen=True)
class ConstantVelocityStep:
    """Equations 6 and 7 of Holden et al.: turn, then go straight."""

    distance: float
    distance_sigma: float
    turn_sigma: float
    measured: bool = False

    @property
    def motion(self) -> Gaussian:
        swing = self.turn_sigma * np.array([0, self.distance, 1])
        covariance = np.outer(swing, swing) + np.diag([1, self.turn_sigma**2, 0]) * self.distance_sigma**2
        return Gaussian(np.array([self.distance, 0, 0]), covariance)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        turn, distance = rng.normal(0, self.turn_sigma, count), rng.normal(self.distance, self.distance_sigma, count)
        return np.column_stack([distance * np.cos(turn), distance * np.sin(turn), turn])
