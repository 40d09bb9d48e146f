"""Sources of odometry: a stream of poses that may restart, or the trajectory of an outside SLAM system."""

import itertools
import logging
import math
from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.sensors.timeline import Timeline

_log = logging.getLogger(__name__)
_epochs = itertools.count(1)  # shared, so that readings of two sources are never taken for one motion
_BRIDGED, _TRAIL = 0.25, 2.5  # seconds
_UNKNOWN = 1e3  # a variance that only says that a driver has none


@dataclass(frozen=True, eq=False)
class Odometry:
    """A reading at one instant. Two readings of different `epoch` have a restart between them."""

    pose: Array
    epoch: int = 0
    lever: Array | None = None
    """Set where `pose` is not the base's in metres but a camera's, at this offset and in unknown units."""
    claimed: Array = field(default_factory=lambda: np.zeros(3))
    """Running totals of the variances of place and yaw that the source itself reports, and of the seconds."""
    trail: Array | None = None
    """Its samples of the last seconds, as rows of the time from now and running totals of the turn and the way."""


def paired(start: Odometry | None, end: Odometry | None) -> tuple[Odometry, Odometry] | None:
    """Two readings, if the motion between them is known."""
    return (start, end) if start and end and start.epoch == end.epoch else None


@dataclass(eq=False)
class _Sample:
    published: Array  # as the source gave it
    variances: Array  # of place and yaw, and of their rates
    anchor: Array = field(default_factory=lambda: np.zeros(3))  # the source's frame, in one with unbroken motion
    epoch: int = 0  # until it has been judged
    totals: Array = field(default_factory=lambda: np.zeros(5))  # as `Odometry.claimed`, then the turn and the way

    @property
    def pose(self) -> Array:
        return se2.compose(self.anchor, self.published)


