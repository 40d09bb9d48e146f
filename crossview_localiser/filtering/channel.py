"""All that the filter keeps for one camera: its measurements, its health and its calibration."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.calibration import SelfCalibration
from crossview_localiser.filtering.fusion import Observations, Update
from crossview_localiser.measurement.measurement import Measurement
from crossview_localiser.sensors.health import CameraHealth
from crossview_localiser.sensors.view import DIFFERENT, View
from crossview_localiser.settings import Settings

_FAILURE = 0.003, 0.1, 0.6  # that a measurement fails while another works: at least, at first and at most
_ALL_AGAIN = 48  # views that count, between those that every measurement sees
_CALIBRATE = 3, 6  # and between those that get a full look for the calibration: at first, and later


class Channel:
    def __init__(self, settings: Settings, measurements: Sequence[Measurement], height: float) -> None:
        self.settings, self.height = settings, height
        self.calibration, self.health = SelfCalibration(settings.calibration), CameraHealth(settings.health)
        self._weighed: View | None = None
        self._counted, self._untaught = 0, 0.0
        self.use(measurements)

    def use(self, measurements: Sequence[Measurement]) -> None:
        self.measurements, self._failure = measurements, [_FAILURE[1]] * len(measurements)
        self._lead: int | None = None

    def observe(self, view: View) -> Observations | None:
        return self._observations(view, range(len(self.measurements)), brief=False)

    def observe_by_lead(self, view: View) -> Observations | None:
        """By the one measurement, if any, that is enough on this ground."""
        return None if self._lead is None else self._observations(view, [self._lead], brief=not self._is_to_calibrate)

    def _observations(self, view: View, asked: Sequence[int], brief: bool) -> Observations | None:
        sources = {n: cache(partial(self.measurements[n].observe, view, brief)) for n in asked}
        self._weighed, seen = view, Observations(dict(sources), tuple(self._failure), view.viewpoint, brief)
        return None if seen.general is None else seen

    def needs_check(self, view: View) -> bool:
        """Whether to weigh a frame between updates: wheels spin, odometry freezes and rovers are carried off."""
        last, period = self._weighed, 0.98 * self.settings.belief.check_period
        is_recent = last and 0 < view.stamp - last.stamp < period and last.likeness(view) > DIFFERENT
        return not is_recent and all(each.is_quick for each in self.measurements)

    def learn(self, view: View, fix: Update, novelty: float) -> Array | None:
        """From a view that confirmed the pose. If it taught the calibration, returns how that moves the base."""
        teaches = self._is_to_calibrate or self.calibration.is_young
        self._counted, self._untaught = self._counted + 1, min(1.0, self._untaught + novelty)
        self.calibration.reach = fix.reach or self.calibration.reach
        if len(fix.working) > 1:
            for n, working in fix.working.items():
                self._failure[n] = float(np.clip(0.6 * self._failure[n] + 0.4 * (1 - working), *_FAILURE[::2]))
        self._lead = fix.lead(self.settings.belief.ample_ratio) if self._counted % _ALL_AGAIN else None
        if teaches and (distortion := fix.seen.distortion(fix.particles.gaussian.mean, fix.working)):
            novelty, self._untaught = self._untaught, 0.0
            return self.calibration.learn(view, distortion, novelty)
        return None

    @property
    def _is_to_calibrate(self) -> bool:
        return self._counted % _CALIBRATE[not self.calibration.is_young] == 0
