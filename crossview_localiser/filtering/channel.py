"""All that the filter keeps for one camera: its measurements, its health and its calibration."""

from collections.abc import Sequence

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.calibration import SelfCalibration
from crossview_localiser.filtering.fusion import Observations, Update
from crossview_localiser.measurement.measurement import Measurement
from crossview_localiser.sensors.health import CameraHealth
from crossview_localiser.sensors.view import DIFFERENT, View
from crossview_localiser.settings import Settings

_FAILURE = 0.003, 0.1, 0.6  # that a measurement fails while another works: at least, at first and at most
_ALL_AGAIN, _CALIBRATE = 24, 6  # views that count, between those for every measurement and for the calibration


class Channel:
    def __init__(self, settings: Settings, measurements: Sequence[Measurement], height: float) -> None:
        self.settings, self.height = settings, height
        self.calibration, self.health = SelfCalibration(settings.calibration), CameraHealth(settings.health)
        self._weighed: View | None = None
        self._counted = 0
        self.use(measurements)

    def use(self, measurements: Sequence[Measurement]) -> None:
        self.measurements, self._failure = measurements, [_FAILURE[1]] * len(measurements)
        self.lead: int | None = None  # a measurement that is enough by itself on this ground

    def observe(self, view: View, only: int | None = None) -> Observations | None:
        self._weighed = view
        tried = range(len(self.measurements)) if only is None else [only]
        each = {n: seen for n in tried if (seen := self.measurements[n].observe(view))}
        return Observations(each, tuple(self._failure), view.viewpoint) if each else None

    def needs_check(self, view: View) -> bool:
        """Whether to weigh a frame between updates: wheels spin, odometry freezes and rovers are carried off."""
        last, period = self._weighed, 0.98 * self.settings.belief.check_period
        is_recent = last and 0 < view.stamp - last.stamp < period and last.likeness(view) > DIFFERENT
        return not is_recent and all(each.is_quick for each in self.measurements)

    def learn(self, view: View, seen: Observations, fix: Update, novelty: float) -> Array | None:
        """From a view that confirmed the pose. If it taught the calibration, returns how that moves the base."""
        self._counted += 1
        self.calibration.reach = fix.reach or self.calibration.reach
        if len(fix.working) > 1:
            for n, working in fix.working.items():
                self._failure[n] = float(np.clip(0.6 * self._failure[n] + 0.4 * (1 - working), *_FAILURE[::2]))
        strongest = max(fix.alone, key=fix.alone.__getitem__)
        is_enough = fix.alone[strongest] > self.settings.belief.ample_ratio and self._counted % _ALL_AGAIN
        self.lead = strongest if is_enough and len(self.measurements) > 1 else None
        every = 1 if self.calibration.is_young else _CALIBRATE
        if self._counted % every == 0 and (distortion := seen.distortion(fix.particles.gaussian.mean, fix.working)):
            return self.calibration.learn(view, distortion, min(1.0, every * novelty))
        return None