class OdometryStream:
    """A jump is never motion. Over a short gap the rover is taken to carry on; after a long one the way is unknown.

    What is a jump depends on the vehicle's size, so samples are judged only when they are asked for.
    """

    def __init__(self) -> None:
        self.timeline: Timeline[_Sample] = Timeline()
        self.height = 1.0  # the camera's

    def add(self, stamp: float, pose: Array, variances: Array | None = None) -> None:
        """`variances` are those that the source gives for its place, its yaw, its speed and its rate of turn."""
        if self.timeline.admit(stamp):
            known = (
                np.zeros(4) if variances is None else np.where((variances > 0) & (variances < _UNKNOWN), variances, 0)
            )
            self.timeline.append(stamp, _Sample(pose, known))

    def at(self, stamp: float) -> Odometry | None:
        if (found := self._around(stamp)) is None:
            return None
        (sample, pose), stamps = found, self.timeline.stamps
        recent = range(bisect_left(stamps, stamp - _TRAIL), bisect_left(stamps, stamp + 1e-3))
        trail = [(stamps[n] - stamp, *self.timeline.samples[n].totals[3:]) for n in recent[:: -1 - len(recent) // 50]]
        return Odometry(pose, sample.epoch, None, sample.totals[:3], np.array(trail[::-1]) if trail else None)

    def published_at(self, stamp: float) -> Array | None:
        """In the source's own frame of that time. In a gap, or once the source has stopped, its nearest word."""
        if found := self._around(stamp):
            return se2.between(found[0].anchor, found[1])
        nearest = self.timeline.around(stamp, gap=0, reach=np.inf)
        return nearest[0].published if nearest else None

    def _judge(self) -> None:
        stamps, samples = self.timeline.stamps, self.timeline.samples
        for n in range(bisect_left(samples, True, key=lambda each: not each.epoch), len(samples)):
            new, last, elapsed = samples[n], samples[n - 1], stamps[n] - stamps[n - 1]
            if n and not self._jumps(n):
                new.anchor, new.epoch, (x, y, turn) = (
                    last.anchor,
                    last.epoch,
                    se2.between(last.published, new.published),
                )
                claim = (new.variances - last.variances)[:2].clip(0) + new.variances[2:] * elapsed**2
                new.totals = last.totals + np.array([*claim, elapsed, turn, math.copysign(math.hypot(x, y), x)])
                continue
            if n:
                _log.warning("the odometry jumped to %s, which is taken as a restart", new.published.round(2))
            if n and elapsed <= _BRIDGED:
                reached = se2.compose(last.pose, self._velocity(n - 1) * elapsed)
                new.anchor, new.epoch = se2.compose(reached, se2.inverse(new.published)), last.epoch
                new.totals = last.totals
            else:
                new.epoch = next(_epochs)

    def _around(self, stamp: float) -> tuple[_Sample, Array] | None:
        """The nearest sample, and the pose at `stamp`."""
        self._judge()
        found = self.timeline.around(stamp, gap=1.1, reach=0.15)
        if found is None:
            return None
        start, end, share = found
        nearest = start if share < 0.5 else end
        return nearest, se2.interpolate(start.pose, end.pose, share) if start.epoch == end.epoch else nearest.pose

    def _velocity(self, n: int) -> Array:
        """On the way to a sample, in the rover's frame; zero where a restart lies before it."""
        stamps, samples = self.timeline.stamps, self.timeline.samples
        if n < 1 or samples[n - 1].anchor is not samples[n].anchor:
            return np.zeros(3)
        return se2.between(samples[n - 1].published, samples[n].published) / (stamps[n] - stamps[n - 1])

    def _jumps(self, n: int) -> bool:
        """Whether the step to a sample is one that no vehicle of this size makes, or lands at zero out of the blue."""
        stamps, pose, before = self.timeline.stamps, *(self.timeline.samples[k].published for k in (n, n - 1))
        elapsed, (x, y, yaw), step = stamps[n] - stamps[n - 1], pose.tolist(), se2.difference(pose, before)
        distance, turn, size = math.hypot(step[0], step[1]), abs(step[2]), max(self.height / 1.5, 1.0)
        rate = self._velocity(n - 1)
        speed, spin = math.hypot(rate[0], rate[1]), abs(rate[2])
        at_zero = math.hypot(x, y) < 0.01 + 1.5 * speed * elapsed and abs(yaw) < 0.02 + 1.5 * spin * elapsed
        if at_zero and n > 1 and (distance > 0.05 + 3 * speed * elapsed or turn > 0.2 + 3 * spin * elapsed):
            return True
        return bool(distance > size * (0.25 + 3 * elapsed) + 2 * speed * elapsed or turn > 0.5 + 4 * elapsed)


class SlamOdometry:
    """A timed trajectory, in any frame and at any scale, of the camera's optical frame or of the base."""

    def __init__(self, trajectory: Trajectory, mount: Mount) -> None:
        if not trajectory.timed or len(trajectory.stamps) < 2:
            raise CrossviewError("a trajectory needs timestamps and at least two poses to serve as odometry")
        steps = np.linalg.inv(trajectory.poses[:-1]) @ trajectory.poses[1:]
        # Of the two frames that it could be in, the right one keeps the rover on its wheels.
        optical = se3.transform(mount.base_from_optical[:3, :3], np.zeros(3))
        turned = optical @ steps @ optical.T
        is_optical = _off_plane(turned) < _off_plane(steps)
        self._lever = np.array([mount.x, mount.y, 0.0]) if is_optical else np.zeros(3)
        poses = list(
            itertools.accumulate(se3.to_planar(turned if is_optical else steps), se2.compose, initial=np.zeros(3))
        )
        self._path, self._epoch = Trajectory.from_planar(trajectory.stamps, np.array(poses)), next(_epochs)

    def at(self, stamp: float) -> Odometry | None:
        poses, covered = self._path.at(np.array([stamp]))
        return Odometry(se3.to_planar(poses[0]), self._epoch, self._lever) if covered[0] else None


def _off_plane(steps: Array) -> float:
    """The share of the steps' travel that is vertical, plus the share of their turning that is not about z."""
    travel, axes = np.abs(steps[:, :3, 3]), np.abs(steps[:, [2, 0, 1], [1, 2, 0]] - steps[:, [1, 2, 0], [2, 0, 1]])
    return float(travel[:, 2].sum() / (travel.sum() + 1e-12) + axes[:, :2].sum() / (axes.sum() + 0.5))
