"""Rasters with pixels that hold no data."""

import scipy

from crossview_localiser.arrays import Array


def fill_gaps(raster: Array, missing: Array) -> Array:
    """Each missing pixel takes the value of the nearest one that is not."""
    if not missing.any() or missing.all():
        return raster
    return raster[tuple(scipy.ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True))]
