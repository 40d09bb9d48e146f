"""One camera's calibration, from a file or from its CameraInfo, and which of its pixels show the site."""

import logging
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.calibration import Calibration
from crossview_localiser.geometry.camera import Camera, pixel_rays
from crossview_localiser.geometry.resizing import require_same_shape, resize
from crossview_localiser.io.calibration import read_calibration
from crossview_localiser.io.images import read_mask
from crossview_localiser.sensors.mounting import is_offset
from crossview_localiser.sensors.transforms import TransformTree
from crossview_localiser.settings import CameraSettings

_SECOND_OF_A_PAIR = r"right|stereo|infra2|fisheye2|cam1"


class Lens:
    def __init__(self, settings: CameraSettings, name: str, image_topic: str, tree: TransformTree) -> None:
        """`name` is the group of its settings."""
        self._settings, self._name, self._tree = settings, name, tree
        self._rectified = "_rect" in image_topic if settings.rectified is None else settings.rectified
        self._is_paired = bool(re.search(_SECOND_OF_A_PAIR, f"{image_topic} {Path(settings.calibration).name}".lower()))
        self._has_warned = False
        self._from_file = (
            read_calibration(Path(settings.calibration), self._rectified) if settings.calibration else None
        )
        self._from_info: dict[str, Calibration] = {}  # by the frame that each names
        self._no_camera = "no CameraInfo has arrived"
        self._body = read_mask(Path(settings.ignore_mask)) if settings.ignore_mask else None
        self.visible = lru_cache(maxsize=2)(self._visible)

    @property
    def is_calibrated(self) -> bool:
        return bool(self._from_file or self._from_info)

    def add_info(self, message: Any) -> None:
        try:
            self._from_info[message.header.frame_id.lstrip("/")] = Calibration.from_info(message, self._rectified)
        except CrossviewError as error:  # drivers send zeros until they have loaded their calibration
            self._no_camera = f"CameraInfo says that {error}"

    def camera(self, width: int, height: int, frame: str = "") -> Camera:
        if self._settings.model == "equirectangular":
            return Camera.panorama(width, height)
        if (calibration := self.calibration(frame)) is None:
            raise CrossviewError(f"{self._no_camera}: {self._advice}")
        camera, zoom = calibration.camera, self._settings.focal_scale
        require_same_shape("the calibration", camera.width, camera.height, width, height)
        return replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom).resized(width, height)

    def calibration(self, frame: str) -> Calibration | None:
        """That of the camera whose images name `frame`. A header that names none contradicts no other."""
        frame = frame.lstrip("/")
        if self._settings.model == "equirectangular":
            return None
        if found := self._from_file or self._from_info.get(frame):
            return self._without_false_baseline(found, frame) if found.offset.any() else found
        for named, found in self._from_info.items():
            if not (named and frame) or is_offset(self._tree, named, frame, np.inf, found.offset):
                return found
        if self._from_info:
            raise CrossviewError(
                f"the CameraInfo is of the frame {next(iter(self._from_info))!r} and the image of {frame!r}: name this "
                f"camera's own CameraInfo topic, or {self._advice}"
            )
        return None

    def _without_false_baseline(self, found: Calibration, frame: str) -> Calibration:
        """Gazebo puts a baseline in a single camera's P. A real one shows in the camera's name, in R or in TF too."""
        ends = (pair for other in self._tree.frames for pair in ((frame, other), (other, frame)))
        is_rectified_pair = not np.allclose(found.offset[1:], 0, atol=1e-6)
        if self._is_paired or is_rectified_pair or any(is_offset(self._tree, *e, np.inf, found.offset) for e in ends):
            return found
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger(__name__).warning(
                "the %s's P has a baseline of %.3f m, which is not used, as nothing else shows a stereo pair: "
                "if it is a pair's second camera, give it its own frame in TF",
                self._name,
                found.offset[0],
            )
        return replace(found, offset=np.zeros(3))

    @property
    def _advice(self) -> str:
        return f"give a calibration file with {'--camera or ' * (self._name == 'camera')}{self._name}.calibration"

    def _visible(self, camera: Camera) -> Array | None:
        visible = None
        if self._body is not None:
            height, width = self._body.shape
            require_same_shape(f"{self._name}.ignore_mask", width, height, camera.width, camera.height)
            visible = ~resize(self._body, camera.width, camera.height)
        if self._settings.crop_deg < 360:
            rays = pixel_rays(camera)
            central = np.abs(np.arctan2(rays[..., 0], rays[..., 2])) <= np.radians(self._settings.crop_deg) / 2
            visible = central if visible is None else visible & central
        return visible
