"""Rasters in the map's frame: the one place for the y flip and the half pixel."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2

ROCK, GROUND, UNKNOWN = 100, 0, -1
"""The cells of a rock map, as in `nav_msgs/OccupancyGrid`."""
BAND = 1024
"""Large rasters are handled this many rows at a time, and never whole."""


@dataclass(frozen=True)
class MapFrame:
    """Square pixels with rows top-down. `origin` is the pose of the image's lower-left corner."""

    width: int
    height: int
    resolution: float
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @property
    def size(self) -> Array:
        """Width and height in metres."""
        return np.array([self.width, self.height]) * self.resolution

    @property
    def pose(self) -> Array:
        return np.array(self.origin, dtype=float)

    def to_xy(self, uv: Array) -> Array:
        uv = np.asarray(uv, dtype=float)
        local = np.stack([uv[..., 0] + 0.5, self.height - 0.5 - uv[..., 1]], axis=-1)
        return se2.apply(self.pose, local * self.resolution)

    def to_uv(self, xy: Array) -> Array:
        shifted = np.asarray(xy, dtype=float)[..., :2] - self.origin[:2]
        local = se2.apply(np.array([0.0, 0.0, -self.origin[2]]), shifted) / self.resolution
        return np.stack([local[..., 0] - 0.5, self.height - 0.5 - local[..., 1]], axis=-1)

    def random_poses(self, count: int, rng: np.random.Generator) -> Array:
        local = rng.uniform((0, 0, -np.pi), (*self.size, np.pi), (count, 3))
        return se2.compose(self.pose, local)

    def bands(self) -> Iterator[tuple[int, int]]:
        """The first row of each band, and the row after its last."""
        return ((top, min(top + BAND, self.height)) for top in range(0, self.height, BAND))

    def coarsened(self, resolution: float) -> "MapFrame":
        """Pixels of `resolution` from the same upper-left corner, covering all of this frame."""
        width, height = np.ceil(self.size / resolution - 1e-9).astype(int).tolist()
        x, y = se2.apply(self.pose, np.array([0.0, self.size[1] - height * resolution])).tolist()
        return MapFrame(width, height, resolution, (x, y, self.origin[2]))

    def average(self, rows: Callable[[int, int], Array], resolution: float) -> Array:
        """A uint8 raster of this frame, given by its rows, resampled to `coarsened(resolution)`."""
        coarse, ratio = self.coarsened(resolution), resolution / self.resolution
        whole = max(1, int(ratio))
        step, pieces = max(1, int(BAND / max(ratio, 1))), []
        for first in range(0, coarse.height, step):
            count = min(step, coarse.height - first)
            top = min(max(0, int(first * ratio / whole) - 2) * whole, self.height - 1)
            band = rows(top, min(self.height, int((first + count) * ratio) + 3 * whole))
            band = cv2.copyMakeBorder(band, 0, -len(band) % whole, 0, -self.width % whole, cv2.BORDER_REPLICATE)
            band = cv2.resize(band, None, fx=1 / whole, fy=1 / whole, interpolation=cv2.INTER_AREA)
            rest = ratio / whole
            if rest > 1.01:  # a box of a fractional width, so that small rocks keep their weight
                box = np.array([(rest - 1) / 2, 1, (rest - 1) / 2]) / rest
                band = cv2.sepFilter2D(band, -1, box, box, borderType=cv2.BORDER_REPLICATE)
            shift = (rest - 1) / 2
            lookup = np.array([[rest, 0, shift], [0, rest, shift + (first * ratio - top) / whole]])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            pieces.append(cv2.warpAffine(band, lookup, (coarse.width, count), None, flags, cv2.BORDER_REPLICATE))
        return np.concatenate(pieces)


@dataclass(frozen=True, eq=False)
class AerialMap:
    """A photograph, read by rows as uint8 RGBA whose alpha is 0 where there is no data."""

    rows: Callable[[int, int], Array]
    frame: MapFrame
    digest: Callable[[], str]  # of its content
    has_gaps: bool

    @classmethod
    def from_image(cls, image: Array, frame: MapFrame) -> "AerialMap":
        rgba = np.ascontiguousarray(image if image.shape[2] == 4 else cv2.cvtColor(image, cv2.COLOR_RGB2RGBA))
        gaps = bool(rgba[..., 3].min() < 128)
        return cls(lambda top, bottom: rgba[top:bottom], frame, lambda: hashlib.sha256(rgba.data).hexdigest(), gaps)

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

    def coarse_cells(self, resolution: float) -> Array:
        """Cells of `frame.coarsened(resolution)`, in which a quarter of rock counts as rock."""
        rock, unknown = (self.frame.average(rows, resolution) for rows in (self.rock, self.unknown))
        return cells(rock > 63, unknown < 128)

    def _unpack(self, bits: Array) -> Array:
        return np.unpackbits(bits, axis=1, count=self.frame.width) * np.uint8(255)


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
        flat = map_coordinates(self.heights, uv.reshape(-1, 2).T[::-1], float, order=1, mode="nearest")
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
