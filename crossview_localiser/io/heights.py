"""What the values of an elevation model mean: their unit, their zero, and which of them are no heights."""

import logging

import numpy as np
from rasterio.enums import ColorInterp

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import projections, units
from crossview_localiser.io.rasters import Raster

_RELIEF, _DEEPEST = 30_000, 9_900  # metres: no ground lies further above, or below, its body's mean surface
_CLIFF = 10.0  # metres, at least, between a number that fills holes and any height


def to_heights(values: Array, raster: Raster, radius: float, pixel: float, name: str) -> Array:
    """Metres above the surface of a body of `radius`, and NaN in holes. `pixel` is the width of a cell."""
    dataset = raster.dataset
    is_coloured = {ColorInterp.red, ColorInterp.palette} & set(dataset.colorinterp)
    if is_coloured or (dataset.dtypes[0] == "uint8" and dataset.scales[0] == 1):
        raise CrossviewError(
            f"{name} is a picture, of colours or of 256 grey levels, and holds no heights: export the raw data and not "
            "a rendered image, or state the metres in a level with gdal_edit.py -scale"
        )
    metres = (values * dataset.scales[0] + dataset.offsets[0]) * _height_unit(raster, name)
    return _without_holes(_above_surface(metres, radius), pixel, name)


def _height_unit(raster: Raster, name: str) -> float:
    stated, (across, metres) = raster.dataset.units[0], projections.horizontal_unit(raster.crs)
    if stated and stated.lower() not in ("unknown", "unspecified"):
        return units.size(stated, units.METRES, name)
    if (vertical := projections.vertical_unit(raster.crs)) is None and metres != 1:
        raise CrossviewError(
            f"{name} has coordinates in {across!r} and no unit for its heights: state it with gdal_edit.py -units"
        )
    return vertical or 1.0


def _above_surface(values: Array, radius: float) -> Array:
    """Planetary models often give the distance from the body's centre."""
    return values - radius if (np.abs(values - radius) < _RELIEF).sum() > 0.01 * np.isfinite(values).sum() else values


def _without_holes(values: Array, pixel: float, name: str) -> Array:
    """Files that declare no value for their holes fill them with one that is no height, or is far from every other."""
    is_height = (values > -_DEEPEST) & (values < _RELIEF)
    if is_height.sum() < 0.01 * np.isfinite(values).sum():
        raise CrossviewError(f"{name} holds values near {np.nanmedian(values):.6g} over the map, which are no heights")
    heights = values[is_height]
    for extreme in (np.max, np.min) if heights.size else ():
        fill = extreme(heights)
        rest = heights[heights != fill]
        is_level_ground = rest.size < heights.size / 2 and not (rest.size and np.ptp(rest))
        if not is_level_ground and abs(extreme(rest) - fill) > max(_CLIFF, 3 * pixel):
            logging.getLogger(__name__).warning("%s has holes that are filled with %g, which is left out", name, fill)
            heights, is_height = rest, is_height & (values != fill)
    return np.where(is_height, values, np.nan)
