"""Sources of odometry: a stream of poses that may restart, or the trajectory of an outside SLAM system."""

import itertools
import logging
import math
from dataclasses import dataclass

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.motion.odometry import Odometry
from crossview_localiser.sensors.timeline import Timeline

_log = logging.getLogger(__name__)
_epochs = itertools.count(1)  # shared, so that readings of two sources are never taken for one motion
_BRIDGED = 0.25  # seconds


@dataclass(frozen=True, eq=False)
class _Sample:
    published: Array  # as the source gave it
    anchor: Array  # where the source's frame lies in the one in which the motion is unbroken
    epoch: int

    @property
    def pose(self) -> Array:
        return se2.compose(self.anchor, self.published)


class OdometryStream:
    """A jump is never motion. Over a short gap the rover is taken to carry on; after a long one the way is unknown."""

    def __init__(self) -> None:
        self.timeline: Timeline[_Sample] = Timeline()

    def add(self, stamp: float, pose: Array) -> None:
        if self.timeline.admit(stamp):
            self.timeline.append(stamp, _Sample(pose, *self._anchor_and_epoch(stamp, pose)))

    def at(self, stamp: float) -> Odometry | None:
        found = self._around(stamp)
        return found and Odometry(found[1], found[0].epoch)

    def published_at(self, stamp: float) -> Array | None:
        """In the source's own frame of that time. In a gap, or once the source has stopped, its nearest word."""
        if found := self._around(stamp):
            return se2.between(found[0].anchor, found[1])
        nearest = self.timeline.around(stamp, gap=0, reach=np.inf)
        return nearest[0].published if nearest else None

    def _anchor_and_epoch(self, stamp: float, pose: Array) -> tuple[Array, int]:
        if not self.timeline.samples:
            return np.zeros(3), next(_epochs)
        last, elapsed = self.timeline.samples[-1], stamp - self.timeline.stamps[-1]
        if not self._jumps(stamp, pose):
            return last.anchor, last.epoch
        _log.warning("the odometry jumped to %s, which is taken as a restart and not as motion", pose.round(2))
        if elapsed > _BRIDGED:
            return np.zeros(3), next(_epochs)
        reached = se2.compose(last.pose, self._velocity() * elapsed)
        return se2.compose(reached, se2.inverse(pose)), last.epoch

    def _around(self, stamp: float) -> tuple[_Sample, Array] | None:
        """The nearest sample, and the pose at `stamp`."""
        found = self.timeline.around(stamp, gap=1.1, reach=0.15)
        if found is None:
            return None
        start, end, share = found
        nearest = start if share < 0.5 else end
        return nearest, se2.interpolate(start.pose, end.pose, share) if start.epoch == end.epoch else nearest.pose

    def _velocity(self) -> Array:
        """Between the last two samples, in the rover's frame; zero where a restart parts them."""
        stamps, samples = self.timeline.stamps, self.timeline.samples
        if len(samples) < 2 or samples[-2].anchor is not samples[-1].anchor:
            return np.zeros(3)
        return se2.between(samples[-2].published, samples[-1].published) / (stamps[-1] - stamps[-2])

    def _jumps(self, stamp: float, pose: Array) -> bool:
        """Whether the step to `pose` is one that no rover makes, or lands at zero out of the blue."""
        stamps, samples = self.timeline.stamps, self.timeline.samples
        elapsed, (x, y, yaw), step = stamp - stamps[-1], pose.tolist(), se2.difference(pose, samples[-1].published)
        distance, turn = math.hypot(step[0], step[1]), abs(step[2])
        rate = self._velocity()
        speed, spin = math.hypot(rate[0], rate[1]), abs(rate[2])
        at_zero = math.hypot(x, y) < 0.01 + 1.5 * speed * elapsed and abs(yaw) < 0.02 + 1.5 * spin * elapsed
        if at_zero and len(samples) > 1 and (distance > 0.05 + 3 * speed * elapsed or turn > 0.2 + 3 * spin * elapsed):
            return True
        return bool(distance > 0.25 + (3 + 2 * speed) * elapsed or turn > 0.5 + 4 * elapsed)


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
