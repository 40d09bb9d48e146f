"""A camera image laid on the ground, without what is not ground."""

from dataclasses import dataclass

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import look_up
from crossview_localiser.maps.layers import Elevation
from crossview_localiser.sensors.view import View

_BEARINGS, _RINGS = 720, 96
_UNDER_THE_ROVER = 0.9  # camera heights: a panorama shows the vehicle there


@dataclass(frozen=True, eq=False)
class Overhead:
    """A square around the camera, with its heading to the right (along the columns) and its left up."""

    image: Array  # float32 RGB
    weight: Array  # from 0 where there is no ground to be seen, to 1


def lay_flat(view: View, radius: int, pixel: float, ground: tuple[Elevation, Array] | None = None) -> Overhead:
    """`radius` is in pixels of `pixel` metres. `ground` is an elevation model and the camera's pose on it."""
    assert view.image is not None
    height = view.mount.height
    # Sampled in rings first, which follow the camera's own resolution and make lines of sight columns.
    bearings = np.linspace(-np.pi, np.pi, _BEARINGS, endpoint=False)
    ranges = np.geomspace(0.3 * height, radius * pixel * 1.02, _RINGS * 2)
    xy = ranges[:, None, None] * np.stack([np.cos(bearings), np.sin(bearings)], axis=-1)
    rays, hidden = np.dstack([xy, np.full(xy.shape[:2], -height)]), np.zeros(xy.shape[:2], bool)
    if ground:
        rays, hidden = _over_relief(view, xy, *ground)
    usable = ~view.mask if view.visible is None else ~view.mask & view.visible
    rings = look_up(np.dstack([view.image, usable * np.uint8(255)]), view.pixels(rays)).astype(np.float32)
    seen = (rings[..., 3] > 250) & ~hidden
    if view.camera.model == "equirectangular":
        seen &= ranges[:, None] > _UNDER_THE_ROVER * height
    seen &= ~_upright(view, rings[..., :3], seen, bearings)

    fine = 3
    steps = (np.arange((2 * radius + 1) * fine) - (fine - 1) / 2) / fine - radius
    x, y = np.meshgrid(steps * pixel, -steps * pixel)
    ring = np.log(np.maximum(np.hypot(x, y), 1e-6) / ranges[0]) / np.log(ranges[1] / ranges[0])
    column = np.minimum((np.arctan2(y, x) + np.pi) * (_BEARINGS / (2 * np.pi)), _BEARINGS - 1)
    weighted = np.dstack([rings[..., :3], np.ones_like(rings[..., 0])]) * seen[..., None]
    square = cv2.resize(
        look_up(weighted, np.dstack([column, ring])), None, fx=1 / fine, fy=1 / fine, interpolation=cv2.INTER_AREA
    )
    return Overhead(square[..., :3] / np.maximum(square[..., 3:], 1e-3), square[..., 3] * (square[..., 3] > 0.5))


def _over_relief(view: View, xy: Array, elevation: Elevation, pose: Array) -> tuple[Array, Array]:
    """Rays in the heading frame to points on the real ground, and which of them a nearer rise hides."""
    level = view.level_from_heading
    if view.attitude is None:
        ahead, left = elevation.slope(pose, view.mount.height / 2)
        level = cv2.Rodrigues(np.array([np.arctan(left), -np.arctan(ahead), 0.0]))[0]
    z = elevation.at(se2.apply(pose, xy)) - elevation.at(pose[:2]) - view.mount.height
    rise = z / np.hypot(xy[..., 0], xy[..., 1])
    return np.dstack([xy, z]) @ level, rise < np.maximum.accumulate(rise, axis=0) - 0.002


def _upright(view: View, rings: Array, seen: Array, bearings: Array) -> Array:
    """Trees, walls and bushes, which laying flat would smear into rays.

    Whatever stands up reaches the horizon. So along each bearing, from the far end inwards, leave out what
    still has the colour found just above the horizon, unless that is the ground's own colour.
    """
    assert view.image is not None
    above = np.stack([np.cos(bearings), np.sin(bearings), np.full(len(bearings), 0.02)], axis=-1)
    skyline = look_up(cv2.blur(view.image, (5, 5)), view.pixels(above[None])).astype(np.float32)
    soil = np.median(rings[::4, ::4][seen[::4, ::4]], axis=0) if seen[::4, ::4].any() else np.zeros(3)
    smooth = cv2.blur(rings, (5, 3))
    like_skyline = np.abs(smooth - skyline).sum(axis=2) < 0.6 * np.abs(smooth - soil).sum(axis=2)
    like_skyline &= np.abs(skyline - soil).sum(axis=2) > 45
    return np.asarray(np.logical_and.accumulate(like_skyline[::-1], axis=0)[::-1])


def turned(picture: Array, yaw: float) -> Array:
    """An overhead picture as it lies on the map when the camera's heading is `yaw`."""
    middle = (len(picture) - 1) / 2
    return cv2.warpAffine(picture, cv2.getRotationMatrix2D((middle, middle), np.degrees(yaw), 1.0), picture.shape[:2])
