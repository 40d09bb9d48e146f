"""How the rover has moved since the last view that counted, from the best source at hand."""

from collections import defaultdict
from dataclasses import dataclass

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


@dataclass(eq=False)
class _Key:
    view: View
    odometry: Odometry | None
    fix: Gaussian | None  # the pose that it confirmed
    behind: Gaussian  # the motion from it to the newest key of any camera


class Motion:
    """Measures from a *key* view, which moves up each time the filter takes a view in.

    Pictures are compared only with their own camera's last key.
    """

    still = GaussianStep(Gaussian.around(np.zeros(3), 1e-4, 1e-4))

    def __init__(self, settings: Settings, camera_height: float) -> None:
        self.settings, self._height = settings, camera_height
        self._visual, self.clocks = (
            defaultdict[int, VisualOdometry](VisualOdometry),
            defaultdict[int, ClockOffset](ClockOffset),
        )
        self.model: OdometryModel | None = None
        self.source = "none"
        self.forget()

    def forget(self) -> None:
        """Start again from the next view, keeping what was learnt of the odometry."""
        self._key: _Key | None = None
        self._own: dict[int, _Key] = {}
        self._velocity: Array | None = None

    def since_key(self, view: View, odometry: Odometry | None) -> Step:
        key, own, kind = self._key, self._own.get(view.source), self.settings.motion
        if key is None:
            return self.still
        if kind in ("auto", "odometry") and (readings := paired(key.odometry, odometry)):
            self.model = self.model or OdometryModel(self._height, metric=readings[1].lever is None)
            if self.model.has_scale:
                self.source = "odometry"
                return self._fallible(self.model.motion(*readings), view)
        if own and kind in ("auto", "visual") and (seen := self._visual[view.source].between(own.view, view)):
            self.source = "visual"
            return self._fallible(_between(own.behind, seen), view)
        if self._likeness(view) > SAME:
            self.source = "still"
            return self.still
        if kind == "constant_velocity":
            self.source, paper = kind, self.settings.constant_velocity
            period = self.settings.update_min_period
            share = min(1.0, (view.stamp - key.view.stamp) / period) if period else 1.0
            return ConstantVelocityStep(share * paper.step, paper.step_sigma, np.radians(paper.turn_sigma_deg))
        self.source = "guess"
        return self._guess(view.stamp - key.view.stamp)

    def since_own_key(self, view: View, step: Step) -> Gaussian:
        own = self._own.get(view.source)
        return step.motion if own is None or own is self._key else own.behind.moved(step.motion.mean)

    def is_due(self, view: View) -> bool:
        own = self._own.get(view.source)
        return own is None or view.stamp - own.view.stamp >= 0.98 * self.settings.update_min_period

    def is_parked(self, view: View, step: Step) -> bool:
        """Whether the odometry says that the rover is still at this camera's key."""
        x, y, yaw = self.since_own_key(view, step).mean
        return bool(self.source == "odometry" and np.hypot(x, y) < 0.02 * self._height and abs(yaw) < 0.005)

    def has_moved(self, view: View, step: Step) -> bool:
        """Whether the rover or its mast has gone far enough from this camera's key for another view to count.

        So has a parked rover whose view has changed: it was carried off, or can see again.
        """
        if (own := self._own.get(view.source)) is None or not self.is_due(view):
            return own is None
        before, now = own.view.mount, view.mount
        panned = max(abs(float(se2.wrap(now.yaw - before.yaw))), abs(now.pitch - before.pitch))
        if not step.measured or self._is_far(self.since_own_key(view, step)) or panned >= self.settings.update_min_a:
            return True
        return self.is_parked(view, step) and self._likeness(view) < DIFFERENT

    def advance(self, view: View, odometry: Odometry | None, step: Step, fix: Gaussian | None) -> None:
        """Make `view` the key. `fix` is the pose that it confirmed, if it did."""
        key, own = self._key, self._own.get(view.source)
        is_smooth = fix and key and key.fix and step.motion.widened(2).overlaps(_between(key.fix, fix), 4)
        for each in self._own.values():
            by_step = each.behind.moved(step.motion.mean, step.motion.covariance)
            each.behind = _between(each.fix, fix) if is_smooth and fix and each.fix else by_step
        if own and (is_smooth or step.measured) and view.stamp > own.view.stamp:
            self._velocity = own.behind.mean / (view.stamp - own.view.stamp)
        if fix and own and own.fix and (readings := paired(own.odometry, odometry)):
            if is_smooth and self.model:
                self.model.learn(*readings, own.fix, fix)
            turns = se2.wrap(np.array([fix.mean[2] - own.fix.mean[2], readings[1].pose[2] - readings[0].pose[2]]))
            self.clocks[view.source].add(own.view.stamp, view.stamp, *turns.tolist())
        self._key = self._own[view.source] = _Key(view, odometry, fix, Gaussian(np.zeros(3), np.zeros((3, 3))))

    def shift_fix(self, step: Array) -> None:
        """A new calibration has moved the keys' poses, and not the rover."""
        for each in self._own.values():
            each.fix = each.fix and each.fix.moved(step)

    def _likeness(self, view: View) -> float:
        return self._own[view.source].view.likeness(view) if view.source in self._own else 0.5

    def _fallible(self, motion: Gaussian, view: View) -> Step:
        """Wheels slip, and odometry freezes. If they go far and a live view stays the same, they may be spinning."""
        slip, own = self.settings.belief.slip_probability, self._own.get(view.source)
        spins = own and self._is_far(motion) and own.view.checksum != view.checksum and self._likeness(view) > SAME
        room = Gaussian.around(motion.mean, _SLIP[0] * self._height, _SLIP[1]).covariance
        slipping = Gaussian(motion.mean, motion.covariance + room + np.outer(motion.mean, motion.mean) / 4)
        return GaussianStep(motion, faults=((0.5 if spins else slip, self.still.motion), (slip, slipping)))

    def _is_far(self, motion: Gaussian) -> bool:
        least = 0.4 * self._height if self.settings.update_min_d is None else self.settings.update_min_d
        return bool(np.hypot(*motion.mean[:2]) >= least or abs(motion.mean[2]) >= self.settings.update_min_a)

    def _guess(self, seconds: float) -> Step:
        """Carry on at the last speed, with room to have stopped or turned. Another camera's key may be the later."""
        ahead = 0.0 if self._velocity is None else float(self._velocity[0] * seconds)
        room = self._height * abs(seconds) * (0.7 if self._velocity is None else 0.15) + 0.03 * self._height
        turn = min(0.3 * np.sqrt(abs(seconds) + 0.001), 1.5)
        swing = turn * np.array([0, ahead / 2, 1])
        covariance = np.outer(swing, swing) + np.diag([room**2 + (0.3 * ahead) ** 2, (0.6 * room) ** 2, 0])
        return GaussianStep(Gaussian(np.array([ahead, 0, 0]), covariance), measured=False)


def _between(start: Gaussian, end: Gaussian) -> Gaussian:
    return Gaussian(end.mean, start.covariance + end.covariance).seen_from(start.mean)
