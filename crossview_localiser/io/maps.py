"""Aerial maps from files, read a window at a time."""

import hashlib
import os
import uuid
from dataclasses import replace
from functools import cache
from pathlib import Path

import yaml
from rasterio.enums import ColorInterp, Resampling

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import rasters
from crossview_localiser.io.files import write_atomically
from crossview_localiser.io.images import encode
from crossview_localiser.io.pixels import Pixels
from crossview_localiser.io.projections import stretch_to_ground
from crossview_localiser.io.unpacked import Unpacked
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap

_KEPT_BY_GDAL = 16_000_000  # pixels


def read_map(path: Path) -> AerialMap:
    raster = rasters.open_raster(path, "map")
    stretch = stretch_to_ground(raster, path)
    dataset, frame = raster.dataset, rasters.native_frame(raster)
    source = dataset
    if frame is None:
        frame = rasters.square_frame(raster)
        alpha = ColorInterp.alpha not in dataset.colorinterp and dataset.nodata is None
        smooth = Resampling.nearest if dataset.colorinterp[0] == ColorInterp.palette else Resampling.bilinear
        source = rasters.warped(raster, rasters.LOCAL, frame, rasters.LOCAL, add_alpha=alpha, resampling=smooth)
    pixels = Pixels(source, f"the map {path}", dataset)
    if pixels.is_empty():
        raise CrossviewError(f"every pixel of the map {path} is transparent or marked as no data")
    frame = replace(frame, to_ground=stretch)
    files, opened = dataset.files, _versions(dataset.files)

    def is_intact() -> bool:
        return _versions(files) == opened

    # A file that has been replaced no longer says what these pixels are, and nothing else may be taken for them.
    digest = cache(lambda: _digest(files) if is_intact() else uuid.uuid4().hex)
    is_slow = dataset.driver in ("PNG", "JPEG") and frame.width * frame.height > _KEPT_BY_GDAL
    window = Unpacked(pixels.window, frame.width, frame.height).window if is_slow else pixels.window
    return AerialMap(window, frame, digest, pixels.has_gaps, is_intact)


def map_files(path: Path, image: Array, frame: MapFrame) -> dict[Path, bytes | str]:
    """A YAML file, with the image beside it as a PNG."""
    picture, origin = path.with_suffix(".png"), [float(value) for value in frame.origin]
    content = {"image": picture.name, "resolution": float(frame.resolution), "origin": origin}
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True)
    return {picture: encode(image), path: text}


def write_map(path: Path, image: Array, frame: MapFrame) -> None:
    for file, content in map_files(path, image, frame).items():
        write_atomically(file, content)


def _versions(files: list[str]) -> list[tuple[int, int, int]]:
    return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in map(os.stat, filter(os.path.exists, files))]


def _digest(files: list[str]) -> str:
    digest = hashlib.sha256()
    for name in files:
        with open(name, "rb") as stream:
            while block := stream.read(1 << 22):
                digest.update(block)
    return digest.hexdigest()
