"""Between a map's pixels and metres: the one place for the y flip and the half pixel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.maps.stretch import Stretch

BAND = 1024
"""Large rasters are handled this many rows at a time, and never whole."""


@dataclass(frozen=True)
class MapFrame:
    """Square pixels with rows top-down. `origin` is the pose of the image's lower-left corner."""

    width: int
    height: int
    resolution: float
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    to_ground: Stretch | None = field(default=None, repr=False, compare=False)  # where its metres are not true ones

    @classmethod
    def covering(cls, corners: Array, resolution: float) -> "MapFrame":
        """The least frame without yaw that holds some points (n, 2)."""
        width, height = np.ceil(np.ptp(corners, axis=0) / resolution - 1e-6).astype(int).tolist()
        left, bottom = corners.min(axis=0).tolist()
        return cls(width, height, resolution, (left, bottom, 0.0))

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

    def beyond_the_edge(self, xy: Array) -> float:
        """How many metres a point or a pose lies off the map."""
        local = se2.between(self.pose, np.append(xy[:2], 0))[:2]
        return float(np.abs(local - local.clip(0, self.size)).max())

    def shifted(self, offset: Array) -> "MapFrame":
        """The same pixels, with `offset` added to their coordinates."""
        (x, y), stretch = (self.pose[:2] + offset).tolist(), self.to_ground
        stretch = stretch and Stretch(stretch.matrix, stretch.centre + offset)
        return replace(self, origin=(x, y, self.origin[2]), to_ground=stretch)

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
