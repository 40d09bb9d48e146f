"""The layers of a site's map: its photograph, its rocks and its heights."""

import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
import scipy

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.maps.frame import BAND, MapFrame

ROCK, GROUND, UNKNOWN = 100, 0, -1
"""The cells of a rock map, as in `nav_msgs/OccupancyGrid`."""


@dataclass(frozen=True, eq=False)
class AerialMap:
    """A photograph, read a window at a time as uint8 RGBA whose alpha is 0 where there is no data."""

    window: Callable[[int, int, int, int], Array]  # top, bottom, left, right
    frame: MapFrame
    digest: Callable[[], str]  # of its content
    has_gaps: bool
    is_intact: Callable[[], bool] = lambda: True  # nothing may be cached of a file that has changed since it was opened

    @classmethod
    def from_image(cls, image: Array, frame: MapFrame) -> "AerialMap":
        rgba = np.ascontiguousarray(image if image.shape[2] == 4 else cv2.cvtColor(image, cv2.COLOR_RGB2RGBA))
        gaps = bool(rgba[..., 3].min() < 128)

        def window(top: int, bottom: int, left: int, right: int) -> Array:
            return rgba[top:bottom, left:right]

        return cls(window, frame, cache(lambda: hashlib.sha256(rgba.data).hexdigest()), gaps)

    def rows(self, top: int, bottom: int) -> Array:
        return self.window(top, bottom, 0, self.frame.width)

    def shrunk(self, factor: int, top: int, left: int, side: int) -> Array:
        """A square in pixels `factor` times the map's, which is clear off the map."""
        out, frame = np.zeros((side, side, 4), np.uint8), self.frame
        first, last = max(left, 0), min(left + side, frame.width // factor)
        end, step = min(top + side, frame.height // factor), max(1, BAND // factor)
        for row in range(max(top, 0), end, step) if last > first else ():
            rows = min(step, end - row)
            band = self.window(row * factor, (row + rows) * factor, first * factor, last * factor)
            shrunk = cv2.resize(band, (last - first, rows), interpolation=cv2.INTER_AREA)
            out[row - top : row - top + rows, first - left : last - left] = shrunk
        return out

    @cached_property
    def is_photograph(self) -> bool:
        """False for an occupancy grid or a mask, which has at most three grey levels."""
        levels = np.zeros(256, bool)
        for top in range(0, self.frame.height, 32):
            levels[self.rows(top, top + 32)[::2, ::2, 1]] = True
            if levels.sum() > 3:
                return True
        return False

    def coarsened(self, resolution: float) -> tuple[Array, MapFrame]:
        return self.frame.average(self.rows, resolution), self.frame.coarsened(resolution)


@dataclass(frozen=True, eq=False)
class RockMap:
    """Which pixels are rock and which hold no data, packed eight to a byte."""

    rock_bits: Array
    unknown_bits: Array
    frame: MapFrame

    @classmethod
    def from_cells(cls, bands: Iterable[Array], frame: MapFrame) -> "RockMap":
        """From bands, top to bottom, of `ROCK`, `GROUND` and `UNKNOWN`."""
        packed = [(np.packbits(band > ROCK // 2, axis=1), np.packbits(band < GROUND, axis=1)) for band in bands]
        rock, unknown = zip(*packed, strict=True)
        return cls(np.concatenate(rock), np.concatenate(unknown), frame)

    @classmethod
    def from_mask(cls, rock: Array, frame: MapFrame) -> "RockMap":
        return cls.from_cells([cells(rock, np.ones(rock.shape, bool))], frame)

    def rock(self, top: int, bottom: int) -> Array:
        """Rows as uint8, 255 on rock."""
        return self._unpack(self.rock_bits[top:bottom])

    def unknown(self, top: int, bottom: int) -> Array:
        """Rows as uint8, 255 where there is no data."""
        return self._unpack(self.unknown_bits[top:bottom])

    def count(self) -> int:
        """Of separate rocks. One that lies across two bands counts in both."""
        return sum(cv2.connectedComponents(self.rock(top, bottom))[0] - 1 for top, bottom in self.frame.bands())

    def coarse_cells(self, resolution: float) -> Array:
        """Cells of `frame.coarsened(resolution)`, in which a quarter of rock counts as rock."""
        rock, unknown = (self.frame.average(rows, resolution) for rows in (self.rock, self.unknown))
        return cells(rock > 63, unknown < 128)

    def _unpack(self, bits: Array) -> Array:
        return np.unpackbits(bits, axis=1, count=self.frame.width) * np.uint8(255)


class LaterRocks:
    """The rocks of a large map, which take so long to find that localising begins without them.

    They are either made when they are first needed, or awaited until another thread supplies them.
    """

    def __init__(self, frame: MapFrame, make: Callable[[], RockMap] | None = None) -> None:
        self.frame, self._future = frame, Future[RockMap]()
        self._demand = make and cache(lambda: self.supply(make()))

    @property
    def at_hand(self) -> RockMap | None:
        return self._future.result() if self._future.done() else None

    @property
    def are_awaited(self) -> bool:
        return not (self._demand or self._future.done())

    def get(self) -> RockMap:
        if self._demand:
            self._demand()
        return self._future.result()

    def supply(self, rocks: RockMap) -> None:
        self._future.set_result(rocks)

    def converted(self, frame: MapFrame, convert: Callable[[RockMap], RockMap]) -> "LaterRocks":
        """The thread that brings these rocks also converts them."""
        other = LaterRocks(frame)
        other._demand = self._demand
        self._future.add_done_callback(lambda done: other.supply(convert(done.result())))
        return other


def cells(rock: Array, known: Array) -> Array:
    return np.where(known, rock.astype(bool) * np.int8(ROCK), np.int8(UNKNOWN))


@dataclass(frozen=True, eq=False)
class Elevation:
    """Heights in metres, with no gaps."""

    heights: Array
    frame: MapFrame

    def at(self, xy: Array) -> Array:
        """The height under points (..., 2); beyond the edge the ground is taken to go on level."""
        uv = self.frame.to_uv(xy)
        flat = scipy.ndimage.map_coordinates(self.heights, uv.reshape(-1, 2).T[::-1], float, order=1, mode="nearest")
        return np.asarray(flat).reshape(uv.shape[:-1])

    def slope(self, poses: Array, reach: float) -> Array:
        """The rise a metre (..., 2) ahead of and to the left of planar poses, over `reach` either way."""
        reach = max(reach, self.frame.resolution / 2)
        around = self.at(se2.apply(poses[..., None, :], reach * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])))
        return (around[..., :2] - around[..., 2:]) / (2 * reach)


@dataclass(frozen=True, eq=False)
class SiteMap:
    """All that is known of a site. Each measurement takes the layers that it needs."""

    frame: MapFrame
    rocks: RockMap | None = None
    aerial: AerialMap | None = None
    elevation: Elevation | None = None
    later_rocks: LaterRocks | None = None  # in place of `rocks`

    @property
    def rocks_at_hand(self) -> RockMap | None:
        return self.later_rocks.at_hand if self.later_rocks else self.rocks
