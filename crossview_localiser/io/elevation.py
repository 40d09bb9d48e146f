"""Elevation models from files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
import scipy
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.transform import rowcol, xy
from rasterio.warp import reproject
from rasterio.warp import transform as reproject_points
from rasterio.windows import Window

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaps import fill_gaps
from crossview_localiser.io import projections, rasters
from crossview_localiser.io.files import write_atomically
from crossview_localiser.io.heights import to_heights
from crossview_localiser.io.maps import read_map
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import Elevation

_SIDE = 3000  # cells across a map, at most


def read_elevation(path: Path, frame: MapFrame, map_path: Path | None = None) -> Elevation:
    """Heights in metres over a map and a margin around it, reprojected where both name a projection."""
    raster, name = rasters.open_raster(path, "elevation model"), f"the elevation model {path}"
    source, target = raster.crs, rasters.open_raster(map_path, "map").crs if map_path else None
    own_radius, map_radius = projections.radius(source), projections.radius(target)
    if own_radius and map_radius and abs(own_radius / map_radius - 1) > 0.02:
        own, other = round(own_radius / 1000), round(map_radius / 1000)
        raise CrossviewError(f"{name} is of a body {own} km in radius, and the map of another, of {other} km")
    if not (own_radius and map_radius):  # a local grid's coordinates are taken to be the other's
        raster = replace(
            raster, transform=Affine(*np.array(raster.transform[:6]) * projections.horizontal_unit(source)[1])
        )
        source = target = rasters.LOCAL
    elif projections.differ_only_in_radius(source, target) and _covers_the_middle(raster, frame):
        source = target  # HiRISE's models and their partner images share x and y, and one header has the wrong radius
    try:
        with rasters.gdal():
            grid = _grid(frame, _pixel_size(raster, source, target, frame))
            values, place = _read_under(raster, source, target, grid)
    except Exception as error:  # PROJ's errors have no public class
        raise CrossviewError(f"cannot read {name}: {error.__cause__ or error}") from error
    values = to_heights(values, raster, own_radius or map_radius, grid.resolution, name)
    heights = np.full((grid.height, grid.width), np.nan)
    onto = {"dst_transform": rasters.to_affine(grid), "dst_crs": target, "dst_nodata": np.nan}
    reproject(
        values, heights, src_transform=place, src_crs=source, src_nodata=np.nan, resampling=Resampling.bilinear, **onto
    )
    missing = np.isnan(heights)
    if missing.mean() > 0.8 and not (map_path and _covers_the_photograph(~missing, grid, map_path)):
        raise CrossviewError(f"{name} covers little or none of the map: are both in one frame?")
    rises = np.hypot(np.diff(heights[1::8], axis=1), (heights[1::8] - heights[:-1:8])[:, 1:])
    if (rises > grid.resolution).sum() > 3 * (rises <= grid.resolution).sum():
        raise CrossviewError(f"{name} is steeper than 45° nearly everywhere: are its values heights, in metres?")
    return Elevation(fill_gaps(heights, missing), grid)


def _covers_the_middle(raster: rasters.Raster, frame: MapFrame) -> bool:
    row, column = rowcol(raster.transform, *se2.apply(frame.pose, frame.size / 2))
    return bool(0 <= row < raster.dataset.height and 0 <= column < raster.dataset.width)


def _read_under(raster: rasters.Raster, source: CRS, target: CRS, grid: MapFrame) -> tuple[Array, Affine]:
    """The file's values around a grid, NaN where it has none, and their place. Holes show only before resampling."""
    corners = se2.apply(grid.pose, np.indices((3, 3)).reshape(2, -1).T / 2 * grid.size)
    rows, columns = (
        np.clip([min(found) - 2, max(found) + 3], 0, side).astype(int).tolist()
        for found, side in zip(
            rowcol(raster.transform, *reproject_points(target, source, *corners.T)), raster.dataset.shape, strict=True
        )
    )
    window = Window.from_slices(rows, columns)
    if not (window.width and window.height):
        return np.full((2, 2), np.nan), raster.transform
    height, width = (min(side, 3 * _SIDE // 2) for side in (window.height, window.width))
    values = raster.dataset.read(1, window=window, out_shape=(height, width), masked=True)
    t, (x, y) = raster.transform, xy(raster.transform, window.row_off, window.col_off, offset="ul")
    across, down = window.width / width, window.height / height
    return values.astype(float).filled(np.nan), Affine(t.a * across, t.b * down, x, t.d * across, t.e * down, y)


def _covers_the_photograph(covered: Array, grid: MapFrame, map_path: Path) -> bool:
    """A survey of a corridor fills little of its rectangle."""
    photograph, frame = read_map(map_path).coarsened(grid.size.max() / 200)
    known = np.argwhere((photograph[..., 3] > 127) & photograph[..., :3].any(axis=2))[:, ::-1]
    share = scipy.ndimage.map_coordinates(covered, grid.to_uv(frame.to_xy(known)).T[::-1], order=0)
    return bool(5 * share.sum() > share.size)


def _pixel_size(raster: rasters.Raster, source: CRS, target: CRS, frame: MapFrame) -> float:
    """In the map's units, at the map's middle."""
    middle = se2.apply(frame.pose, frame.size / 2) + np.array([[0, 0], [1, 0], [0, 1]])
    own = np.array(reproject_points(target, source, *middle.T))
    return float(abs(raster.transform.determinant / np.linalg.det(own[:, 1:] - own[:, :1])) ** 0.5)


def _grid(frame: MapFrame, pixel: float) -> MapFrame:
    resolution, margin = max(pixel, frame.size.max() / _SIDE), 0.1 * frame.size.max()
    width, height = np.ceil((frame.size + 2 * margin) / resolution).astype(int).tolist()
    x, y, yaw = se2.compose(frame.pose, np.array([-margin, -margin, 0])).tolist()
    return MapFrame(width, height, resolution, (x, y, yaw))


def write_elevation(path: Path, elevation: Elevation) -> None:
    """A GeoTIFF in the map's own metres."""
    frame = elevation.frame
    corner, across, down = frame.to_xy(np.array([[0, 0], [1, 0], [0, 1]]) - 0.5)
    transform = Affine(*np.column_stack([across - corner, down - corner, corner]).ravel())
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", frame.width, frame.height, 1, dtype="float32", transform=transform) as out:
            out.write(elevation.heights.astype(np.float32), 1)
        write_atomically(path, bytes(memory.read()))
