"""Odometry from a topic and from TF, in whatever frames it comes, as the planar motion of the base."""

import logging
from dataclasses import dataclass, field

import numpy as np
import scipy

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se3
from crossview_localiser.sensors.odometry import Odometry, OdometryStream
from crossview_localiser.sensors.timeline import Timeline
from crossview_localiser.sensors.transforms import TransformTree, to_matrix

_PATIENCE = 2.0  # seconds for TF to bring a frame, before its absence is reported


@dataclass(frozen=True, eq=False)
class Root:
    """The top of the rover's TF tree: the one frame that the map can be the parent of."""

    frame: str
    base: Array  # (4, 4) the base in it, without its height, roll and pitch
    is_fixed: bool  # to the ground, and not to the rover
    lean: Array = field(default_factory=lambda: np.eye(4))  # the base as TF has it, in the levelled one

    def in_map(self, pose: Array, lift: se3.Lift | None = None) -> Array:
        """With a lift, TF then gives the base that height, roll and pitch, whatever the odometry's are."""
        if lift is None:
            return np.asarray(se3.from_planar(pose) @ np.linalg.inv(self.base))
        return np.asarray(lift.rigid(pose) @ np.linalg.inv(self.base @ self.lean))


class _Level:
    """Makes z point up in a frame where it does not, such as north-east-down or a camera's first view."""

    def __init__(self) -> None:
        self.turn, self._axis = np.eye(4), (2, True)

    def planar(self, base: Array) -> Array:
        up = base[:3, 2]
        if (axis := (nearest := int(np.abs(up).argmax()), bool(up[nearest] > 0))) != self._axis:
            about = np.cross(up, (0, 0, 1))
            angle = (
                about / np.linalg.norm(about) * np.arccos(up[2]) if nearest < 2 else (0 if up[2] > 0 else np.pi, 0, 0)
            )
            turn = scipy.spatial.transform.Rotation.from_rotvec(angle).as_matrix()
            self.turn, self._axis = se3.transform(turn, np.zeros(3)), axis
        return se3.to_planar(self.turn @ base)

    def spatial(self, pose: Array) -> Array:
        return np.asarray(self.turn.T @ se3.from_planar(pose))

    def lean(self, base: Array) -> Array:
        return np.asarray(np.linalg.solve(self.spatial(se3.to_planar(self.turn @ base)), base))


@dataclass(eq=False)
class _Source:
    frame: str
    stream: OdometryStream = field(default_factory=OdometryStream)
    level: _Level = field(default_factory=_Level)
    bases: Timeline[Array] = field(default_factory=Timeline)  # in 3-D

    def lean_at(self, stamp: float) -> Array:
        nearest = self.bases.around(stamp, gap=0, reach=np.inf)
        return self.level.lean(nearest[0]) if nearest else np.eye(4)


class BaseMotion:
    def __init__(self, tree: TransformTree, world: str, odom: str, base: str) -> None:
        self._tree, self._world, self._base = tree, world, base
        self._topic, self._tf, self._root_level = _Source(odom), _Source(odom), _Level()
        self._unknown_since: float | None = None
        self._has_warned = False
        self.fault = ""  # why the topic's odometry is not used

    def add_transform(self, child: str, stamp: float, values: Array) -> None:
        """Of any child of the odom frame: those that are not the rover are passed over."""
        self._add(self._tf, child, stamp, values)

    def add_message(self, parent: str, child: str, stamp: float, values: Array, variances: Array) -> None:
        self._topic.frame = parent or self._topic.frame
        if self._add(self._topic, child or self._base, stamp, values, variances):
            self._unknown_since, self.fault = None, ""
            return
        self._unknown_since = stamp if self._unknown_since is None else self._unknown_since
        self.fault = (
            f"the odometry is that of the frame {child!r}, which TF does not link to {self._base!r}, so it is not "
            "used: publish that transform, or set base_frame_id"
        )
        if abs(stamp - self._unknown_since) > _PATIENCE and not self._has_warned:
            self._has_warned = True
            logging.getLogger(__name__).warning("%s", self.fault)

    def set_height(self, camera_height: float) -> None:
        self._topic.stream.height = self._tf.stream.height = camera_height

    def is_behind(self, stamp: float) -> bool:
        waits = any(source.stream.timeline.is_behind(stamp) for source in (self._topic, self._tf))
        return waits or self._tree.is_behind(self._tree.root(self._base), self._base, stamp)

    def at(self, stamp: float) -> Odometry | None:
        return self._topic.stream.at(stamp) or self._tf.stream.at(stamp)

    def root(self, stamp: float) -> Root:
        """As other nodes see it: TF's account first."""
        tree, top = self._tree, self._tree.root(self._base)
        is_fixed = tree.carries(top, self._base)  # by odometry whose frame has another name than we were told
        for source in (self._tf,) if is_fixed else (self._tf, self._topic):
            pose, frame = source.stream.published_at(stamp), tree.root(source.frame)
            frame = source.frame if frame == tree.root(self._world) else frame
            if pose is not None and frame not in (top, self._world):
                level = tree.lookup(frame, source.frame, stamp) @ source.level.spatial(pose)
                return Root(frame, level, True, source.lean_at(stamp))
        base = tree.lookup(top, self._base, stamp)
        assert base is not None
        return Root(top, self._root_level.spatial(self._root_level.planar(base)), is_fixed, self._root_level.lean(base))

    def _add(self, source: _Source, child: str, stamp: float, values: Array, variances: Array | None = None) -> bool:
        offset = self._tree.lookup(child, self._base, stamp)
        if offset is None and child == self._base.replace("link", "footprint"):  # straight below it, by convention
            offset = np.eye(4)
        if offset is not None:
            source.stream.add(stamp, source.level.planar(base := to_matrix(values) @ offset), variances)
            if source.bases.admit(stamp):
                source.bases.append(stamp, base)
        return offset is not None
