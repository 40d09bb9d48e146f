"""A site whose projection stretches it, resampled so that a metre of the map is a metre of ground."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import RockMap, SiteMap, cells
from crossview_localiser.maps.stretch import Stretch

Window = Callable[[int, int, int, int], Array]  # top, bottom, left, right
_BLOCK = 8192  # pixels a side that are resampled at once


def at_true_scale(site: SiteMap) -> SiteMap:
    """The site in the coordinates that `site.frame.to_ground` leads to; itself, where it has no need of any."""
    if (stretch := site.frame.to_ground) is None:
        return site
    true = replace(site, frame=_stretched(site.frame, stretch))
    if aerial := site.aerial:

        def digest() -> str:
            return hashlib.sha256(aerial.digest().encode() + stretch.matrix.tobytes()).hexdigest()

        window, frame = _resampled(aerial.window, aerial.frame, stretch), _stretched(aerial.frame, stretch)
        true = replace(true, aerial=replace(aerial, window=window, frame=frame, digest=digest))
    if rocks := site.rocks:
        true = replace(true, rocks=_rocks(rocks, stretch))
    if later := site.later_rocks:
        frame = _stretched(later.frame, stretch)
        true = replace(true, later_rocks=later.converted(frame, lambda rocks: _rocks(rocks, stretch)))
    if elevation := site.elevation:
        frame, own = _stretched(elevation.frame, stretch), elevation.heights
        heights = _resampled(lambda top, bottom, left, right: own[top:bottom, left:right], elevation.frame, stretch)
        true = replace(
            true, elevation=replace(elevation, heights=heights(0, frame.height, 0, frame.width), frame=frame)
        )
    return true


def _stretched(frame: MapFrame, stretch: Stretch) -> MapFrame:
    """Along the same axes, and with the pixels of the axis that shrinks most, which then stay as they are."""
    turn = np.array([0.0, 0.0, frame.origin[2]])
    corners = stretch.points(se2.apply(frame.pose, np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * frame.size))
    resolution = frame.resolution * float(np.linalg.svd(stretch.matrix)[1].min())
    level = MapFrame.covering(se2.apply(-turn, corners - corners[0]), resolution)
    x, y = (corners[0] + se2.apply(turn, level.pose)).tolist()
    return replace(level, origin=(x, y, frame.origin[2]))


def _resampled(window: Window, frame: MapFrame, stretch: Stretch) -> Window:
    true, back, size = _stretched(frame, stretch), stretch.inverse, np.array([frame.width, frame.height])

    def block(top: int, bottom: int, left: int, right: int) -> Array:
        uv = frame.to_uv(
            back.points(true.to_xy(np.array([[left, top], [right, top], [left, bottom], [right, bottom]])))
        )
        low = (np.floor(uv.min(axis=0)).astype(int) - 1).clip(0, size - 1)
        high = (np.ceil(uv.max(axis=0)).astype(int) + 1).clip(low + 1, size)
        lookup = np.column_stack([(uv[1] - uv[0]) / (right - left), (uv[2] - uv[0]) / (bottom - top), uv[0] - low])
        source = window(int(low[1]), int(high[1]), int(low[0]), int(high[0]))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(source, lookup, (right - left, bottom - top), None, flags, cv2.BORDER_REPLICATE)

    def read(top: int, bottom: int, left: int, right: int) -> Array:
        rows, columns = (
            [(start, min(start + _BLOCK, end)) for start in range(first, end, _BLOCK)]
            for first, end in ((top, min(bottom, true.height)), (left, min(right, true.width)))
        )
        return np.concatenate([np.concatenate([block(*row, *span) for span in columns], axis=1) for row in rows])

    return read


def _rocks(rocks: RockMap, stretch: Stretch) -> RockMap:
    def layer(rows: Callable[[int, int], Array]) -> Window:
        return _resampled(lambda top, bottom, left, right: rows(top, bottom)[:, left:right], rocks.frame, stretch)

    frame, rock, unknown = _stretched(rocks.frame, stretch), layer(rocks.rock), layer(rocks.unknown)
    windows = ((top, bottom, 0, frame.width) for top, bottom in frame.bands())
    return RockMap.from_cells((cells(rock(*each) > 127, unknown(*each) < 128) for each in windows), frame)
