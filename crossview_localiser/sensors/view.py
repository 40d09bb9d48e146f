"""What the rover saw at one instant."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.resizing import shrink

SAME, DIFFERENT = 0.85, 0.4
"""The likeness of two views from one place, at least; and from two places, at most."""
STEADY = 0.01  # radians: a mount that shakes by less is as good as fixed


@dataclass(frozen=True, eq=False)
class View:
    """The mask, the image and `visible` all have the camera's size.

    Measurements work in the *heading frame*: its origin is on the ground below the camera, x is
    where the camera faces and z is the rover's up.
    """

    stamp: float
    rocks: Array | Callable[[], Array]  # the mask, or what makes it: many frames need none
    camera: Camera
    mount: Mount
    attitude: tuple[float, float] | None = None  # the base's roll and pitch against gravity
    image: Array | None = None  # uint8 RGB
    visible: Array | None = None  # bool, false on the rover's own body
    source: int = 0  # which of the rover's cameras
    base_height: float = 0.0  # of the base frame above the ground
    is_glance: bool = False  # it is only to be given the predicted pose
    shake: tuple[float, float] = (0.002, 0.002)  # sigmas of the mount's unknown tip, and of its lift in heights
    heading: float | None = None  # the base's yaw from east, where a compass or a sun sensor gives it
    gnss: Gaussian | None = None  # where a fix that has just come puts the base in the map, at any yaw
    has_level_imu: bool = False  # there is an IMU, but it has never tilted

    @cached_property
    def mask(self) -> Array:
        """bool, true on rock."""
        return self.rocks() if callable(self.rocks) else self.rocks

    @cached_property
    def level_from_heading(self) -> Array:
        """The turn that makes z point against gravity; none where the attitude is unknown."""
        if self.attitude is None:
            return np.eye(3)
        facing = se3.rotation(0.0, 0.0, self.mount.yaw)
        return np.asarray(facing.T @ se3.rotation(*self.attitude, 0.0) @ facing)

    @cached_property
    def viewpoint(self) -> Array:
        """The camera's planar pose in the base frame, allowing for the mast's lean."""
        lean = np.eye(3) if self.attitude is None else se3.rotation(*self.attitude, 0.0)
        x, y, _ = lean @ np.array([self.mount.x, self.mount.y, self.mount.height])
        return np.array([x, y, self.mount.yaw])

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(np.ascontiguousarray(self.mask if self.image is None else self.image[::2]).data)

    def mirrored(self) -> "View":
        """As the same rover would see the site's mirror image."""

        def flipped(picture: Array | None) -> Any:
            return None if picture is None else np.ascontiguousarray(picture[:, ::-1])

        camera = replace(self.camera, cx=self.camera.width - 1 - self.camera.cx)
        mount = replace(self.mount, roll=-self.mount.roll, yaw=-self.mount.yaw, y=-self.mount.y)
        attitude = self.attitude and (-self.attitude[0], self.attitude[1])
        pictures = {"rocks": flipped(self.mask), "image": flipped(self.image), "visible": flipped(self.visible)}
        return replace(self, camera=camera, mount=mount, attitude=attitude, **pictures)

    def likeness(self, other: "View") -> float:
        """How alike two views are, up to 1: the correlation of their detail, blurred enough to forgive noise."""
        a, b = self._thumbnail, other._thumbnail
        norms = float(np.linalg.norm(a) * np.linalg.norm(b))
        if a.shape != b.shape or not norms:
            return 0.0 if a.any() or b.any() else 0.5
        return float(np.vdot(a, b)) / norms

    @cached_property
    def _thumbnail(self) -> Array:
        """Of the lower two thirds, which are ground: the sky and the horizon stay the same as a rover drives."""
        picture = self.mask.view(np.uint8) * 255 if self.image is None else np.ascontiguousarray(self.image[..., 1])
        small = shrink(picture, 160).astype(np.float32)
        return np.asarray(cv2.blur(small, (3, 3)) - cv2.blur(small, (15, 15)))[len(small) // 3 :]

    def pixels(self, directions: Array) -> Array:
        """Where directions (..., 3) of the heading frame fall in the image."""
        return self.camera.project(directions @ self.mount.heading_from_optical)
