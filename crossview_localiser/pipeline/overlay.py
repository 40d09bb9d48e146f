"""The camera's image with its mask tinted and the map's rocks drawn in, to see at a glance whether they agree."""

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.geometry import se2
from crossview_localiser.maps.layers import RockMap
from crossview_localiser.sensors.view import View

_TINT, _OUTLINE = np.array([255, 150, 0]), (0, 255, 255)
_REACH = 12.0  # camera heights


def overlay(view: View, estimate: Estimate, rocks: RockMap | None) -> Array:
    """The map's rocks appear only while there is a pose, as their outlines on the ground."""
    picture = np.full((*view.mask.shape, 3), 70, np.uint8) if view.image is None else view.image.copy()
    picture[view.mask] = 0.6 * picture[view.mask] + 0.4 * _TINT
    if estimate.pose is None or rocks is None:
        return picture
    camera, height, frame = se2.compose(estimate.pose.mean, view.viewpoint), view.mount.height, rocks.frame
    (u, v), reach = frame.to_uv(camera), _REACH * height / frame.resolution
    top, left = int(max(0, v - reach)), int(max(0, u - reach))
    window = rocks.rock(top, int(max(0, v + reach)))[:, left : int(max(0, u + reach))]
    roll, pitch = estimate.tilt or (0.0, 0.0)
    for contour in cv2.findContours(window, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0] if window.size else ():
        outline = frame.to_xy(contour[:: 1 + len(contour) // 24, 0] + (left, top))
        xy = se2.between(camera, np.column_stack([outline, np.zeros(len(outline))]))[:, :2]
        uv = view.pixels(np.column_stack([xy, xy @ (pitch, roll) - height]))
        if np.isfinite(uv).all() and 3 < np.ptp(uv[:, 0]) < view.camera.width / 2 and np.abs(uv).max() < 1e4:
            cv2.polylines(picture, [np.rint(8 * uv).astype(np.int32)], True, _OUTLINE, 1, cv2.LINE_AA, 3)
    return picture
