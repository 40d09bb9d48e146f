"""How the rover has moved since the last view that counted, from the best source at hand."""

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.motion.clock import ClockOffset
from crossview_localiser.motion.odometry import Odometry, OdometryModel, paired
from crossview_localiser.motion.steps import ConstantVelocityStep, GaussianStep, Step
from crossview_localiser.motion.visual_odometry import VisualOdometry
from crossview_localiser.sensors.view import DIFFERENT, SAME, View
from crossview_localiser.settings import Settings

_SLIP = 0.2, 0.08  # camera heights and radians by which a motion may be wholly wrong


class Motion:
    """Measures from a *key* view, which moves up each time the filter takes a view in."""

    still = GaussianStep(Gaussian.around(np.zeros(3), 1e-4, 1e-4))

    def __init__(self, settings: Settings, camera_height: float) -> None:
        self._settings, self._height = settings, camera_height
        self._least = 0.4 * camera_height if settings.update_min_d is None else settings.update_min_d
        self._visual, self.clock = VisualOdometry(), ClockOffset()
        self.model: OdometryModel | None = None
        self.source = "none"
        self._key: View | None = None
        self._key_odometry: Odometry | None = None
        self._key_fix: Gaussian | None = None
        self._velocity: Array | None = None

    def since_key(self, view: View, odometry: Odometry | None) -> Step:
        key, kind = self._key, self._settings.motion
        if key is None:
            return self.still
        if kind in ("auto", "odometry") and (readings := paired(self._key_odometry, odometry)):
            self.model = self.model or OdometryModel(self._height, metric=readings[1].lever is None)
            if self.model.has_scale:
                self.source = "odometry"
                return self._fallible(self.model.motion(*readings), key, view)
        if kind in ("auto", "visual") and (seen := self._visual.between(key, view)):
            self.source = "visual"
            return self._fallible(seen, key, view)
        if key.likeness(view) > SAME:
            self.source = "still"
            return self.still
        if kind == "constant_velocity":
            self.source, paper = kind, self._settings.constant_velocity
            period = self._settings.update_min_period
            share = min(1.0, (view.stamp - key.stamp) / period) if period else 1.0
            return ConstantVelocityStep(share * paper.step, paper.step_sigma, np.radians(paper.turn_sigma_deg))
        self.source = "guess"
        return self._guess(view.stamp - key.stamp)

    def is_due(self, view: View) -> bool:
        return self._key is None or view.stamp - self._key.stamp >= 0.98 * self._settings.update_min_period

    def is_parked(self, step: Step) -> bool:
        """Whether the odometry says that the rover is still at the key view."""
        x, y, yaw = step.motion.mean
        return bool(self.source == "odometry" and np.hypot(x, y) < 0.02 * self._height and abs(yaw) < 0.005)

    def has_moved(self, view: View, step: Step) -> bool:
        """Whether the rover or its mast has gone far enough from the key view for another to count.

        So has a parked rover whose view has changed: it was carried off, or can see again.
        """
        if (key := self._key) is None or not self.is_due(view):
            return key is None
        panned = max(abs(float(se2.wrap(view.mount.yaw - key.mount.yaw))), abs(view.mount.pitch - key.mount.pitch))
        moved = not step.measured or self._is_far(step.motion) or panned >= self._settings.update_min_a
        return bool(moved or (self.is_parked(step) and key.likeness(view) < DIFFERENT))

    def advance(self, view: View, odometry: Odometry | None, step: Step, fix: Gaussian | None) -> None:
        """Make `view` the key. `fix` is the pose that it confirmed, if it did."""
        travelled = step.motion.mean if step.measured else None
        if fix and self._key_fix and step.motion.widened(2).overlaps(self._between(self._key_fix, fix), 4):
            travelled = se2.between(self._key_fix.mean, fix.mean)
            if self.model and (readings := paired(self._key_odometry, odometry)):
                self.model.learn(*readings, self._key_fix, fix)
        if fix and self._key_fix and self._key and (readings := paired(self._key_odometry, odometry)):
            turns = se2.wrap(np.array([fix.mean[2] - self._key_fix.mean[2], readings[1].pose[2] - readings[0].pose[2]]))
            self.clock.add(self._key.stamp, view.stamp, *turns.tolist())
        if self._key and travelled is not None and view.stamp > self._key.stamp:
            self._velocity = travelled / (view.stamp - self._key.stamp)
        self._key, self._key_odometry, self._key_fix = view, odometry, fix

    def shift_fix(self, step: Array) -> None:
        """A new calibration has moved the key view's pose, and not the rover."""
        self._key_fix = self._key_fix and self._key_fix.moved(step)

    def forget(self) -> None:
        """Start again from the next view, keeping what was learnt of the odometry."""
        self._key = self._key_odometry = self._key_fix = self._velocity = None

    def _fallible(self, motion: Gaussian, key: View, view: View) -> Step:
        """Wheels slip, and odometry freezes. Wheels that go far while the view stays the same are probably spinning."""
        slip = self._settings.belief.slip_probability
        stuck = 0.5 if self._is_far(motion) and key.checksum != view.checksum and key.likeness(view) > SAME else slip
        room = Gaussian.around(motion.mean, _SLIP[0] * self._height, _SLIP[1]).covariance
        slipping = Gaussian(motion.mean, motion.covariance + room + np.outer(motion.mean, motion.mean) / 4)
        return GaussianStep(motion, faults=((stuck, self.still.motion), (slip, slipping)))

    def _is_far(self, motion: Gaussian) -> bool:
        return bool(np.hypot(*motion.mean[:2]) >= self._least or abs(motion.mean[2]) >= self._settings.update_min_a)

    @staticmethod
    def _between(start: Gaussian, end: Gaussian) -> Gaussian:
        return Gaussian(end.mean, start.covariance + end.covariance).seen_from(start.mean)

    def _guess(self, seconds: float) -> Step:
        """Carry on at the last speed, with room to have stopped or turned."""
        ahead = 0.0 if self._velocity is None else float(self._velocity[0] * seconds)
        room = self._height * seconds * (0.7 if self._velocity is None else 0.15) + 0.03 * self._height
        turn = min(0.3 * np.sqrt(seconds), 1.5)
        swing = turn * np.array([0, ahead / 2, 1])
        covariance = np.outer(swing, swing) + np.diag([room**2 + (0.3 * ahead) ** 2, (0.6 * room) ** 2, 0])
        return GaussianStep(Gaussian(np.array([ahead, 0, 0]), covariance), measured=False)
