"""What a raster's coordinate system says of its units and of the body that it lies on."""

import math
import re
from pathlib import Path

import numpy as np
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.warp import transform as reproject_points

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.rasters import COARSEST, FINEST, Raster, gdal
from crossview_localiser.maps.stretch import Stretch

_NEGLIGIBLE = 0.002  # of a stretch; UTM stays within half of it
_MAX_STRETCH = 4.0  # Web Mercator's at a latitude of 75°


def body(crs: CRS | None) -> dict[str, float]:
    """The size and shape of the planet or moon, as PROJ parameters. Empty for a local grid."""
    found = crs and re.search(r'(?:SPHEROID|ELLIPSOID)\["[^"]*",([\d.]+),([\d.]+)', crs.to_wkt())
    if not found:
        return {}
    size, inverse_flattening = map(float, found.groups())
    return {"a": size, "rf": inverse_flattening} if inverse_flattening else {"R": size}


def radius(crs: CRS | None) -> float:
    """Zero for a local grid."""
    return next(iter(body(crs).values()), 0.0)


def differ_only_in_radius(first: CRS, second: CRS) -> bool:
    """Of two projections of a sphere."""
    a, b = first.to_dict(), second.to_dict()
    return "R" in a and "R" in b and a | {"R": 0} == b | {"R": 0}


def horizontal_unit(crs: CRS | None) -> tuple[str, float]:
    """Its name and its size in metres. Degrees count as metres here."""
    try:
        return crs.units_factor if crs and not crs.is_geographic else ("metre", 1.0)
    except CRSError:
        return "metre", 1.0


def vertical_unit(crs: CRS | None) -> float | None:
    """In metres, where the coordinate system has a vertical part."""
    found = crs and re.search(r'VERTCRS\[.*?LENGTHUNIT\["[^"]*",([\d.]+)', crs.to_wkt(version="WKT2_2019"))
    return float(found[1]) if found else None


def stretch_to_ground(raster: Raster, path: Path) -> Stretch | None:
    """`None` where the map's metres are true. Refuses other units, and pixels that no camera could match."""
    t, (height, width), crs = raster.transform, raster.dataset.shape, raster.crs
    x, y = t.c + (t.a * width + t.b * height) / 2, t.f + (t.d * width + t.e * height) / 2
    pixel, shape, (unit, metres) = math.sqrt(abs(t.determinant)), body(crs), horizontal_unit(crs)
    longitude, latitude = x, y

    def refuse(problem: str) -> CrossviewError:
        on = " ".join(f"+{name}={value}" for name, value in shape.items()) or "+R=RADIUS"
        source = "-s_srs IN.prj " if crs and not raster.dataset.crs else ""
        target = f"'+proj=tmerc +lon_0={longitude:.6f} +lat_0={latitude:.6f} {on}'"
        return CrossviewError(f"the map {path} {problem}: project it with gdalwarp {source}-t_srs {target} IN OUT.tif")

    if (crs and crs.is_geographic) or (not crs and pixel < FINEST and abs(x) <= 360 and abs(y) <= 90):
        raise refuse("is in degrees, not metres")
    if not shape and metres != 1:
        raise CrossviewError(f"the map {path} has the unit {unit!r}: export it in metres")
    if not FINEST <= pixel * metres <= COARSEST:
        raise CrossviewError(
            f"the map {path} has a resolution of {pixel * metres:.4g} m a pixel, too "
            f"{'coarse' if pixel * metres > 1 else 'fine'} to localise in; the limits are {FINEST} and {COARSEST:g} m"
        )
    if not (shape and crs and crs.is_projected):
        return None
    if max(abs(t.c), abs(t.f)) < 10_000 and "UTM" in crs.to_wkt():  # a zone's eastings start at 166 km
        raise CrossviewError(
            f"the map {path} lies at the origin of UTM, as a survey of photographs with no GPS does, so it has no true "
            "scale: stitch it with geotags or control points, or name it in a YAML file with its measured resolution"
        )
    try:
        with gdal():
            (longitude,), (latitude,) = reproject_points(crs, CRS.from_dict(proj="longlat", **shape), [x], [y])
            local = CRS.from_dict(proj="stere", lon_0=longitude, lat_0=latitude, **shape)
            steps = np.array(reproject_points(crs, local, [x - 5, x, x + 5, x], [y, y - 5, y, y + 5]))
        _, scales, axes = np.linalg.svd(jacobian := (steps[:, 2:] - steps[:, :2]) / 10)
    except Exception as error:  # PROJ's errors have no public class
        raise CrossviewError(f"the map {path} lies at {x:g}, {y:g}, where its projection fails: {error}") from error
    if metres != 1:
        raise refuse(f"has the unit {unit!r}, not metres")
    if max(scales.max(), 1 / scales.min()) > _MAX_STRETCH:
        raise refuse("has units of {:.3f} by {:.3f} m on the ground".format(*np.linalg.norm(jacobian, axis=0)))
    return Stretch(axes.T * scales @ axes, np.array([x, y])) if np.abs(scales - 1).max() > _NEGLIGIBLE else None
