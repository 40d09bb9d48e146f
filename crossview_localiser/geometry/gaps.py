"""Rasters with pixels that hold no data."""

from scipy.ndimage import distance_transform_edt

from crossview_localiser.arrays import Array


def fill_gaps(raster: Array, missing: Array) -> Array:
    """Each missing pixel takes the value of the nearest one that is not."""
    if not missing.any() or missing.all():
        return raster
    return raster[tuple(distance_transform_edt(missing, return_distances=False, return_indices=True))]
