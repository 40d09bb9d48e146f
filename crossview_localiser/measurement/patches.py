"""The two pictures that a dual encoder compares (Holden et al., section III-B).

Both are float32 with values from 0 to 1, and `UNSEEN` where there is no data.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import Camera, look_up
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.patch_geometry import UNSEEN, PatchGeometry
from crossview_localiser.kernels import kernel
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap, RockMap
from crossview_localiser.sensors.view import View

_ZERO, _FULL = 51, 204
LEVEL = 1 / _FULL


def ground_patch(view: View, picture: Array, geometry: PatchGeometry) -> Array:
    """The view's mask or image as a level 90° camera would see it: (channels, pixels, pixels)."""
    values = picture.astype(np.float32) / (1 if picture.dtype == bool else 255) - np.float32(UNSEEN)
    if view.visible is not None:
        values[~view.visible] = 0
    return pool(look_up(values, _level_pixels(view.camera, view.mount, geometry)) + np.float32(UNSEEN), geometry)


@lru_cache(maxsize=2)
def _level_pixels(camera: Camera, mount: Mount, geometry: PatchGeometry) -> Array:
    return camera.project(geometry.directions() @ mount.heading_from_optical)


def pool(oversampled: Array, geometry: PatchGeometry) -> Array:
    small = cv2.resize(oversampled, (geometry.pixels, geometry.pixels), interpolation=cv2.INTER_AREA)
    return np.atleast_3d(small).transpose(2, 0, 1)


@dataclass(frozen=True, eq=False)
class PatchSampler:
    """Cuts squares with the camera at the lower-left corner, looking along the diagonal."""

    raster: Array  # uint8 (channels, height, width): steps of `LEVEL` up from `UNSEEN`
    frame: MapFrame
    pixels: int

    @classmethod
    def of(cls, source: RockMap | AerialMap, geometry: PatchGeometry, camera_height: float) -> "PatchSampler":
        resolution = geometry.side * camera_height / geometry.pixels
        if isinstance(source, RockMap):
            # Most rocks fill a small part of a pixel, which the square root brings out.
            levels = np.rint(np.sqrt(np.arange(256) / 255) * _FULL).astype(np.uint8) + np.uint8(_ZERO)
            raster = cv2.LUT(source.frame.average(source.rock, resolution), levels)[None]
            raster[:, source.frame.average(source.unknown, resolution) > 127] = 0
        else:
            rgba = source.frame.average(source.rows, resolution).transpose(2, 0, 1)
            levels = np.rint(np.arange(256) / 255 * _FULL).astype(np.uint8) + np.uint8(_ZERO)
            raster = levels[rgba[:3]] * (rgba[3] > 127)
        return cls(np.ascontiguousarray(raster), source.frame.coarsened(resolution), geometry.pixels)

    def corners(self, viewpoints: Array) -> Array:
        """(n, 3, 2): the raster's `uv` of each patch's first pixel, and its steps a column and a row."""
        right_up = np.array([[0.5, self.pixels - 0.5], [1.5, self.pixels - 0.5], [0.5, self.pixels - 1.5]])
        patch_frames = se2.compose(viewpoints, np.array([0, 0, -np.pi / 4]))
        uv = self.frame.to_uv(se2.apply(patch_frames[:, None], right_up * self.frame.resolution))
        uv[:, 1:] -= uv[:, :1]
        return uv

    def __call__(self, viewpoints: Array) -> Array:
        """Patches (n, channels, pixels, pixels) for planar camera poses (n, 3)."""
        return _sample(self.raster, self.corners(viewpoints), self.pixels)


@kernel
def _sample(raster: Array, corners: Array, pixels: int) -> Array:
    channels, height, width = raster.shape
    patches = np.full((len(corners), channels, pixels, pixels), UNSEEN, np.float32)
    for n in range(len(corners)):
        for row in range(pixels):
            for column in range(pixels):
                u = corners[n, 0, 0] + column * corners[n, 1, 0] + row * corners[n, 2, 0]
                v = corners[n, 0, 1] + column * corners[n, 1, 1] + row * corners[n, 2, 1]
                if 0 <= u < width - 1 and 0 <= v < height - 1:
                    i, j = math.floor(u), math.floor(v)
                    a, b = u - i, v - j
                    for c in range(channels):
                        upper = raster[c, j, i] * (1 - a) + raster[c, j, i + 1] * a
                        lower = raster[c, j + 1, i] * (1 - a) + raster[c, j + 1, i + 1] * a
                        patches[n, c, row, column] = UNSEEN + LEVEL * (upper * (1 - b) + lower * b)
    return patches
