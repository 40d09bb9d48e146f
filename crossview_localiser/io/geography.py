"""Between the published frame and latitude and longitude, on whichever body the map lies."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.crs import CRS
from rasterio.warp import transform as reproject_points

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import projections, rasters

_EARTH = 6_378_137.0


@dataclass(frozen=True, eq=False)
class Geography:
    projected: CRS
    geographic: CRS  # WGS 84 on Earth, as NavSatFix prescribes; elsewhere the map's own sphere or ellipsoid
    origin: Array  # of the published frame, in the map's coordinates

    @classmethod
    def of(cls, path: Path | None, origin: tuple[float, ...]) -> "Geography | None":
        """`None` where there is no map file, or it names no projection."""
        crs = rasters.open_raster(path, "map").crs if path else None
        if not (crs and crs.is_projected and (body := projections.body(crs))):
            return None
        is_earth = abs(projections.radius(crs) / _EARTH - 1) < 0.01
        return cls(crs, CRS.from_epsg(4326) if is_earth else CRS.from_dict(proj="longlat", **body), np.array(origin))

    def to_degrees(self, xy: Array) -> Array:
        """(n, 2) of latitude and longitude."""
        return self._converted(self.projected, self.geographic, xy + self.origin)[:, ::-1]

    def to_xy(self, degrees: Array) -> Array:
        if (np.abs(degrees) > (90, 360)).any():
            raise CrossviewError(
                "a latitude is beyond 90° or a longitude beyond 360°: are they swapped, or no degrees?"
            )
        return np.asarray(self._converted(self.geographic, self.projected, degrees[:, ::-1]) - self.origin)

    def east_north(self, xy: Array) -> tuple[Array, Array]:
        """A point's latitude and longitude, and the metres east and north (2, 2) in a unit of x and of y there."""
        degrees = self.to_degrees(xy + np.array([[0, 0], [1, 0], [0, 1]]))
        north, east = np.radians((degrees[1:] - degrees[0] + 180) % 360 - 180).T * projections.radius(self.projected)
        return degrees[0], np.array([east * np.cos(np.radians(degrees[0, 0])), north])

    @staticmethod
    def _converted(source: CRS, target: CRS, points: Array) -> Array:
        try:
            return np.column_stack(reproject_points(source, target, *points.T))
        except Exception as error:  # PROJ's errors have no public class
            raise CrossviewError(f"the map's projection fails at {points[0]}: {error}") from error


def required(geography: Geography | None, what: str) -> Geography:
    if geography is None:
        raise CrossviewError(f"{what} is in latitude and longitude, so it needs a map with a coordinate system")
    return geography
