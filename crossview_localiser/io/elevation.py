"""Elevation models from files."""

from pathlib import Path

import numpy as np
from rasterio.enums import Resampling
from rasterio.errors import RasterioError
from rasterio.warp import calculate_default_transform

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaps import fill_gaps
from crossview_localiser.geometry.map_frame import MapFrame
from crossview_localiser.geometry.maps import Elevation
from crossview_localiser.io import rasters


def read_elevation(path: Path, frame: MapFrame, map_path: Path | None = None) -> Elevation:
    """Heights in metres over a map and a margin around it, reprojected where both name a projection."""
    raster = rasters.open_raster(path, "elevation model")
    source, target = raster.crs, map_path and rasters.open_raster(map_path, "map").crs
    transform = raster.transform
    if not (source and target):
        source = target = rasters.LOCAL
    elif source != target:
        dataset = raster.dataset
        transform = calculate_default_transform(source, target, dataset.width, dataset.height, *dataset.bounds)[0]
    resolution = max(abs(transform.determinant) ** 0.5, frame.size.max() / 3000)
    margin = 0.1 * frame.size.max()
    width, height = np.ceil((frame.size + 2 * margin) / resolution).astype(int).tolist()
    x, y, yaw = se2.compose(frame.pose, np.array([-margin, -margin, 0])).tolist()
    grid = MapFrame(width, height, resolution, (x, y, yaw))
    try:
        with (
            rasters.gdal(),
            rasters.warped(
                raster, source, grid, target, dtype="float64", nodata=np.nan, resampling=Resampling.bilinear
            ) as view,
        ):
            heights = view.read(1) * raster.dataset.scales[0]
    except (RasterioError, OSError) as error:
        raise CrossviewError(f"cannot read the elevation model {path}: {error.__cause__ or error}") from error
    missing = ~(np.abs(heights) < 30_000)
    if missing.mean() > 0.8:
        raise CrossviewError(f"the elevation model {path} covers little or none of the map: are both in one frame?")
    return Elevation(fill_gaps(heights, missing), grid)
