"""All that the filter keeps for one camera: its measurements, its health, its calibration and its shake."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.keyframes import Evidence, Keyframe
from crossview_localiser.filtering.self_calibration import SelfCalibration
from crossview_localiser.filtering.shake import Shake
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.measurement import Measurement
from crossview_localiser.motion.steps import Step
from crossview_localiser.sensors.health import CameraHealth
from crossview_localiser.sensors.view import DIFFERENT, View
from crossview_localiser.settings import Settings

_CALIBRATE = 3, 6  # keyframes between those that get a full look for the calibration: at first, and later


class Channel:
    def __init__(self, settings: Settings, measurements: Sequence[Measurement], height: float) -> None:
        """The first of the `measurements` is the most general."""
        self.settings, self.measurements, self.height = settings, measurements, height
        self.forget()

    def forget(self) -> None:
        self.calibration, self.health = SelfCalibration(self.settings.calibration), CameraHealth(self.settings.health)
        self._shake, self._weighed = Shake(), list[View]()
        self._fixes, self._untaught = 0, 0.0
        self.is_ample = False  # the first measurement alone was enough, in the last view

    @property
    def wants_masks(self) -> bool:
        return any(each.needs_mask for each in self.measurements[: 1 if self.is_ample else None])

    @property
    def pose_covariance(self) -> Array:
        """What doubt about the camera and its mount adds to a pose, in the base's frame."""
        return np.asarray(self.calibration.pose_covariance + self._shake.pose_covariance(self.calibration.latest))

    def corrected(self, view: View) -> View:
        return self.calibration.corrected(replace(view, shake=self._shake.sigmas))

    def keyframes(self, number: int, view: View, step: Step, novelty: float, expects: bool) -> Iterator[Keyframe]:
        """Ever closer looks at a view, of which the cheaper ones are tried only if a track `expects` to fit."""
        measurements, self._weighed = self.measurements, [view]
        observe = cache(lambda n, brief: measurements[n].observe(view, brief))
        asked = tuple(range(len(measurements))) if self.health.is_usable else ()
        if expects and self.is_ample and asked and self._shake.is_steady and not self._is_to_calibrate:
            yield Keyframe(number, view, step, novelty, observe, asked[:1], is_brief=True)
        elif expects and asked[1:] and (self.is_ample or not self._fixes):
            yield Keyframe(number, view, step, novelty, observe, asked[:1])
        yield Keyframe(number, view, step, novelty, observe, asked)

    def needs_check(self, view: View) -> bool:
        """Whether to weigh a frame between keyframes: wheels spin, odometry freezes and rovers are carried off."""
        period = 0.98 * self.settings.belief.check_period
        is_recent = any(0 < view.stamp - it.stamp < period and it.likeness(view) > DIFFERENT for it in self._weighed)
        return not is_recent and all(each.is_quick for each in self.measurements)

    def learn(self, keyframe: Keyframe, fix: Evidence, motion: Gaussian | None) -> Array | None:
        """From a keyframe that gave a pose, and the `motion` since the last such one.

        If it taught the calibration, returns how that moves the base.
        """
        teaches, view = self._is_to_calibrate or self.calibration.is_young, keyframe.view
        self._fixes, self._untaught = self._fixes + 1, min(1.0, self._untaught + keyframe.novelty)
        self.calibration.reach = fix.match.reach
        self._shake.learn(view, fix.match, motion)
        seen = keyframe.observe(fix.measurement, keyframe.is_brief) if teaches else None
        if seen and (distortion := seen.distortion(se2.compose(fix.match.pose.mean, view.viewpoint))):
            novelty, self._untaught = self._untaught, 0.0
            return self.calibration.learn(view, distortion, novelty)
        return None

    @property
    def _is_to_calibrate(self) -> bool:
        return self._fixes % _CALIBRATE[not self.calibration.is_young] == 0
