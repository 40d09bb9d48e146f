"""Satellite fixes and headings from east, in the map's own coordinates."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.gaussian import ANY_YAW, Gaussian
from crossview_localiser.io.geography import Geography
from crossview_localiser.sensors.odometry import Odometry, paired
from crossview_localiser.sensors.timeline import seconds

_UNSTATED, _ANTENNA = 5.0, 1.0  # sigmas in metres: of a fix that gives none, and for the antenna and the map's datum
_SPEED = 2.0  # metres a second since a fix, where there is no odometry


class Gnss:
    def __init__(self) -> None:
        self._fixes: deque[tuple[float, float, float, float]] = deque(maxlen=256)
        self._geography: Geography | None = None
        self._east = 0.0

    def use(self, geography: Geography | None, middle: Array) -> None:
        """Without a coordinate system, fixes are passed over and the map's x axis is taken to point east."""
        self._geography, self._east = geography, 0.0
        if geography:
            x, y = np.linalg.solve(geography.east_north(middle)[1], (1, 0))
            self._east = math.atan2(y, x)

    def add(self, message: Any) -> None:
        variance = max(message.position_covariance[0], message.position_covariance[4])
        sigma = math.sqrt(variance) if message.position_covariance_type and variance > 0 else _UNSTATED
        fix = seconds(message.header.stamp), message.latitude, message.longitude, math.hypot(sigma, _ANTENNA)
        if message.status.status >= 0 and np.isfinite(fix).all():
            self._fixes.append(fix)

    def on_the_map(self, heading: float) -> float:
        return heading + self._east

    def take(self, stamp: float, odometry: Callable[[float], Odometry | None]) -> Gaussian | None:
        """The newest fix up to `stamp`, once, widened by how far the rover has gone since."""
        due = [each for each in self._fixes if each[0] <= stamp]
        if not (due and self._geography):
            return None
        for each in due:
            self._fixes.remove(each)
        then, latitude, longitude, sigma = max(due)
        readings = paired(odometry(then), odometry(stamp))
        way = math.dist(readings[0].pose[:2], readings[1].pose[:2]) if readings else _SPEED * (stamp - then)
        try:
            xy = self._geography.to_xy(np.array([[latitude, longitude]]))[0]
        except CrossviewError:  # a receiver that has yet to find itself may say anything
            return None
        return Gaussian.around(np.append(xy, 0), math.hypot(sigma, way / 2), ANY_YAW)
