"""What is known of the rover's sensors, gathered from their messages and from the settings."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.calibration import Calibration
from crossview_localiser.geometry.camera import Camera, pixel_rays
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.resizing import require_same_shape, resize
from crossview_localiser.io.calibration import read_calibration
from crossview_localiser.io.images import read_mask
from crossview_localiser.motion.odometry import Odometry
from crossview_localiser.sensors.base_motion import BaseMotion
from crossview_localiser.sensors.mounting import find_mount, is_offset
from crossview_localiser.sensors.timeline import Timeline, seconds
from crossview_localiser.sensors.transforms import TransformTree, edges, pose_values
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings


class Rig:
    def __init__(self, settings: Settings, image_topic: str = "") -> None:
        self._settings, self._base = settings, settings.base_frame_id
        camera = settings.camera
        self._rectified = "_rect" in image_topic if camera.rectified is None else camera.rectified
        self._from_file = read_calibration(Path(camera.calibration), self._rectified) if camera.calibration else None
        self._from_info: dict[str, Calibration] = {}  # by the frame that each names
        self._no_camera = "no CameraInfo has arrived"
        self._body = read_mask(Path(camera.ignore_mask)) if camera.ignore_mask else None
        self._visible = lru_cache(maxsize=2)(self._visible_pixels)
        self._tree = TransformTree()
        self.motion = BaseMotion(self._tree, settings.global_frame_id, settings.odom_frame_id, self._base)
        self._imu: Timeline[tuple[str, Array]] = Timeline()

    @property
    def is_calibrated(self) -> bool:
        return bool(self._from_file or self._from_info)

    def add_camera_info(self, message: Any) -> None:
        try:
            self._from_info[message.header.frame_id.lstrip("/")] = Calibration.from_info(message, self._rectified)
        except CrossviewError as error:  # drivers send zeros until they have loaded their calibration
            self._no_camera = f"CameraInfo says that {error}"

    def add_transforms(self, message: Any, static: bool) -> None:
        for parent, child, stamp, values in edges(message):
            if parent == self._settings.global_frame_id:
                continue
            if parent == self._settings.odom_frame_id and not static:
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

    def view(self, stamp: float, frame: str, mask: Array, image: Array | None = None) -> View:
        """Raises while the calibration or the mount is missing or implausible."""
        camera = self.camera(mask.shape[1], mask.shape[0], frame)
        return View(stamp, mask, camera, self.mount(frame, stamp), self._attitude(stamp), image, self._visible(camera))

    def camera(self, width: int, height: int, frame: str = "") -> Camera:
        if self._settings.camera.model == "equirectangular":
            return Camera.panorama(width, height)
        if (calibration := self._calibration(frame)) is None:
            raise CrossviewError(f"{self._no_camera}: give a calibration file with --camera or camera.calibration")
        camera = calibration.camera
        require_same_shape("the calibration", camera.width, camera.height, width, height)
        zoom = self._settings.camera.focal_scale
        return replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom).resized(width, height)

    def links(self, frame: str, stamp: float) -> bool:
        """Whether TF leads from the base to another frame."""
        frame = frame.lstrip("/")
        return frame not in ("", self._base) and self._tree.lookup(self._base, frame, stamp) is not None

    def mount(self, frame: str, stamp: float) -> Mount:
        is_panorama = self._settings.camera.model == "equirectangular"
        return find_mount(self._settings, self._tree, frame, stamp, None if is_panorama else self._calibration(frame))

    def _calibration(self, frame: str) -> Calibration | None:
        """That of the camera whose images name `frame`. A header that names none contradicts no other."""
        frame = frame.lstrip("/")
        if found := self._from_file or self._from_info.get(frame):
            return found
        for named, found in self._from_info.items():
            if not (named and frame) or is_offset(self._tree, named, frame, np.inf, found.offset):
                return found
        if self._from_info:
            raise CrossviewError(
                f"the CameraInfo is of the frame {next(iter(self._from_info))!r} and the image of {frame!r}: name this "
                "camera's own CameraInfo topic, or give a calibration file with --camera or camera.calibration"
            )
        return None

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

    def _visible_pixels(self, camera: Camera) -> Array | None:
        visible = None
        if self._body is not None:
            height, width = self._body.shape
            require_same_shape("camera.ignore_mask", width, height, camera.width, camera.height)
            visible = ~resize(self._body, camera.width, camera.height)
        if self._settings.camera.crop_deg < 360:
            rays = pixel_rays(camera)
            central = np.abs(np.arctan2(rays[..., 0], rays[..., 2])) <= np.radians(self._settings.camera.crop_deg) / 2
            visible = central if visible is None else visible & central
        return visible
