"""What is known of the rover's sensors, gathered from their messages and from the settings."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.sensors.base_motion import BaseMotion
from crossview_localiser.sensors.gnss import Gnss
from crossview_localiser.sensors.imu import Imu
from crossview_localiser.sensors.lens import Lens
from crossview_localiser.sensors.mounting import find_mount
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.timeline import seconds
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
        self._imu, self.gnss = Imu(self._tree, self._base), Gnss()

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
            pose, twist = message.pose.covariance, message.twist.covariance
            variances = np.array([(pose[0] + pose[7]) / 2, pose[35], twist[0], twist[35]])
            self.motion.add_message(parent, child, seconds(message.header.stamp), values, variances)

    def add_imu(self, message: Any) -> None:
        self._imu.add(message)

    def is_behind(self, stamp: float, frame: str) -> bool:
        """Whether a short wait would bring messages that an image of this stamp needs."""
        waits = self._imu.timeline.is_behind(stamp) or self.motion.is_behind(stamp)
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
        self.motion.set_height(mount.height)
        attitude, heading = self._imu.at(stamp)
        heading = heading if self.settings.imu.absolute_heading else None
        return View(
            stamp,
            rocks,
            camera,
            mount,
            attitude,
            image,
            lens.visible(camera),
            source,
            above,
            heading=None if heading is None else self.gnss.on_the_map(heading),
            gnss=self.gnss.take(stamp, self.odometry),
            has_level_imu=self._imu.never_tilts,
        )

    def links(self, frame: str, stamp: float) -> bool:
        """Whether TF leads from the base to another frame."""
        frame = frame.lstrip("/")
        return frame not in ("", self._base) and self._tree.lookup(self._base, frame, stamp) is not None

    def mount(self, frame: str, stamp: float, source: int = 0) -> Mount:
        return find_mount(self.settings, self._tree, frame, stamp, self.lenses[source].calibration(frame), source)
