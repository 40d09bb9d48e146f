"""Aerial maps from files, read a window at a time."""

import hashlib
import os
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import rasters
from crossview_localiser.io.files import write_atomically
from crossview_localiser.io.images import encode
from crossview_localiser.io.projections import stretch_to_ground
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap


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
    gaps = np.dtype(source.dtypes[0]).kind == "f" or any(MaskFlags.all_valid not in f for f in source.mask_flag_enums)
    frame = replace(frame, to_ground=stretch)
    files, opened = dataset.files, _versions(dataset.files)

    def is_intact() -> bool:
        return _versions(files) == opened

    # A file that has been replaced no longer says what these pixels are, and nothing else may be taken for them.
    digest = cache(lambda: _digest(files) if is_intact() else uuid.uuid4().hex)
    return AerialMap(_row_reader(source, dataset, f"the map {path}", gaps), frame, digest, gaps, is_intact)


def picture_rows(path: Path, what: str) -> tuple[Callable[[int, int], Array], int, int]:
    """Any picture as a reader of RGBA rows, with its width and height."""
    dataset = rasters.open_dataset(path, what)
    return _row_reader(dataset, dataset, f"the {what} {path}", True), dataset.width, dataset.height


def map_files(path: Path, image: Array, frame: MapFrame) -> dict[Path, bytes | str]:
    """A YAML file, with the image beside it as a PNG."""
    picture, origin = path.with_suffix(".png"), [float(value) for value in frame.origin]
    content = {"image": picture.name, "resolution": float(frame.resolution), "origin": origin}
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True)
    return {picture: encode(image), path: text}


def write_map(path: Path, image: Array, frame: MapFrame) -> None:
    for file, content in map_files(path, image, frame).items():
        write_atomically(file, content)


def _row_reader(source: Any, original: Any, name: str, gaps: bool) -> Callable[..., Array]:
    colours = [i for i, kind in enumerate(source.colorinterp, 1) if kind != ColorInterp.alpha]
    named = [kind for kind in (ColorInterp.red, ColorInterp.green, ColorInterp.blue) if kind in source.colorinterp]
    bands = [source.colorinterp.index(kind) + 1 for kind in named] if len(named) == 3 else colours[:3]
    bands = bands if len(bands) == 3 else bands[:1]
    levels: list[Callable[[Array], Array]] = []

    def rows(top: int, bottom: int, left: int = 0, right: int = source.width) -> Array:
        window = Window(left, top, min(right, source.width) - left, min(bottom, source.height) - top)
        try:
            with rasters.gdal():
                levels[:] = levels or [_levels(original, bands)]
                values = source.read(bands, window=window)
                rgba = np.full((*values.shape[1:], 4), 255, np.uint8)
                rgba[..., :3] = levels[0](values)
                if gaps:
                    rgba[..., 3] *= (source.dataset_mask(window=window) > 127) & np.isfinite(values[0])
        except (RasterioError, OSError) as error:
            raise CrossviewError(f"cannot read {name}: {error.__cause__ or error}") from error
        return rgba

    return rows


def _levels(dataset: Any, bands: list[int]) -> Callable[[Array], Array]:
    """What turns a file's values (bands, rows, columns) into uint8 (rows, columns, 1 or 3)."""
    if dataset.colorinterp[0] == ColorInterp.palette:
        palette = np.array([colour[:3] for _, colour in sorted(dataset.colormap(1).items())], np.uint8)
        return lambda values: palette[values[0]]
    if dataset.dtypes[0] == "uint8":
        return lambda values: np.moveaxis(values, 0, -1)
    shape = (len(bands), min(dataset.height, 512), min(dataset.width, 512))
    sample = np.ma.masked_invalid(dataset.read(bands, out_shape=shape, masked=True)).compressed().astype(float)
    darkest, middle, brightest = np.quantile(sample, [0.001, 0.5, 0.999]) if len(sample) else (0.0, 0.5, 1.0)
    # Zero stays black, unless the values sit on an offset that would leave no contrast.
    black = 0.0 if 0 <= darkest < 0.8 * brightest else darkest - 0.3 * (brightest - darkest)
    gain = min(245 / (brightest - black + 1e-30), 165 / (middle - black + 1e-30))
    return lambda values: np.moveaxis(np.nan_to_num((values - black) * gain).clip(0, 255).astype(np.uint8), 0, -1)


def _versions(files: list[str]) -> list[tuple[int, int, int]]:
    return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in map(os.stat, filter(os.path.exists, files))]


def _digest(files: list[str]) -> str:
    digest = hashlib.sha256()
    for name in files:
        with open(name, "rb") as stream:
            while block := stream.read(1 << 22):
                digest.update(block)
    return digest.hexdigest()
