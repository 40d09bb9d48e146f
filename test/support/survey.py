"""A scenario's site as a drone survey gives it."""

import numpy as np
import rasterio
from affine import Affine

from crossview_localiser.io.maps import write_map
from crossview_localiser.maps.frame import MapFrame
from support import yard

CRS, CORNER, GROUND = "EPSG:32633", np.array([500_120.0, 4_100_340.0]), 212.0


def write_large_map(folder, side=3010):
    """The yard in the middle of a map that holds no other data, and so is quick to segment."""
    image, rgba = yard().aerial.image, np.zeros((side, side, 4), np.uint8)
    (rows, columns), resolution = image.shape[:2], yard().frame.resolution
    top, left = (side - rows) // 2, (side - columns) // 2
    rgba[top : top + rows, left : left + columns] = np.insert(image, 3, 255, axis=2)
    origin = -left * resolution, (top + rows - side) * resolution, 0.0
    write_map(folder / "large.yaml", rgba, MapFrame(side, side, resolution, origin))
    return folder / "large.yaml"


def write_project(folder, scenario):
    """With the names and the bands that OpenDroneMap's documentation gives."""
    image, elevation = scenario.aerial.image, scenario.elevation
    layers = {
        "odm_orthophoto/odm_orthophoto.tif": (
            np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]),
            scenario.frame,
        ),
        "odm_dem/dsm.tif": ((elevation.heights + GROUND).astype(np.float32)[..., None], elevation.frame),
    }
    for name, (values, frame) in layers.items():
        (folder / name).parent.mkdir()
        left, top = CORNER + frame.pose[:2] + (0, frame.size[1])
        place = {"crs": CRS, "transform": Affine(frame.resolution, 0, left, 0, -frame.resolution, top)}
        shape = dict(zip(("height", "width", "count"), values.shape, strict=True))
        with rasterio.open(folder / name, "w", driver="GTiff", dtype=values.dtype, **place, **shape) as out:
            out.write(values.transpose(2, 0, 1))
    (folder / "images").mkdir()
    return folder
