"""Rotations (3, 3) and rigid transforms (4, 4). Quaternions are x, y, z, w, as in ROS."""

from dataclasses import dataclass, field

import numpy as np
import scipy

from crossview_localiser.arrays import Array

BODY_FROM_OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
"""Optical axes (x right, y down, z forward) to body axes (x forward, y left, z up)."""


@dataclass(frozen=True, eq=False)
class Lift:
    """What a planar pose leaves out: height, roll and pitch. Zero, with a huge variance, where they are unknown."""

    values: Array = field(default_factory=lambda: np.zeros(3))
    variances: Array = field(default_factory=lambda: np.full(3, 1e6))

    def rigid(self, pose: Array) -> Array:
        z, roll, pitch = self.values
        return transform(rotation(roll, pitch, pose[2]), np.array([pose[0], pose[1], z]))


def rotation(roll: float, pitch: float, yaw: float) -> Array:
    """Rz(yaw) Ry(pitch) Rx(roll); a positive pitch looks down."""
    (cr, cp, cy), (sr, sp, sy) = np.cos([roll, pitch, yaw]).tolist(), np.sin([roll, pitch, yaw]).tolist()
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )


def angles(matrix: Array) -> Array:
    """The roll, pitch and yaw that `rotation` turns into `matrix`."""
    pitch = np.arctan2(-matrix[2, 0], np.hypot(matrix[0, 0], matrix[1, 0]))
    if np.cos(pitch) < 1e-4:  # straight down, where roll and yaw are one turn
        return np.array([0.0, pitch, np.arctan2(-matrix[0, 1], matrix[1, 1])])
    return np.array([np.arctan2(matrix[2, 1], matrix[2, 2]), pitch, np.arctan2(matrix[1, 0], matrix[0, 0])])


def from_quaternion(xyzw: Array) -> Array:
    return np.asarray(scipy.spatial.transform.Rotation.from_quat(xyzw).as_matrix())


def to_quaternion(matrix: Array) -> Array:
    return np.asarray(scipy.spatial.transform.Rotation.from_matrix(matrix).as_quat())


def transform(matrix: Array, position: Array) -> Array:
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = matrix, position
    return result


def from_planar(pose: Array) -> Array:
    return transform(rotation(0.0, 0.0, pose[2]), np.array([pose[0], pose[1], 0.0]))


def to_planar(rigid: Array) -> Array:
    """The x, y and yaw of transforms (..., 4, 4)."""
    yaw = np.arctan2(rigid[..., 1, 0], rigid[..., 0, 0])
    return np.stack([rigid[..., 0, 3], rigid[..., 1, 3], yaw], axis=-1)
