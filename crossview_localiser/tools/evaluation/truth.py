"""The truth as people have it: a trajectory, a table of positions, or a topic of a bag."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.bags import Bag, Record
from crossview_localiser.io.geography import Geography, required
from crossview_localiser.io.positions import Positions, positions_in
from crossview_localiser.io.tables import Table
from crossview_localiser.io.trajectories import trajectory_in
from crossview_localiser.sensors.timeline import seconds
from crossview_localiser.sensors.transforms import TransformTree, edges, pose_values
from crossview_localiser.settings import Settings

_KINDS = ("PoseStamped", "PoseWithCovarianceStamped", "Odometry", "NavSatFix")
_BAGS = (".bag", ".mcap", ".db3", ".zstd")
_NO_FIX = -1  # the status -2 is "unknown", which since Jazzy is that of any driver that sets none


def read_truth(path: Path, topic: str, settings: Settings, site: Path | None, bag: Path | None = None) -> Trajectory:
    """`path` is a file, a bag, `BAG:TOPIC`, or a topic of `bag`. Degrees are projected by the map `site`."""
    if not path.exists() and ":/" in str(path):
        name, _, rest = str(path).rpartition(":/")
        path, topic = Path(name), f"/{rest}"
    elif not path.exists() and bag and not path.suffix:
        path, topic = bag, str(path)
    name, geography = f"the truth {path} {topic}", Geography.of(site, settings.origin)
    if topic or path.is_dir() or path.suffix.lower() in _BAGS:
        with Bag(path) as opened:
            return _of_topic(opened, _chosen(opened, topic), settings.base_frame_id, geography)
    positions = positions_in(table := Table(path, "trajectory"))
    return trajectory_in(table) if positions is None else _placed(positions, geography, name)


def beside(truth: Trajectory, xy: Array, origin: tuple[float, ...]) -> Trajectory:
    """Under a datum, a truth may be in the published frame, as `xy` is, or in the map file's."""
    middle, poses = np.median(truth.positions[:, :2], axis=0), truth.poses.copy()
    if np.hypot(*(middle - origin - xy)) < np.hypot(*(middle - xy)):
        poses[:, :2, 3] -= origin
    return replace(truth, poses=poses)


def _chosen(bag: Bag, wanted: str) -> str:
    topics = bag.of_kind(*_KINDS)
    named = [topic for topic in topics if topic.strip("/") == wanted.strip("/")]
    # Wheel odometry is no truth unless it is asked for.
    named = named if wanted else [topic for topic in topics if bag.topics[topic].kind != "Odometry"]
    if len(named) != 1:
        problem = f"has no pose, odometry or NavSatFix topic {wanted}" if wanted else "needs --truth-topic"
        raise CrossviewError(f"the bag {bag.path} {problem}; it has {', '.join(topics) or 'none'}")
    return named[0]


def _of_topic(bag: Bag, topic: str, base: str, geography: Geography | None) -> Trajectory:
    records, name = [record for record in bag.read([topic]) if record.message], f"the truth on {topic}"
    if bag.topics[topic].kind == "NavSatFix":
        fixes = [(record, record.message) for record in records if record.message.status.status != _NO_FIX]
        table = np.array([(_stamp(record), fix.latitude, fix.longitude) for record, fix in fixes]).reshape(-1, 3)
        table = table[np.isfinite(table).all(axis=1) & table[:, 1:].any(axis=1)]
        truth = _placed(Positions(table[:, 0], table[:, 1:], True), geography, name)
        offset = _offset(bag, base, records[0].message.header.frame_id)
        return replace(truth, lever=offset[:3, 3])
    poses = [(_stamp(record), getattr(record.message.pose, "pose", record.message.pose)) for record in records]
    if not any(getattr(pose.orientation, axis) for _, pose in poses for axis in "xyzw"):  # as from a total station
        table = np.array([(stamp, pose.position.x, pose.position.y) for stamp, pose in poses]).reshape(-1, 3)
        table = table[np.isfinite(table).all(axis=1)]
        return _placed(Positions(table[:, 0], table[:, 1:], False), geography, name)
    rows = [
        [stamp, *values]
        for stamp, pose in poses
        if (values := pose_values(pose.position, pose.orientation)) is not None
    ]
    if not rows:
        raise CrossviewError(f"{name} holds no valid pose")
    table = np.array(rows)
    truth = Trajectory.from_parts(table[:, 0], table[:, 1:4], se3.from_quaternion(table[:, 4:]))
    offset = _offset(bag, base, getattr(records[0].message, "child_frame_id", ""))
    return replace(truth, poses=truth.poses @ np.linalg.inv(offset))


def _stamp(record: Record) -> float:
    return seconds(record.message.header.stamp) or record.received


def _offset(bag: Bag, base: str, frame: str) -> Array:
    """An antenna or a tracked body in the base's frame, as far as the static transforms tell."""
    tree, static = TransformTree(), [topic for topic in bag.of_kind("TFMessage") if topic.endswith("tf_static")]
    for record in bag.read(static):
        for parent, child, _, values in edges(record.message) if record.message else ():
            tree.add(parent, child, None, values)
    found = None if frame.lstrip("/") == tree.root(base) else tree.lookup(base, frame.lstrip("/"), 0.0)
    return np.eye(4) if found is None else found


def _placed(positions: Positions, geography: Geography | None, name: str) -> Trajectory:
    points = positions.points
    if not len(points):
        raise CrossviewError(f"{name} holds no fix")
    if positions.in_degrees is None and 0 < np.ptp(points, axis=0).max() < 0.02 and (np.abs(points) <= 360).all():
        raise CrossviewError(f"{name} seems to be in degrees: add a header such as time,latitude,longitude")
    xy = required(geography, name).to_xy(points) if positions.in_degrees else points
    return replace(Trajectory.from_parts(positions.stamps, np.insert(xy, 2, 0, axis=1), np.eye(3)), oriented=False)
