"""Pictures of any size, segmented in overlapping tiles that fade into each other."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.gaps import fill_gaps
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.maps.layers import AerialMap, RockMap, cells
from crossview_localiser.segmentation.segmenter import Segmenter

TILE, OVERLAP = 1024, 128  # as the segmenter sees them
MAP_ZOOM = 2
"""A map's rocks are a few pixels across, and networks place their edges better when shown them larger."""


def magnify(image: Array, zoom: int) -> Array:
    return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)


def segment_map(aerial: AerialMap, segmenter: Segmenter, progress: bool = True) -> RockMap:
    frame = aerial.frame
    return RockMap.from_cells(
        segment_tiles(aerial.rows, frame.width, frame.height, segmenter, MAP_ZOOM, progress), frame
    )


def segment_tiles(
    rows: Callable[[int, int], Array],
    width: int,
    height: int,
    segmenter: Segmenter,
    zoom: int = 1,
    progress: bool = True,
) -> Iterator[Array]:
    """Bands of map cells, top to bottom, for an RGBA picture that is read by rows."""
    across, down = _spans(width, zoom), _spans(height, zoom)
    tiles = len(across) * len(down)
    with tqdm(
        total=tiles, desc="finding rocks", unit="tile", delay=0.5, disable=None if progress and tiles > 1 else True
    ) as bar:
        carried = np.zeros((0, width), np.float32)
        for index, (top, bottom) in enumerate(down):
            band = rows(top, bottom)
            # Sums of weighted (chance - 1/2): their sign is that of the weighted mean's.
            votes = np.zeros(band.shape[:2], np.float32)
            votes[: len(carried)] = carried
            for left, right in across:
                tile = band[:, left:right]
                if tile[..., 3].any():
                    fade = np.outer(_fade(bottom - top, zoom), _fade(right - left, zoom))
                    # A black border would look like a shadow.
                    picture = np.ascontiguousarray(fill_gaps(tile[..., :3], tile[..., 3] < 128))
                    chances = resize(segmenter.chances(magnify(picture, zoom)), right - left, bottom - top)
                    votes[:, left:right] += (chances - 0.5) * fade
                bar.update()
            done = (down[index + 1][0] if index + 1 < len(down) else height) - top
            yield cells(votes[:done] > 0, band[:done, :, 3] > 127)
            carried = votes[done:]


def _spans(length: int, zoom: int) -> list[tuple[int, int]]:
    """The fewest tiles of about one size that cover a length."""
    # Starts on multiples of `phase` keep every tile in step with a network's strides.
    tile, overlap, phase = TILE // zoom, OVERLAP // zoom, 32 // zoom
    phases = -(-(length - overlap) // phase)
    count = max(1, -(-phases // ((tile - overlap) // phase)))
    starts = [n * phases // count * phase for n in range(count)]
    return list(zip(starts, [start + overlap for start in starts[1:]] + [length], strict=True))


def _fade(length: int, zoom: int) -> Array:
    edge = np.minimum(np.arange(length), np.arange(length)[::-1]) + 1
    return np.asarray((edge * zoom / OVERLAP).clip(0, 1) ** 2, dtype=np.float32)
