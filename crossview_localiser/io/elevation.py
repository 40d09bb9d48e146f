"""Elevation models from files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.warp import transform as reproject_points

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaps import fill_gaps
from crossview_localiser.io import projections, rasters, units
from crossview_localiser.io.files import write_atomically
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import Elevation

_RELIEF = 30_000  # metres: no ground lies further from its body's mean surface


def read_elevation(path: Path, frame: MapFrame, map_path: Path | None = None) -> Elevation:
    """Heights in metres over a map and a margin around it, reprojected where both name a projection."""
    raster, name = rasters.open_raster(path, "elevation model"), f"the elevation model {path}"
    source, target = raster.crs, rasters.open_raster(map_path, "map").crs if map_path else None
    own_radius, map_radius = projections.radius(source), projections.radius(target)
    metres = _height_unit(raster, name)
    if not (own_radius and map_radius):  # a local grid's coordinates are taken to be the other's
        raster = replace(
            raster, transform=Affine(*np.array(raster.transform[:6]) * projections.horizontal_unit(source)[1])
        )
        source = target = rasters.LOCAL
    elif abs(own_radius / map_radius - 1) > 0.02:
        own, other = round(own_radius / 1000), round(map_radius / 1000)
        raise CrossviewError(f"{name} is of a body {own} km in radius, and the map of another, of {other} km")
    try:
        with rasters.gdal():
            grid = _grid(frame, _pixel_size(raster, source, target, frame))
            options = {"dtype": "float64", "nodata": np.nan, "resampling": Resampling.bilinear}
            with rasters.warped(raster, source, grid, target, **options) as view:
                heights = (view.read(1) * raster.dataset.scales[0] + raster.dataset.offsets[0]) * metres
    except Exception as error:  # PROJ's errors have no public class
        raise CrossviewError(f"cannot read {name}: {error.__cause__ or error}") from error
    if np.isnan(heights).mean() > 0.8:
        raise CrossviewError(f"{name} covers little or none of the map: are both in one frame?")
    heights = _above_surface(heights, own_radius or map_radius)
    missing = ~(np.abs(heights) < _RELIEF)
    if missing.mean() > 0.8:
        raise CrossviewError(f"{name} holds values near {np.nanmedian(heights):.6g} over the map, which are no heights")
    return Elevation(fill_gaps(heights, missing), grid)


def _height_unit(raster: rasters.Raster, name: str) -> float:
    stated, (across, metres) = raster.dataset.units[0], projections.horizontal_unit(raster.crs)
    if stated and stated.lower() not in ("unknown", "unspecified"):
        return units.size(stated, units.METRES, name)
    if (vertical := projections.vertical_unit(raster.crs)) is None and metres != 1:
        raise CrossviewError(
            f"{name} has coordinates in {across!r} and no unit for its heights: state it with gdal_edit.py -units"
        )
    return vertical or 1.0


def _pixel_size(raster: rasters.Raster, source: CRS, target: CRS, frame: MapFrame) -> float:
    """In the map's units, at the map's middle."""
    middle = se2.apply(frame.pose, frame.size / 2) + np.array([[0, 0], [1, 0], [0, 1]])
    own = np.array(reproject_points(target, source, *middle.T))
    return float(abs(raster.transform.determinant / np.linalg.det(own[:, 1:] - own[:, :1])) ** 0.5)


def _grid(frame: MapFrame, pixel: float) -> MapFrame:
    resolution, margin = max(pixel, frame.size.max() / 3000), 0.1 * frame.size.max()
    width, height = np.ceil((frame.size + 2 * margin) / resolution).astype(int).tolist()
    x, y, yaw = se2.compose(frame.pose, np.array([-margin, -margin, 0])).tolist()
    return MapFrame(width, height, resolution, (x, y, yaw))


def _above_surface(heights: Array, radius: float) -> Array:
    """Planetary models often give the distance from the body's centre."""
    return (
        heights - radius
        if (np.abs(heights - radius) < _RELIEF).mean() > (np.abs(heights) < _RELIEF).mean()
        else heights
    )


def write_elevation(path: Path, elevation: Elevation) -> None:
    """A GeoTIFF in the map's own metres."""
    frame = elevation.frame
    corner, across, down = frame.to_xy(np.array([[0, 0], [1, 0], [0, 1]]) - 0.5)
    transform = Affine(*np.column_stack([across - corner, down - corner, corner]).ravel())
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", frame.width, frame.height, 1, dtype="float32", transform=transform) as out:
            out.write(elevation.heights.astype(np.float32), 1)
        write_atomically(path, bytes(memory.read()))
