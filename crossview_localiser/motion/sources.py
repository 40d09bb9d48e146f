"""How the rover has moved since the newest keyframe, from the best source at hand."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.motion.clock import ClockOffset
from crossview_localiser.motion.odometry import OdometryModel
from crossview_localiser.motion.seams import Seams
from crossview_localiser.motion.steps import STILL, ConstantVelocityStep, Step
from crossview_localiser.motion.visual_odometry import VisualOdometry
from crossview_localiser.sensors.odometry import Odometry, paired
from crossview_localiser.sensors.view import DIFFERENT, SAME, View
from crossview_localiser.settings import Settings

_SLIP = 0.2, 0.08  # camera heights and radians by which a motion may be wholly wrong
_DRIFT = 0.05, 0.004  # the share of the way, and the radians a camera height, that it may be off for long


@dataclass(eq=False)
class _Key:
    view: View
    odometry: Odometry | None
    behind: Gaussian  # the motion from it to the newest key of any camera
    fix: Gaussian | None = None  # the pose that it gave


class Motion:
    """Pictures are compared only with their own camera's last keyframe."""

    def __init__(self, settings: Settings, camera_height: float) -> None:
        self.settings, self._height = settings, camera_height
        self._visual = defaultdict[int, VisualOdometry](VisualOdometry)
        self.clocks = defaultdict[int, ClockOffset](lambda: ClockOffset(camera_height))
        self.model: OdometryModel | None = None
        self.source, self.odometer = "none", 0.0
        self.stalls = 0  # keyframes in a row at which the ground had moved and the odometry had not
        self.forget()

    def forget(self) -> None:
        """Start again from the next view, keeping what was learnt of the odometry."""
        self._key: _Key | None = None
        self._own = defaultdict[int, deque[_Key]](lambda: deque(maxlen=4))  # each camera's last few, the newest last
        self._velocity: Array | None = None
        self.seams = Seams(self._height)

    def since_key(self, view: View, odometry: Odometry | None) -> Step:
        key, own, kind = self._key, self._own_key(view), self.settings.motion
        if key is None:
            return STILL
        wheels = self._by_odometry(key, odometry) if kind in ("auto", "odometry") else None
        # Odometry that stands still while the picture changes gets a second opinion.
        is_doubtful = (
            kind == "auto" and wheels and self._is_nil(wheels) and (self.stalls or self._likeness(view) < SAME)
        )
        if (not wheels or is_doubtful) and own and kind in ("auto", "visual"):
            seen = self._visual[view.source].between(own.view, view)
            if seen and not (wheels and self._is_nil(seen)):
                self.source = "visual"
                return self._fallible(_between(own.behind, seen), view)
            is_doubtful = is_doubtful and not seen and self.stalls and self._likeness(view) < SAME
        if wheels and not is_doubtful:
            self.source = "odometry"
            return self._fallible(wheels, view)
        if self._likeness(view) > SAME:
            self.source = "still"
            return STILL
        if kind == "constant_velocity":
            self.source, paper = kind, self.settings.constant_velocity
            period = self.settings.update_min_period
            share = min(1.0, (view.stamp - key.view.stamp) / period) if period else 1.0
            return ConstantVelocityStep.of(share * paper.step, paper.step_sigma, np.radians(paper.turn_sigma_deg))
        self.source = "guess"
        return self._guess(view.stamp - key.view.stamp)

    def since_own_key(self, view: View, step: Step) -> Gaussian:
        own = self._own_key(view)
        return step.motion if own is None or own is self._key else own.behind.moved(step.motion.mean)

    def is_due(self, view: View) -> bool:
        own = self._own_key(view)
        return own is None or view.stamp - own.view.stamp >= 0.98 * self.settings.update_min_period

    def is_parked(self, view: View, step: Step) -> bool:
        """Whether the odometry says that the rover is still at this camera's key."""
        return self.source == "odometry" and self._is_nil(self.since_own_key(view, step))

    def has_moved(self, view: View, step: Step) -> bool:
        """Whether the rover or its mast has gone far enough from this camera's key for another keyframe.

        So has a parked rover whose view has changed: it was carried off, or can see again.
        """
        if (own := self._own_key(view)) is None or not self.is_due(view):
            return own is None
        before, now = (each.mount.base_from_optical[:3, :3] for each in (own.view, view))
        has_panned = np.vdot(before, now) <= 1 + 2 * math.cos(self.settings.update_min_a)
        if not step.measured or has_panned or self._is_far(self.since_own_key(view, step)):
            return True
        return self.is_parked(view, step) and self._likeness(view) < DIFFERENT

    def advance(self, view: View, odometry: Odometry | None, step: Step) -> None:
        """Make `view` the newest keyframe."""
        own, self.odometer = self._own_key(view), self.odometer + math.hypot(*step.motion.mean[:2])
        for each in (each for keys in self._own.values() for each in keys):
            each.behind = each.behind.moved(step.motion.mean, step.motion.covariance)
        wheels = own and self._by_odometry(own, odometry)
        self.stalls = self.stalls + 1 if wheels and self._is_nil(wheels) and self._likeness(view) < SAME else 0
        if own and step.measured and not self.stalls and view.stamp > own.view.stamp:
            self._velocity = own.behind.mean / (view.stamp - own.view.stamp)
        if odometry and odometry.trail is not None:
            self.clocks[view.source].follow(view.stamp, odometry.trail, bool(wheels))
        self._key = _Key(view, odometry, Gaussian(np.zeros(3), np.zeros((3, 3))))
        self._own[view.source].append(self._key)

    def confirm(self, fix: Gaussian) -> Gaussian | None:
        """Learn from the newest keyframe's pose. Returns the motion as measured since this camera's last one."""
        key = self._key
        assert key
        keys = list(self._own[key.view.source])
        fixed = next((n for n in reversed(range(len(keys))) if keys[n].fix), None)
        key.fix = fix
        if fixed is None or not (start := (last := keys[fixed]).fix) or last is key:
            return None
        travelled, seconds = _between(start, fix), key.view.stamp - last.view.stamp
        measured = last.behind
        is_smooth = measured.widened(2).overlaps(travelled, 4)
        if (readings := paired(last.odometry, key.odometry)) and not self.stalls:
            if self.source == "odometry":
                self.seams.add(start, measured, fix, lambda: self._seen_along(keys[fixed:]))
            if is_smooth and self.model:
                self.model.learn(*readings, start, fix)
            if readings[1].trail is not None and is_smooth:
                x, y, turn = travelled.mean.tolist()
                self.clocks[key.view.source].add(
                    last.view.stamp, key.view.stamp, turn, math.copysign(math.hypot(x, y), x)
                )
        if is_smooth:
            self._velocity = travelled.mean / seconds if seconds > 0 else self._velocity
            for each in (each for own in self._own.values() for each in own if each is not key):
                each.behind = _between(each.fix, fix) if each.fix else each.behind
        return measured if is_smooth else None

    def clock_covariance(self, source: int) -> Array:
        """What a suspected offset of a camera's clock adds to the pose, in the base's frame."""
        velocity = np.zeros(3) if self._velocity is None else self._velocity
        aside = 0.03 * np.diag([velocity[:2] @ velocity[:2]] * 2 + [0.1])
        return np.asarray(self.clocks[source].mean_square * (np.outer(velocity, velocity) + aside))

    def shift_fix(self, step: Array) -> None:
        """A new calibration has moved the keys' poses, and not the rover."""
        for each in (each for keys in self._own.values() for each in keys):
            each.fix = each.fix and each.fix.moved(step)

    def _own_key(self, view: View) -> _Key | None:
        return keys[-1] if (keys := self._own.get(view.source)) else None

    def _by_odometry(self, key: _Key, odometry: Odometry | None) -> Gaussian | None:
        if not (readings := paired(key.odometry, odometry)):
            return None
        self.model = self.model or OdometryModel(self._height, metric=readings[1].lever is None)
        return self.model.motion(*readings) if self.model.has_scale else None

    def _seen_along(self, keys: list[_Key]) -> Array | None:
        total = np.zeros(3)
        for before, after in pairwise(keys):
            if (seen := VisualOdometry().between(before.view, after.view)) is None:
                return None
            total = se2.compose(total, seen.mean)
        return total

    def _likeness(self, view: View) -> float:
        return own.view.likeness(view) if (own := self._own_key(view)) else 0.5

    def _fallible(self, motion: Gaussian, view: View) -> Step:
        """Wheels slip. If a live view stays the same they may be spinning, or else the ground is the same all along."""
        room = Gaussian.around(motion.mean, _SLIP[0] * self._height, _SLIP[1]).covariance
        slipping = Gaussian(motion.mean, motion.covariance + room + np.outer(motion.mean, motion.mean) / 4)
        faults, way = [(self.settings.belief.slip_probability, slipping)], math.hypot(*motion.mean[:2])
        if not view.is_glance and not self._is_nil(motion) and self._likeness(view) > SAME:
            faults.insert(0, (0.5, STILL.motion))
        return Step(motion, faults=tuple(faults), drift=(_DRIFT[0] * way, _DRIFT[1] * way / self._height))

    def _is_nil(self, motion: Gaussian) -> bool:
        return bool(np.hypot(*motion.mean[:2]) < 0.02 * self._height and abs(motion.mean[2]) < 0.005)

    def _is_far(self, motion: Gaussian) -> bool:
        least = 0.4 * self._height if self.settings.update_min_d is None else self.settings.update_min_d
        return bool(np.hypot(*motion.mean[:2]) >= least or abs(motion.mean[2]) >= self.settings.update_min_a)

    def _guess(self, seconds: float) -> Step:
        """Carry on at the last speed, with room to have stopped or turned. Another camera's key may be the later."""
        way = np.zeros(2) if self._velocity is None else self._velocity[:2] * seconds
        room = self._height * abs(seconds) * (0.7 if self._velocity is None else 0.3) + 0.03 * self._height
        turn = min(0.3 * np.sqrt(abs(seconds) + 0.001), 1.5)
        swing = turn * np.array([-way[1] / 2, way[0] / 2, 1])
        covariance = np.outer(swing, swing) + np.diag([1, 1, 0]) * (room**2 + 0.3**2 * way @ way)
        return Step(Gaussian(np.append(way, 0), covariance), measured=False)


def _between(start: Gaussian, end: Gaussian) -> Gaussian:
    return Gaussian(end.mean, start.covariance + end.covariance).seen_from(start.mean)
