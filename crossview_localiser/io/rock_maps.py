"""Rock maps as pictures that a user can correct, and as a cache."""

import hashlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.array_cache import load_array, store_array
from crossview_localiser.io.pixels import Pixels
from crossview_localiser.io.rasters import gdal, open_dataset
from crossview_localiser.maps.layers import AerialMap, RockMap, cells

NO_DATA_GREY = 64
_PIXELS_A_ROCK = 30  # at least, on average; dense gravel has 200
_CACHE_VERSION = 2


def read_rock_map(path: Path, aerial: AerialMap) -> RockMap:
    """White is rock. Black and transparent are ground, and `NO_DATA_GREY` is where the map has no data."""
    picture, frame = open_dataset(path, "rock map"), aerial.frame
    pixels, (height, width) = Pixels(picture, f"the rock map {path}", clear=127), picture.shape
    if (width, height) != (frame.width, frame.height):
        raise CrossviewError(
            f"the rock map {path} is {width}x{height} px and the map is {frame.width}x{frame.height}: "
            "start from the picture that 'crossview map rocks' writes"
        )
    white, ones = 0, 0

    def bands(threshold: int) -> Iterator[Array]:
        nonlocal white, ones
        for top, bottom in frame.bands():
            band = pixels.window(top, bottom, 0, width)
            level = np.maximum(np.maximum(band[..., 0], band[..., 1]), band[..., 2]) * (band[..., 3] > 127)
            white, ones = white + int(np.count_nonzero(level > 127)), ones + int(np.count_nonzero(level == 1))
            known = level != NO_DATA_GREY
            yield cells(
                level > threshold, known & (aerial.rows(top, bottom)[..., 3] > 127) if aerial.has_gaps else known
            )

    rocks = RockMap.from_cells(bands(127), frame)
    if white > 0.6 * width * height:
        raise CrossviewError(f"the rock map {path} is mostly white: rocks should be white on black")
    rocks = RockMap.from_cells(bands(0), frame) if ones and not white else rocks
    if (count := rocks.count()) > max(1000, width * height / _PIXELS_A_ROCK):
        raise CrossviewError(
            f"the rock map {path} has {count} separate specks, and the limit is one in {_PIXELS_A_ROCK} pixels: "
            "is it noisy or dithered?"
        )
    return rocks


def encode_rock_map(path: Path, rocks: RockMap) -> bytes:
    """A PNG or, which takes less memory for a large map, a TIFF. In memory, as GDAL reports no full disk."""
    frame, is_png = rocks.frame, path.suffix.lower() == ".png"
    if not is_png and path.suffix.lower() not in (".tif", ".tiff"):
        raise CrossviewError(f"a rock map is written as .png or .tif, not as {path.name}")
    options = {"driver": "PNG"} if is_png else {"driver": "GTiff", "compress": "deflate"}
    with rasterio.MemoryFile() as memory, warnings.catch_warnings(), gdal():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with memory.open(width=frame.width, height=frame.height, count=1, dtype="uint8", **options) as out:
            for top, bottom in frame.bands():
                band = rocks.rock(top, bottom) | (rocks.unknown(top, bottom) & NO_DATA_GREY)
                out.write(band, 1, window=Window(0, top, frame.width, bottom - top))
        return bytes(memory.read())


def cached_rock_map(aerial: AerialMap, fingerprint: str, make: Callable[[], RockMap]) -> RockMap:
    """The rock map that a segmenter made of this picture before, or else a new one."""
    frame = aerial.frame
    name = hashlib.sha256(repr((_CACHE_VERSION, aerial.digest(), frame.width, frame.height, fingerprint)).encode())
    if (layers := load_array("rock_maps", name.hexdigest())) is not None:
        return RockMap(layers[0], layers[1], frame)
    rocks = make()
    if aerial.is_intact():
        store_array("rock_maps", name.hexdigest(), np.stack([rocks.rock_bits, rocks.unknown_bits]))
    return rocks
