"""What is known of the rover's sensors, gathered from their messages and from the settings."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.motion.odometry import Odometry
from crossview_localiser.sensors.base_motion import BaseMotion
from crossview_localiser.sensors.lens import Lens
from crossview_localiser.sensors.mounting import find_mount
from crossview_localiser.sensors.timeline import Timeline, seconds
from crossview_localiser.sensors.transforms import TransformTree, edges, pose_values
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings


class Rig:
    def __init__(self, settings: Settings, image_topics: Sequence[str] = ("",)) -> None:
        self.settings, self._base = settings.with_cameras(len(image_topics)), settings.base_frame_id
        self._tree = TransformTree()
        self.lenses = [
            Lens(self.settings.cameras[n], settings.camera_name(n), topic, self._tree)
            for n, topic in enumerate(image_topics)
        ]
        self.motion = BaseMotion(self._tree, settings.global_frame_id, settings.odom_frame_id, self._base)
        self._imu: Timeline[tuple[str, Array]] = Timeline()

    def add_transforms(self, message: Any, static: bool) -> None:
        for parent, child, stamp, values in edges(message):
            if parent == self.settings.global_frame_id:
                continue
            if parent == self.settings.odom_frame_id and not static:
                self.motion.add_transform(child, stamp, values)
            else:
                self._tree.add(parent, child, None if static else stamp, values)

    def add_odometry(self, message: Any) -> None:
        values = pose_values(message.pose.pose.position, message.pose.pose.orientation)
        if values is not None:
            parent, child = message.header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/")
            self.motion.add_message(parent, child, seconds(message.header.stamp), values)

    def add_imu(self, message: Any) -> None:
        turn, stamp = message.orientation, seconds(message.header.stamp)
        x, y, z, w = turn.x, turn.y, turn.z, turn.w
        up = np.array([2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z])
        if message.orientation_covariance[0] >= 0 and up @ up > 0.25 and self._imu.admit(stamp):
            self._imu.append(stamp, (message.header.frame_id.lstrip("/") or self._base, up))

    def is_behind(self, stamp: float, frame: str) -> bool:
        """Whether a short wait would bring messages that an image of this stamp needs."""
        waits = self._imu.is_behind(stamp) or self.motion.is_behind(stamp)
        return waits or self._tree.is_behind(self._base, frame, stamp)

    def odometry(self, stamp: float) -> Odometry | None:
        return self.motion.at(stamp)

    def view(
        self, stamp: float, frame: str, rocks: Array | Callable[[], Array], image: Array | None = None, source: int = 0
    ) -> View:
        """Raises while the calibration or the mount is missing or implausible."""
        lens, picture = self.lenses[source], image if image is not None else rocks() if callable(rocks) else rocks
        camera, mount = lens.camera(picture.shape[1], len(picture), frame), self.mount(frame, stamp, source)
        footprint = None if self.settings.two_d_mode else self._tree.footprint(self._base)
        base = self._tree.lookup(footprint, self._base, stamp) if footprint else None
        above = 0.0 if base is None else float(base[2, 3])
        return View(stamp, rocks, camera, mount, self._attitude(stamp), image, lens.visible(camera), source, above)

    def links(self, frame: str, stamp: float) -> bool:
        """Whether TF leads from the base to another frame."""
        frame = frame.lstrip("/")
        return frame not in ("", self._base) and self._tree.lookup(self._base, frame, stamp) is not None

    def mount(self, frame: str, stamp: float, source: int = 0) -> Mount:
        return find_mount(self.settings, self._tree, frame, stamp, self.lenses[source].calibration(frame), source)

    def _attitude(self, stamp: float) -> tuple[float, float] | None:
        found = self._imu.around(stamp, gap=0.6, reach=0.15)
        rigid = found and self._tree.lookup(self._base, found[0][0], stamp)
        if found is None or rigid is None:
            return None
        (_, start), (_, end), share = found
        x, y, z = rigid[:3, :3] @ (start + min(max(share, 0.0), 1.0) * (end - start))
        if z < 0 and rigid[2, 2] < -0.7:  # forward-right-down axes go with a north-east-down world
            x, y, z = -x, -y, -z
        if not z > 1.2 * np.hypot(x, y):  # no rover drives at 40°: the IMU is in another convention
            return None
        return float(np.arctan2(y, z)), float(np.arctan2(-x, np.hypot(y, z)))
