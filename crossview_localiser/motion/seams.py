"""Seams and warps in the map, which show as fixes that move otherwise than the rover did."""

import math
from collections.abc import Callable

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian

_MEMORY = 0.75  # of the misclosure so far, at each fix: a warp adds up over a few
_CONTRADICTS = 13.0  # a squared Mahalanobis distance
_SMALLEST, _LARGEST = 0.15, 3.0  # camera heights: less is within any map's errors, and more is a kidnap
_FADING = 100.0  # camera heights of driving


class Seams:
    """Which side of a seam is right is unknown, so the pose stays in doubt until it has jumped back."""

    def __init__(self, camera_height: float) -> None:
        self._height, self._offset = camera_height, np.zeros(2)
        self._misclosure, self._variance = np.zeros(2), np.zeros((2, 2))
        self.worst: tuple[float, Array] | None = None  # the largest jump in metres, and where

    @property
    def covariance(self) -> Array:
        """What to add to a pose's, in the map's frame."""
        return np.pad(np.outer(self._offset, self._offset) / 2 + 0.05 * self._offset @ self._offset * np.eye(2), (0, 1))

    def add(self, start: Gaussian, motion: Gaussian, end: Gaussian, seen: Callable[[], Array | None]) -> None:
        """Two fixes and the odometry between them. `seen` gives the same motion by the ground's texture, if it can."""
        expected = start.moved(motion.mean, motion.covariance)
        error = (end.mean - expected.mean)[:2]
        self._offset *= math.exp(-math.hypot(*motion.mean[:2]) / (_FADING * self._height))
        self._misclosure = _MEMORY * self._misclosure + error
        self._variance = _MEMORY**2 * self._variance + (expected.covariance + end.covariance)[:2, :2]
        jump, size = self._misclosure, float(np.hypot(*self._misclosure)) / self._height
        if size < _SMALLEST or jump @ np.linalg.solve(self._variance, jump) < _CONTRADICTS:
            return
        self._misclosure, self._variance = np.zeros(2), np.zeros((2, 2))
        if size < _LARGEST and not self._is_slip(se2.between(start.mean, end.mean), motion.mean, seen()):
            self._offset = self._offset + jump
            if self.worst is None or size * self._height > self.worst[0]:
                self.worst = size * self._height, end.mean

    @staticmethod
    def _is_slip(on_map: Array, by_odometry: Array, seen: Array | None) -> bool:
        """Only the ground's texture can tell. Where it cannot, the map may be at fault."""
        return seen is not None and math.dist(seen[:2], on_map[:2]) < math.dist(seen[:2], by_odometry[:2])
