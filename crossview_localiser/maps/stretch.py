"""A projection's metres are seldom quite the ground's, and may differ from east to north."""

from dataclasses import dataclass

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.gaussian import Gaussian


@dataclass(frozen=True, eq=False)
class Stretch:
    """A linear change of coordinates that leaves `centre` in place."""

    matrix: Array  # (2, 2)
    centre: Array

    @property
    def inverse(self) -> "Stretch":
        return Stretch(np.linalg.inv(self.matrix), self.centre)

    def points(self, xy: Array) -> Array:
        return np.asarray((xy - self.centre) @ self.matrix.T + self.centre)

    def yaw(self, yaw: Array | float) -> Array:
        x, y = np.moveaxis(np.stack([np.cos(yaw), np.sin(yaw)], axis=-1) @ self.matrix.T, -1, 0)
        return np.asarray(np.arctan2(y, x))

    def poses(self, poses: Array) -> Array:
        return np.concatenate([self.points(poses[..., :2]), self.yaw(poses[..., 2])[..., None]], axis=-1)

    def gaussian(self, pose: Gaussian) -> Gaussian:
        jacobian = np.eye(3)
        jacobian[:2, :2] = self.matrix
        return Gaussian(self.poses(pose.mean), jacobian @ pose.covariance @ jacobian.T)
