"""The base's attitude and heading, from an IMU's orientation."""

import math
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.sensors.timeline import Timeline, seconds
from crossview_localiser.sensors.transforms import TransformTree

_TILTS = 0.001  # radians by which any real vehicle's attitude soon changes


class Imu:
    """Many drivers leave the orientation level, or give only its yaw. So its tilt counts once it has changed."""

    def __init__(self, tree: TransformTree, base: str) -> None:
        self._tree, self._base = tree, base
        self.timeline: Timeline[tuple[str, Array]] = Timeline()  # its frame, and the world's x and z axes in that
        self._first_up: Array | None = None
        self._has_tilted = False

    @property
    def never_tilts(self) -> bool:
        return self._first_up is not None and not self._has_tilted

    def add(self, message: Any) -> None:
        turn, stamp = message.orientation, seconds(message.header.stamp)
        x, y, z, w = turn.x, turn.y, turn.z, turn.w
        first = w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)
        up = np.array([2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z])
        if message.orientation_covariance[0] >= 0 and up @ up > 0.25 and self.timeline.admit(stamp):
            self.timeline.append(stamp, (message.header.frame_id.lstrip("/") or self._base, np.array([first, up])))
            self._first_up = up if self._first_up is None else self._first_up
            self._has_tilted = self._has_tilted or math.dist(up, self._first_up) > _TILTS

    def at(self, stamp: float) -> tuple[tuple[float, float] | None, float | None]:
        """The roll and pitch against gravity, and the yaw from what the IMU takes for east."""
        found = self.timeline.around(stamp, gap=0.6, reach=0.15)
        rigid = found and self._tree.lookup(self._base, found[0][0], stamp)
        if found is None or rigid is None:
            return None, None
        (_, start), (_, end), share = found
        east, up = (start + min(max(share, 0.0), 1.0) * (end - start)) @ rigid[:3, :3].T
        if up[2] < 0 and rigid[2, 2] < -0.7:  # forward-right-down axes go with a north-east-down world
            east, up = np.cross(up, east), -up
        x, y, z = up
        if not z > 1.2 * np.hypot(x, y):  # no rover drives at 40°: the IMU is in another convention
            return None, None
        attitude = float(np.arctan2(y, z)), float(np.arctan2(-x, np.hypot(y, z)))
        return attitude if self._has_tilted else None, float(np.arctan2(np.cross(up, east)[0], east[0]))
