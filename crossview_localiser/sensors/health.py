"""Whether a camera's frames can be used, judged on their pixels and stamps alone."""

from collections import deque
from typing import Literal

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import HealthSettings

Condition = Literal["good", "repeated", "dark", "frozen", "silent"]
_BUFFERS = 32  # a stuck driver may go round this many old frames
_FLAT = 6  # grey levels from the darkest of a frame to its brightest


def is_blank(image: Array) -> bool:
    """Whether a frame is all dark or all glare."""
    counts = np.bincount(image[::8, ::8, 1].ravel()).cumsum()
    darkest, brightest = np.searchsorted(counts, counts[-1] * np.array([0.02, 0.98]))
    return bool(brightest - darkest < _FLAT)


class CameraHealth:
    """A fault holds until a frame arrives with pixels that have not been seen before."""

    def __init__(self, settings: HealthSettings) -> None:
        self.settings = settings
        self._seen: deque[int] = deque(maxlen=_BUFFERS)
        self._last_new = -np.inf
        self.condition: Condition = "good"

    @property
    def is_usable(self) -> bool:
        return self.condition == "good"

    @property
    def has_failed(self) -> bool:
        return self.condition in ("frozen", "silent")

    @property
    def fault(self) -> str:
        return {"good": "", "repeated": "camera frozen", "dark": "camera dark or dazzled"}.get(
            self.condition, f"camera {self.condition}"
        )

    def sees_at(self, stamp: float) -> bool:
        """Whether the camera is sending good frames at about this time."""
        return self.is_usable and abs(stamp - self._last_new) < self.settings.silent_after

    def forget(self) -> None:
        """Time has gone back, so old frames will rightly come again."""
        self._seen.clear()

    def judge(self, view: View, parked: bool) -> None:
        """A real sensor's noise never leaves a frame the same to the pixel. A simulator's may, if `parked`."""
        if not view.mask.any() if view.image is None else is_blank(view.image):
            self.condition = "good" if view.image is None else "dark"
            return
        if view.checksum not in self._seen:
            self._seen.append(view.checksum)
            self._last_new, self.condition = view.stamp, "good"
        elif self.condition == "frozen" or (
            not parked and view.stamp - self._last_new > 0.98 * self.settings.frozen_after
        ):
            self.condition = "frozen"
        elif parked and self.condition == "silent":
            self.condition = "good"
        else:
            self.condition = "repeated"
            self._last_new = view.stamp if parked else self._last_new
