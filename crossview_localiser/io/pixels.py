"""A raster of any depth and with any bands, read a window at a time as uint8 RGBA."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError
from rasterio.windows import Window

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.rasters import gdal

_COLOURS = ColorInterp.red, ColorInterp.green, ColorInterp.blue
_STRIP = 64  # rows


class Pixels:
    """`original` is the file, where `source` is a resampled view of it.

    A pixel holds no data where its alpha is `clear` or less. Only 0 means the same in every file: programs write 1,
    255 or 65535 for opaque at any depth, and a fourth band of infrared is often tagged as alpha.
    """

    def __init__(self, source: Any, name: str, original: Any = None, clear: int = 0) -> None:
        self._source, self._name, self._original, self._clear = source, name, original or source, clear
        self._lock = threading.Lock()  # GDAL lets only one thread at a time read a file
        kinds = list(source.colorinterp)
        bands = [kinds.index(kind) + 1 for kind in _COLOURS if kind in kinds]
        if len(bands) < 3:
            bands = [band for band, kind in enumerate(kinds, 1) if kind != ColorInterp.alpha]
        self._bands = bands[:3] if len(bands) >= 3 else bands[:1]
        self.has_gaps = np.dtype(source.dtypes[0]).kind == "f" or ColorInterp.alpha in kinds or _has_mask(source)

    def window(self, top: int, bottom: int, left: int, right: int) -> Array:
        with self._reading():
            values, known = self._read(self._source, window=self._within(top, bottom, left, right))
            rgba = np.full((*values.shape[1:], 4), 255, np.uint8)
            rgba[..., :3] = self._levels(values)
        if self.has_gaps:
            rgba[..., 3] *= known
        return rgba

    def is_empty(self) -> bool:
        """Reads only as far as the first pixel that holds data."""
        height, width = self._source.shape
        strips = (self._within(top, top + _STRIP, 0, width) for top in range(0, height, _STRIP))
        with self._reading():
            return self.has_gaps and not any(self._read(self._source, window=strip)[1].any() for strip in strips)

    def _within(self, top: int, bottom: int, left: int, right: int) -> Window:
        return Window(left, top, min(right, self._source.width) - left, min(bottom, self._source.height) - top)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self._lock, gdal():
                yield
        except (RasterioError, OSError) as error:
            raise CrossviewError(f"cannot read {self._name}: {error.__cause__ or error}") from error

    def _read(self, dataset: Any, **part: Any) -> tuple[Array, Array]:
        """The values (bands, rows, columns), and which pixels hold data."""
        values = dataset.read(self._bands, **part)
        known = np.isfinite(values).all(axis=0) if values.dtype.kind == "f" else np.ones(values.shape[1:], bool)
        if ColorInterp.alpha in dataset.colorinterp:
            known &= dataset.read(dataset.colorinterp.index(ColorInterp.alpha) + 1, **part) > self._clear
        if _has_mask(dataset):
            known &= dataset.read_masks(self._bands, **part).any(axis=0)
        return values, known

    @cached_property
    def _levels(self) -> Callable[[Array], Array]:
        """What turns the values into uint8 (rows, columns, 1 or 3)."""
        dataset = self._original
        if dataset.colorinterp[0] == ColorInterp.palette:
            palette = np.array([colour[:3] for _, colour in sorted(dataset.colormap(1).items())], np.uint8)
            return lambda values: palette[values[0]]
        if dataset.dtypes[0] == "uint8":
            return lambda values: np.moveaxis(values, 0, -1)
        values, known = self._read(dataset, out_shape=(min(dataset.height, 512), min(dataset.width, 512)))
        sample = values[:, known].astype(float)
        darkest, middle, brightest = np.quantile(sample, [0.001, 0.5, 0.999]) if sample.size else (0.0, 0.5, 1.0)
        # Zero stays black, unless the values sit on an offset that would leave no contrast.
        black = 0.0 if 0 <= darkest < 0.8 * brightest else darkest - 0.3 * (brightest - darkest)
        gain = min(245 / (brightest - black + 1e-30), 165 / (middle - black + 1e-30))
        return lambda values: np.moveaxis(np.nan_to_num((values - black) * gain).clip(0, 255).astype(np.uint8), 0, -1)


def _has_mask(dataset: Any) -> bool:
    """A no-data value or a mask of its own. GDAL also makes one of an alpha band, but of only some files."""
    return not {MaskFlags.all_valid, MaskFlags.alpha} & set(dataset.mask_flag_enums[0])
