"""Uncertain motions of the base, in its own frame at their start."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.gaussian import Gaussian

Mixture = list[tuple[float, Gaussian]]
"""Probabilities that sum to 1, each with its Gaussian."""
_ROUGH_SHARE, _ROUGH_WIDENING = 0.08, 3.0  # now and then a motion is this many times worse than usual


class Step(Protocol):
    @property
    def motion(self) -> Gaussian:
        """If all went as usual."""

    @property
    def measured(self) -> bool:
        """False where it is only what rovers tend to do."""

    @property
    def modes(self) -> Mixture:
        """Every way that it may have gone: the usual one first, and the widest last."""

    def sample(self, count: int, rng: np.random.Generator) -> Array: ...


@dataclass(frozen=True, eq=False)
class GaussianStep:
    motion: Gaussian
    measured: bool = True
    faults: tuple[tuple[float, Gaussian], ...] = ()  # what may have happened instead, such as slipping

    @property
    def modes(self) -> Mixture:
        rest = 1 - sum(probability for probability, _ in self.faults)
        rough = rest * _ROUGH_SHARE, self.motion.widened(_ROUGH_WIDENING)
        return [(rest - rough[0], self.motion), rough, *self.faults]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        counts = rng.multinomial(count, [probability for probability, _ in self.modes])
        drawn = [mode.sample(n, rng) for n, (_, mode) in zip(counts, self.modes, strict=True)]
        return rng.permutation(np.concatenate(drawn))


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

    @property
    def modes(self) -> Mixture:
        return [(1.0, self.motion)]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        turn, distance = rng.normal(0, self.turn_sigma, count), rng.normal(self.distance, self.distance_sigma, count)
        return np.column_stack([distance * np.cos(turn), distance * np.sin(turn), turn])
