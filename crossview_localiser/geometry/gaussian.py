"""A planar pose with its uncertainty."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2

ANYWHERE, ANY_YAW = 1e8, 10.0  # sigmas in metres and radians, for what is unknown


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: Array  # x, y, yaw
    covariance: Array  # (3, 3)

    @classmethod
    def around(cls, pose: Array, metres: float, radians: float) -> "Gaussian":
        return cls(np.asarray(pose, dtype=float), np.diag([metres**2, metres**2, radians**2]))

    @cached_property
    def sigma(self) -> float:
        """The standard deviation of position, in its worst direction."""
        (xx, xy), (_, yy) = self.covariance[:2, :2]
        return float(np.sqrt((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)))

    @property
    def yaw_sigma(self) -> float:
        return float(np.sqrt(self.covariance[2, 2]))

    def widened(self, factor: float) -> "Gaussian":
        return Gaussian(self.mean, self.covariance * factor**2)

    def scaled(self, factors: Array) -> "Gaussian":
        """In other units for x, y and yaw."""
        return Gaussian(self.mean * factors, self.covariance * np.outer(factors, factors))

    def moved(self, step: Array, step_covariance: Array | None = None) -> "Gaussian":
        """This pose composed with `step`, to first order."""
        mean = se2.compose(self.mean, step)
        lever = np.eye(3)
        lever[:2, 2] = self.mean[1] - mean[1], mean[0] - self.mean[0]
        covariance = lever @ self.covariance @ lever.T
        if step_covariance is not None:
            covariance += _turned(step_covariance, self.mean[2])
        return Gaussian(mean, covariance)

    def inverse(self) -> "Gaussian":
        """Of a motion: the way back."""
        back = self.moved(se2.inverse(self.mean))
        return Gaussian(se2.inverse(self.mean), _turned(back.covariance, -self.mean[2]))

    def placed(self, frame: Array) -> "Gaussian":
        """This pose, given in `frame`, expressed in that frame's parent."""
        return Gaussian(se2.compose(frame, self.mean), _turned(self.covariance, frame[2]))

    def seen_from(self, frame: Array) -> "Gaussian":
        return Gaussian(se2.between(frame, self.mean), _turned(self.covariance, -frame[2]))

    def mahalanobis(self, poses: Array) -> Array:
        """Squared distances of poses (..., 3)."""
        delta = se2.difference(poses, self.mean)
        return np.asarray((delta @ self._precision * delta).sum(axis=-1))

    def overlaps(self, other: "Gaussian", sigmas: float) -> bool:
        if math.dist(self.mean[:2], other.mean[:2]) > sigmas * (self.sigma + other.sigma):
            return False
        return bool(Gaussian(self.mean, self.covariance + other.covariance).mahalanobis(other.mean) < sigmas**2)

    def log_density(self, poses: Array) -> Array:
        return np.asarray(-0.5 * (self.mahalanobis(poses) + self._log_normaliser))

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Poses in mirrored pairs, so that their mean is exact."""
        half = rng.standard_normal(((count + 1) // 2, 3)) @ np.linalg.cholesky(self.covariance).T
        return se2.difference(self.mean, np.concatenate([half, -half])[:count])

    @cached_property
    def _precision(self) -> Array:
        return np.linalg.inv(self.covariance)

    @cached_property
    def _log_normaliser(self) -> float:
        return float(np.linalg.slogdet(2 * np.pi * self.covariance)[1])


def _turned(covariance: Array, yaw: float) -> Array:
    cos, sin = np.cos(yaw), np.sin(yaw)
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return np.asarray(turn @ covariance @ turn.T)
