"""Pictures for people: what the camera saw, the map around a pose, and the one laid on the other."""

from collections.abc import Sequence

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import look_up
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap, RockMap, SiteMap
from crossview_localiser.sensors.view import View

_TINT, _OUTLINE, _HORIZON = (255, 150, 0), (0, 255, 255), (255, 0, 255)
_BEST, _RIVAL = (30, 120, 255), (255, 255, 255)
_REACH, _LAID = 12.0, 6.0  # camera heights: of the rocks that are outlined, and of the ground that is laid on the map


def overlay(view: View, estimate: Estimate, rocks: RockMap | None) -> Array:
    """The image with its mask tinted, the horizon that the mount implies and, given a pose, the map's rocks."""
    picture = np.full((*view.mask.shape, 3), 70, np.uint8) if view.image is None else view.image.copy()
    picture[view.mask] = 0.6 * picture[view.mask] + 0.4 * np.array(_TINT)
    for point in horizon(view).tolist():
        cv2.circle(picture, point, 2, _HORIZON, -1, cv2.LINE_AA)
    if estimate.pose is None or rocks is None:
        return picture
    camera, height, frame = se2.compose(estimate.pose.mean, view.viewpoint), view.mount.height, rocks.frame
    (u, v), reach = frame.to_uv(camera), _REACH * height / frame.resolution
    top, left = int(max(0, v - reach)), int(max(0, u - reach))
    window = rocks.rock(top, int(max(0, v + reach)))[:, left : int(max(0, u + reach))]
    contours = cv2.findContours(window, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0] if window.size else ()
    if not (outlines := [contour[:: 1 + len(contour) // 24, 0] + (left, top) for contour in contours]):
        return picture
    roll, pitch = estimate.tilt or (0.0, 0.0)
    xy = se2.between(camera, np.insert(frame.to_xy(np.concatenate(outlines)), 2, 0, axis=1))[:, :2]
    pixels = view.pixels(np.column_stack([xy, xy @ (pitch, roll) - height]))
    for uv in np.split(pixels, np.cumsum([len(outline) for outline in outlines])[:-1]):
        if (np.abs(uv) < 1e4).all() and 3 < np.ptp(uv[:, 0]) < view.camera.width / 2:
            cv2.polylines(picture, [np.rint(8 * uv).astype(np.int32)], True, _OUTLINE, 1, cv2.LINE_AA, 3)
    return picture


def horizon(view: View) -> Array:
    """Pixels (n, 2) along the horizon that the mount implies; none where it lies outside the image."""
    bearings = np.linspace(-np.pi, np.pi, 240)
    uv = view.pixels(np.column_stack([np.cos(bearings), np.sin(bearings), 0 * bearings]) @ view.level_from_heading)
    return np.rint(uv[((uv >= 0) & (uv < (view.camera.width, view.camera.height))).all(axis=1)]).astype(int)


def around(xy: Array, reach: float, pixels: int) -> MapFrame:
    """A square with y up."""
    return MapFrame(pixels, pixels, 2 * reach / pixels, (float(xy[0] - reach), float(xy[1] - reach), 0.0))


def cut_out(layer: AerialMap, frame: MapFrame) -> Array:
    """A layer of the map as RGBA, resampled to another frame."""
    factor = max(1, int(frame.resolution / layer.frame.resolution))
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (frame.width, frame.height)
    uv = (layer.frame.to_uv(frame.to_xy(corners)) + 0.5) / factor - 0.5
    left, top = low = np.floor(uv.min(axis=0)).astype(int)
    window = layer.shrunk(factor, top, left, int(np.ptp(uv, axis=0).max()) + 3)
    lookup = np.column_stack([(uv[1] - uv[0]) / frame.width, (uv[2] - uv[0]) / frame.height, uv[0] - low])
    return cv2.warpAffine(window, lookup, (frame.width, frame.height), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def rock_layer(rocks: RockMap) -> AerialMap:
    """Orange on rock, and clear elsewhere."""

    def window(top: int, bottom: int, left: int, right: int) -> Array:
        alpha = rocks.rock(top, bottom)[:, left:right]
        return np.dstack([np.full((*alpha.shape, 3), _TINT, np.uint8), alpha])

    return AerialMap(window, rocks.frame, str, True)


def backdrop(site: SiteMap, frame: MapFrame, with_rocks: bool = False) -> Array:
    """The photograph as RGB, or where there is none, the rocks."""
    picture = np.full((frame.height, frame.width, 3), 48, np.uint8)
    if site.aerial:
        picture = _over(picture, cut_out(site.aerial, frame), 1.0)
    if (rocks := site.rocks_at_hand) and (with_rocks or not site.aerial):
        picture = _over(picture, cut_out(rock_layer(rocks), frame), 0.55)
    return picture


def laid_on_map(view: View, pose: Array, pixels: int) -> tuple[Array, MapFrame]:
    """The image on level ground, as RGBA, for a pose of the base."""
    camera, height = se2.compose(pose, view.viewpoint), view.mount.height
    frame = around(camera, _LAID * height, pixels)
    xy = se2.apply(camera * (0, 0, -1), frame.to_xy(np.dstack(np.meshgrid(*[np.arange(pixels)] * 2))) - camera[:2])
    uv = view.pixels(np.dstack([xy, np.full(xy.shape[:2], -height)]))
    uv[np.hypot(xy[..., 0], xy[..., 1]) > _LAID * height] = np.nan
    image = cv2.cvtColor(view.mask * np.uint8(255), cv2.COLOR_GRAY2RGB) if view.image is None else view.image
    return look_up(cv2.cvtColor(cv2.blur(image, (3, 3)), cv2.COLOR_RGB2RGBA), uv), frame


def aerial_view(site: SiteMap, poses: Sequence[Array], frame: MapFrame) -> Array:
    """The map with an arrow at each pose; the first is the best."""
    picture, length = backdrop(site, frame), frame.size.max() / 16
    for rank, pose in reversed(list(enumerate(poses))):
        tail, head = np.rint(frame.to_uv(se2.apply(pose, np.array([[0, 0], [length, 0]])))).astype(int).tolist()
        for colour, width in (((0, 0, 0), 4), (_RIVAL if rank else _BEST, 2)):
            cv2.arrowedLine(picture, tail, head, colour, width, cv2.LINE_AA, tipLength=0.35)
    return picture


def answer(site: SiteMap, view: View, poses: Sequence[Array], side: int = 560) -> Array:
    """Side by side: every place on the map, the map at the best, and the image laid there."""
    panels = [aerial_view(site, poses, whole_map(site.frame, poses[:1], side))]
    for pose in poses[:1]:
        laid, frame = laid_on_map(view, pose, side)
        panels += [near := aerial_view(site, [pose], frame), _over(near, laid, 1.0)]
    return np.hstack([cv2.copyMakeBorder(each, 0, side - len(each), 0, 4, cv2.BORDER_CONSTANT) for each in panels])


def whole_map(frame: MapFrame, poses: Sequence[Array], pixels: int) -> MapFrame:
    """With y up and at most so many pixels a side. Of a map too large to read quickly, the part around the poses."""
    corners = se2.apply(frame.pose, np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * frame.size)
    if frame.width * frame.height > 10**8:
        return around(np.median(poses if len(poses) else corners, axis=0), 5000 * frame.resolution, pixels)
    return MapFrame.covering(corners, float(np.ptp(corners, axis=0).max()) / pixels)


def _over(picture: Array, rgba: Array, opacity: float) -> Array:
    alpha = rgba[..., 3].astype(np.float32) * (opacity / 255)
    return cv2.blendLinear(np.ascontiguousarray(rgba[..., :3]), picture, alpha, 1 - alpha)
