"""The map's larger rocks on a grid that a planner can use."""

from collections.abc import Iterator

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import GROUND, ROCK, UNKNOWN, RockMap

_CELL = 0.05  # metres: a costmap takes its cells from this grid, and inflating finer ones is slow
_SUBPIXEL = 4


def obstacle_cells(rocks: RockMap, least_size: float, most_cells: int) -> tuple[Array, MapFrame]:
    """Cells along the map's x and y, since Nav2 ignores the yaw of a grid's origin.

    Every cell that a rock at least `least_size` metres across touches is `ROCK`, however coarse the cells are.
    """
    source = rocks.frame
    corners = source.to_xy(np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (source.width, source.height) - 0.5)
    resolution = max(_CELL, source.resolution, float(np.sqrt(np.ptp(corners, axis=0).prod() / most_cells)))
    frame = MapFrame.covering(corners, resolution)

    origin, across, down = source.coarsened(resolution).to_uv(frame.to_xy(np.array([[0, 0], [1, 0], [0, 1]])))
    lookup, flags = np.column_stack([across - origin, down - origin, origin]), cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    known = cv2.warpAffine(~source.average(rocks.unknown, resolution), lookup, (frame.width, frame.height), flags=flags)
    grid = np.where(known > 127, np.int8(GROUND), np.int8(UNKNOWN))
    for outline in _outlines(rocks, least_size / source.resolution):
        points = np.rint(frame.to_uv(source.to_xy(outline)) * 2**_SUBPIXEL).astype(np.int32)
        cv2.fillPoly(grid, [points], (ROCK,), cv2.LINE_4, _SUBPIXEL)
    return grid, frame


def _outlines(rocks: RockMap, least_pixels: float) -> Iterator[Array]:
    """In `uv`. Bands overlap by the least size, so a rock that one of them cuts is large enough in another."""
    for top, bottom in rocks.frame.bands():
        band = rocks.rock(top, bottom + int(least_pixels) + 1)
        for contour in cv2.findContours(band, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            if 2 * cv2.minEnclosingCircle(contour)[1] + 1 >= least_pixels:
                yield contour[:, 0] + np.array([0, top])
