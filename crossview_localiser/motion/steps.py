"""Uncertain motions of the base, in its own frame at their start."""

import math
from dataclasses import dataclass, replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.gaussian import Gaussian

_TAILS = 1.3  # motions are now and then far worse than usual, and a fit has to reach those too


@dataclass(frozen=True, eq=False)
class Step:
    motion: Gaussian  # if all went as usual
    measured: bool = True  # false where it is only what rovers tend to do
    faults: tuple[tuple[float, Gaussian], ...] = ()  # what may have happened instead, each with its probability
    drift: tuple[float, float] = (0.0, 0.0)  # sigmas in metres and radians of errors that go on from step to step

    def predicted(self, pose: Gaussian) -> Gaussian:
        return pose.moved(self.motion.mean, self.motion.covariance * _TAILS**2)

    def drifted(self, start: Gaussian, fitted: Gaussian | None) -> Gaussian:
        """The pose after this step and perhaps a fit, with as much of the drift as that fit has not taken out.

        The error at the start may be this same drift, so their sigmas add and not their variances.
        """
        predicted = self.predicted(start)
        x, y, _ = predicted.mean - start.mean
        ways = np.array([[x, y, 0], [0, 0, 1]]) / [[math.hypot(x, y) + 1e-9], [1]]
        so_far = np.sqrt(np.diag(ways @ start.covariance @ ways.T))
        end, variances = fitted or predicted, self.drift * (self.drift + 2 * so_far)
        left = end.covariance @ np.linalg.solve(predicted.covariance, ways.T)
        return Gaussian(end.mean, end.covariance + left * variances @ left.T)

    def reversed(self) -> "Step":
        faults = tuple((probability, motion.inverse()) for probability, motion in self.faults)
        return replace(self, motion=self.motion.inverse(), faults=faults)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        counts = rng.multinomial(count, [*(probability for probability, _ in self.faults), 0])
        motions = [*(motion for _, motion in self.faults), self.motion.widened(_TAILS)]
        return rng.permutation(np.concatenate([each.sample(n, rng) for n, each in zip(counts, motions, strict=True)]))


STILL = Step(Gaussian.around(np.zeros(3), 1e-4, 1e-4))


@dataclass(frozen=True, eq=False)
class ConstantVelocityStep(Step):
    """Equations 6 and 7 of Holden et al.: turn, then go straight."""

    @classmethod
    def of(cls, distance: float, distance_sigma: float, turn_sigma: float) -> "ConstantVelocityStep":
        swing = turn_sigma * np.array([0, distance, 1])
        covariance = np.outer(swing, swing) + np.diag([1, turn_sigma**2, 0]) * distance_sigma**2
        return cls(Gaussian(np.array([distance, 0, 0]), covariance), measured=False)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        turn = rng.normal(0, self.motion.yaw_sigma, count)
        distance = rng.normal(self.motion.mean[0], math.sqrt(self.motion.covariance[0, 0]), count)
        return np.column_stack([distance * np.cos(turn), distance * np.sin(turn), turn])
