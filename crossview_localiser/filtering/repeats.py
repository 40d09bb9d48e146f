"""Frames that a camera's driver sends again. A real sensor's noise never leaves a mask the same to the pixel."""

from typing import Literal

import numpy as np

from crossview_localiser.filtering.odometry import Odometry, OdometryModel, paired
from crossview_localiser.view import View

_PATIENCE = 0.98  # seconds, so that a slow camera behind a faster driver is no fault
_DRIVEN = 0.1, 0.05  # camera heights and radians


class Repeats:
    def __init__(self) -> None:
        self._first: tuple[View, Odometry | None] | None = None

    def judge(
        self, view: View, odometry: Odometry | None, model: OdometryModel | None
    ) -> Literal["fresh", "repeated", "frozen"]:
        """`frozen` once the odometry has moved on without it: one of the two is wrong, and nothing says which."""
        if not (self._first and view.mask.any() and np.array_equal(self._first[0].mask, view.mask)):
            self._first = view, odometry
            return "fresh"
        first, readings = self._first[0], paired(self._first[1], odometry)
        if view.stamp - first.stamp < _PATIENCE or not (readings and model and model.has_scale):
            return "repeated"
        x, y, yaw = model.motion(*readings).mean
        return "frozen" if np.hypot(x, y) > _DRIVEN[0] * view.mount.height or abs(yaw) > _DRIVEN[1] else "repeated"
