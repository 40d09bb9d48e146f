"""Poses over time."""

from dataclasses import dataclass

import numpy as np
import scipy

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se3


@dataclass(frozen=True, eq=False)
class Trajectory:
    stamps: Array  # (n,) seconds, rising; just a count where `timed` is false
    poses: Array  # (n, 4, 4)
    timed: bool = True
    oriented: bool = True  # false for positions alone
    lever: Array | None = None  # (3,) the point on the rover whose positions they then are, if not its base

    @classmethod
    def from_parts(cls, stamps: Array, positions: Array, rotations: Array, timed: bool = True) -> "Trajectory":
        poses = np.tile(np.eye(4), (len(stamps), 1, 1))
        poses[:, :3, :3], poses[:, :3, 3] = rotations, positions
        stamps, first = np.unique(stamps, return_index=True)
        return cls(stamps, poses[first], timed)

    @classmethod
    def from_planar(cls, stamps: Array, poses: Array) -> "Trajectory":
        return cls(np.asarray(stamps), np.array([se3.from_planar(pose) for pose in poses]).reshape(-1, 4, 4))

    @property
    def positions(self) -> Array:
        return self.poses[:, :3, 3]

    def at(self, stamps: Array) -> tuple[Array, Array]:
        """Interpolated poses (m, 4, 4), and which stamps lie neither outside the trajectory nor in a gap."""
        after = np.searchsorted(self.stamps, stamps).clip(min(1, len(self.stamps) - 1), len(self.stamps) - 1)
        before = (after - 1).clip(0)
        span = self.stamps[after] - self.stamps[before]
        share = ((stamps - self.stamps[before]) / np.maximum(span, 1e-9)).clip(0, 1)
        nearest = np.minimum(np.abs(stamps - self.stamps[before]), np.abs(stamps - self.stamps[after]))
        usual = np.median(np.diff(self.stamps)) if len(self.stamps) > 1 else 0.0
        inside = (stamps >= self.stamps[0]) & (stamps <= self.stamps[-1]) & (span <= max(0.5, 3.5 * usual))
        rotation = scipy.spatial.transform.Rotation
        start, end = (rotation.from_matrix(self.poses[index, :3, :3]) for index in (before, after))
        poses = self.poses[before] + share[:, None, None] * (self.poses[after] - self.poses[before])
        poses[:, :3, :3] = (start * rotation.from_rotvec((start.inv() * end).as_rotvec() * share[:, None])).as_matrix()
        return poses, inside | (nearest < 0.011)
