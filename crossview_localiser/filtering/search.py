"""Where on the map to look for a lost rover, one bounded region a frame."""

import math

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.map_frame import MapFrame
from crossview_localiser.measurement.measurement import Region


class Sweep:
    """Covers the map in regions of at most `side` metres, nearest to the last known place first."""

    def __init__(self, frame: MapFrame, side: float, margin: float) -> None:
        self._frame, self._margin = frame, margin
        self._counts = np.array([math.ceil(extent / side) for extent in frame.size])
        self._size = frame.size / self._counts
        self._corners = np.indices(tuple(self._counts)).reshape(2, -1).T * self._size
        self._turn = 0

    def __len__(self) -> int:
        return len(self._corners)

    def log_volume(self, yaw: tuple[float, float] | None) -> float:
        """Of all the poses that the rover could have."""
        return math.log(self._frame.size.prod() * (2 * math.pi if yaw is None else min(2 * math.pi, 4 * yaw[1])))

    def covers(self, place: Gaussian) -> bool:
        """Whether a place is on the map, or near enough to its edge to see into it."""
        local = se2.between(self._frame.pose, place.mean)[:2]
        return bool(((local > -self._margin) & (local < self._frame.size + self._margin)).all())

    def restart_near(self, pose: Array) -> None:
        local = se2.between(self._frame.pose, pose)[:2]
        self._corners = self._corners[np.argsort(np.hypot(*(self._corners + self._size / 2 - local).T))]
        self._turn = 0

    def next(self, yaw: tuple[float, float] | None = None) -> Region:
        left, bottom = corner = self._corners[self._turn % len(self)]
        right, top = corner + self._size
        self._turn += 1
        return Region(left, bottom, right, top, yaw)
