"""A weighted cloud of poses, with its weights in log space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian

_JITTER = np.diag([1e-8, 1e-8, 1e-9])  # keeps the covariance of a collapsed cloud invertible


def log_sum(logs: Array) -> float:
    return float(np.logaddexp.reduce(logs))


@dataclass(frozen=True, eq=False)
class Particles:
    poses: Array  # (n, 3)
    log_weights: Array  # (n,), their exponentials summing to 1

    @classmethod
    def even(cls, poses: Array) -> "Particles":
        return cls(poses, np.full(len(poses), -np.log(len(poses))))

    @classmethod
    def weighed(cls, poses: Array, log_weights: Array) -> "Particles":
        return cls(poses, log_weights - log_sum(log_weights))

    @cached_property
    def weights(self) -> Array:
        return np.asarray(np.exp(self.log_weights))

    @property
    def heaviest(self) -> float:
        return float(self.weights.max())

    def resampled(self, count: int, rng: np.random.Generator) -> "Particles":
        """Systematic resampling."""
        cumulative = np.cumsum(self.weights)
        chosen = np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1])
        return Particles.even(self.poses[chosen])

    def moved(self, steps: Array) -> "Particles":
        return Particles(se2.compose(self.poses, steps), self.log_weights)

    @cached_property
    def gaussian(self) -> Gaussian:
        """The whole cloud's circular mean and covariance."""
        return self._about(self._mean(self.weights))

    def estimate(self, metres: float) -> Gaussian:
        """The mean of the heaviest cluster about `metres` across, and the whole cloud's scatter around it.

        The mean of everything could lie between two clusters, where the rover is not.
        """
        if self.gaussian.sigma < metres / 6 and self.gaussian.yaw_sigma < 0.1:
            return self.gaussian
        metres = max(metres, self.gaussian.sigma)  # one broad cloud is one cluster
        starts = self.poses[np.searchsorted(np.cumsum(self.weights), (np.arange(16) + 0.5) / 16)]
        centre = starts[np.argmax(self._nearness(starts[:, None], metres) @ self.weights)]
        for _ in range(4):
            centre = self._mean(self.weights * self._nearness(centre, metres))
        return self._about(centre)

    def _nearness(self, centre: Array, metres: float) -> Array:
        delta = se2.difference(self.poses, centre) / (1.6 * metres, 1.6 * metres, 0.8)
        return np.asarray(np.square(delta).sum(axis=-1) < 1.0)

    def _mean(self, weights: Array) -> Array:
        # Offsets from one particle keep their precision at map coordinates of millions of metres.
        x, y = self.poses[0, :2] + weights @ (self.poses[:, :2] - self.poses[0, :2]) / weights.sum()
        return np.array([x, y, np.arctan2(weights @ np.sin(self.poses[:, 2]), weights @ np.cos(self.poses[:, 2]))])

    def _about(self, centre: Array) -> Gaussian:
        delta = se2.difference(self.poses, centre)
        return Gaussian(centre, (delta * self.weights[:, None]).T @ delta + _JITTER)
