"""Raster files and where they lie: GeoTIFFs, images with world files, and Nav2-style YAML."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError
from rasterio.vrt import WarpedVRT

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import surveys, units
from crossview_localiser.io.text import read_text, read_yaml
from crossview_localiser.maps.frame import MapFrame

MAX_SIDE = 40_000
FINEST, COARSEST = 0.0002, 10.0  # metres a pixel
LOCAL = CRS.from_proj4("+proj=eqc +R=6371000")  # stands in on both sides where a file names no projection
# Formats whose files only name a server.
_SERVICES = {"WMS", "WMTS", "WCS", "OGCAPI", "DAAS", "EEDAI", "PLMOSAIC", "NGW", "STACIT", "STACTA", "GTI", "HTTP"}


@dataclass(frozen=True, eq=False)
class Raster:
    dataset: Any
    transform: Affine  # from pixel corners to map coordinates
    crs: CRS | None


def gdal() -> Any:
    """The options under which every raster is opened and read."""
    return rasterio.Env(
        GDAL_CACHEMAX=64 << 20,  # bands are read once each; GDAL's default is 5% of the machine
        # Otherwise a file that was cut short reads as zeros, or stray memory, with no error.
        GDAL_ERROR_ON_LIBJPEG_WARNING=True,
        GDAL_PNG_WHOLE_IMAGE_OPTIM=False,
        GDAL_ONE_BIG_READ=False,
        CPL_VSIL_CURL_ALLOWED_FILENAME="none",  # a mosaic of mosaics could still name a server
    )


def open_dataset(path: Path, what: str) -> Any:
    if path.is_dir():
        raise CrossviewError(f"the {what} {path} is a folder, not a picture")
    if not path.is_file():
        raise CrossviewError(f"the {what} {path} {'is not a plain file' if path.exists() else 'does not exist'}")
    try:
        with warnings.catch_warnings(), gdal() as environment:
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            drivers = [name for name in environment.drivers() if name not in _SERVICES]
            dataset = rasterio.DatasetReader(path.absolute(), driver=drivers)
            absent = [name for name in dataset.files if not Path(name).exists()]
    except (RasterioError, OSError) as error:
        raise CrossviewError(f"cannot read the {what} {path}: {error}") from error
    if absent or not dataset.count:
        held = f"refers to {absent[0]}, which is not a file on this machine" if absent else "holds no single picture"
        raise CrossviewError(f"the {what} {path} {held}")
    if max(dataset.shape) > MAX_SIDE:
        raise CrossviewError(
            f"the {what} {path} is {dataset.width}x{dataset.height} px; the limit is {MAX_SIDE} a side"
        )
    return dataset


def open_raster(path: Path, what: str) -> Raster:
    if what == "map" and path.is_dir():
        path = surveys.orthophoto(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        dataset = open_dataset(path, what)
        if dataset.transform.is_identity or dataset.transform.is_degenerate:
            problem = (
                "is placed by control points or RPCs alone: resample it to a grid with gdalwarp IN OUT.tif"
                if dataset.gcps[0] or dataset.rpcs
                else "does not say where it lies: give a GeoTIFF, put a world file beside it, "
                "or pass a YAML file with image, resolution and origin"
            )
            raise CrossviewError(f"the {what} {path} {problem}")
        crs = dataset.crs or _projection_beside(path)
        return Raster(dataset, dataset.transform, crs and _with_standard_parallel(crs, dataset.transform.f))
    content = read_yaml(path, what)
    try:
        image, resolution = str(content["image"]).replace("\\", "/"), float(content["resolution"])
        x, y, yaw = (*map(float, origin if isinstance(origin := content["origin"], list) else [origin]), 0.0)[:3]
    except KeyError as error:
        raise CrossviewError(f"the {what} {path} has no {error}") from error
    except (TypeError, ValueError) as error:
        raise CrossviewError(
            f"the {what} {path} needs a number as resolution and [x, y, yaw] as origin: {error}"
        ) from error
    if not (np.isfinite([resolution, x, y, yaw]).all() and resolution > 0 and len(origin) <= 3):
        raise CrossviewError(f"the {what} {path} has the resolution {resolution} and the origin {origin}")
    if abs(yaw) > 6.3:
        raise CrossviewError(f"the {what} {path} has a yaw of {yaw:g}, more than a whole turn: give it in radians")
    if stated := [
        f"{name}: {value}"
        for name, value in content.items()
        if "unit" in name.lower() and units.find(str(value), units.METRES) != 1
    ]:
        raise CrossviewError(f"the {what} {path} says '{stated[0]}': its resolution and origin must be in metres")
    dataset = open_dataset(path.parent / image, f"{what}'s image")
    return Raster(dataset, to_affine(MapFrame(dataset.width, dataset.height, resolution, (x, y, yaw))), None)


def _projection_beside(path: Path) -> CRS | None:
    """GIS programs put a .prj file beside a world file, and GDAL does not look for it."""
    file = next((file for file in (path.with_suffix(".prj"), path.with_suffix(".PRJ")) if file.is_file()), None)
    try:
        with gdal():
            return file and CRS.from_wkt(read_text(file, "projection").strip())
    except CRSError as error:
        raise CrossviewError(
            f"the projection {file} is not WKT: correct it, or remove it if the units are metres"
        ) from error


def _with_standard_parallel(crs: CRS, y: float) -> CRS:
    """Older HiRISE headers give the standard parallel as the latitude of origin, though y counts from the equator."""
    given = crs.to_dict()
    if given.get("proj") != "eqc" or "R" not in given or given.get("lat_ts"):
        return crs
    latitude, origin = math.degrees(y / given["R"]), given.get("lat_0", 0)
    return CRS.from_dict(given | {"lat_ts": origin, "lat_0": 0}) if abs(latitude - origin) < abs(latitude) else crs


def to_affine(frame: MapFrame) -> Affine:
    (x, y), yaw = frame.to_xy(np.array([-0.5, -0.5])), frame.origin[2]
    cos, sin = frame.resolution * math.cos(yaw), frame.resolution * math.sin(yaw)
    return Affine(cos, sin, x, sin, -cos, y)


def native_frame(raster: Raster) -> MapFrame | None:
    """The file's own pixels, unless they are oblong, sheared or mirrored."""
    t, (height, width) = raster.transform, raster.dataset.shape
    resolution = math.hypot(t.a, t.d)
    if max(abs(t.a + t.e), abs(t.b - t.d)) * max(width, height) > 0.05 * resolution:
        return None
    return MapFrame(width, height, resolution, (t.c + t.b * height, t.f + t.e * height, math.atan2(t.d, t.a)))


def square_frame(raster: Raster) -> MapFrame:
    """Square pixels, north up, that cover the file at its finer resolution."""
    t, (height, width) = raster.transform, raster.dataset.shape
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ np.array([[t.a, t.d], [t.b, t.e]])
    frame = MapFrame.covering(corners + np.array([t.c, t.f]), min(math.hypot(t.a, t.d), math.hypot(t.b, t.e)))
    if max(frame.width, frame.height) > MAX_SIDE:
        raise CrossviewError(
            f"with square pixels the map would be {frame.width}x{frame.height} px; the limit is {MAX_SIDE} a side"
        )
    return frame


def warped(raster: Raster, source: Any, frame: MapFrame, target: Any, **options: Any) -> Any:
    """A view of a raster, taken to be in the projection `source`, resampled to a frame in the projection `target`."""
    size = {"width": frame.width, "height": frame.height, "transform": to_affine(frame)}
    return WarpedVRT(raster.dataset, src_crs=source, src_transform=raster.transform, crs=target, **size, **options)
