"""The map's embedding: a pyramid of tiles, each made when it is first needed and cached on disk."""

import hashlib
import itertools
import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.inference.dense_channels import CHANNELS
from crossview_localiser.io.array_cache import load_array, store_array
from crossview_localiser.maps.layers import AerialMap
from crossview_localiser.measurement.birdseye.features import LARGEST, Embedder, conditioned

_CONTEXT = 24  # pixels around a tile that the network also sees
TILE = LARGEST - 2 * _CONTEXT
UNIT = 127  # what a vector of length 1 is stored as
_SLOTS, _BATCH = 400, 4
Key = tuple[int, int, int]  # level, row and column


class Tiles(NamedTuple):
    """As the kernels read them. Each tile has one more row and column, so that no sample straddles two."""

    words: Array  # (slots, TILE + 1, TILE + 1, CHANNELS) of int8, flat and as one uint64 a pixel; slot 0 stays empty
    slots: Array  # (levels, rows, columns)


class Atlas:
    """Level n has pixels `factors[n]` times the map's own, counted from the map's upper-left corner."""

    def __init__(self, aerial: AerialMap, embedder: Embedder, factors: Sequence[int]) -> None:
        self._aerial, self._embedder, self._factors = aerial, embedder, factors
        frame = aerial.frame
        self.pixels = tuple(frame.resolution * factor for factor in factors)
        self.shapes = [(-(-frame.height // factor), -(-frame.width // factor)) for factor in factors]
        grid = (len(factors), *(-(-side // TILE) for side in self.shapes[0]))
        self._vectors = np.zeros((_SLOTS, TILE + 1, TILE + 1, CHANNELS), np.int8)
        self.tiles = Tiles(self._vectors.ravel().view(np.uint64), np.zeros(grid, np.int32))
        self._loaded: dict[Key, int] = {}  # the least recently used first
        self._lock = threading.Lock()
        self._identity = embedder.fingerprint, aerial.digest(), frame.width, frame.height

    def load(self, level: int, top: float, bottom: float, left: float, right: float) -> list[Key]:
        """Make `tiles` hold a window of a level. No thread waits while another embeds."""
        rows, columns = (
            range(max(0, math.floor(low / TILE)), math.ceil(min(high, side) / TILE))
            for low, high, side in zip((top, left), (bottom, right), self.shapes[level], strict=True)
        )
        keys = list(itertools.product([level], rows, columns))
        with self._lock:
            for key in keys:
                if key in self._loaded:
                    self._loaded[key] = self._loaded.pop(key)
            missing = [key for key in keys if key not in self._loaded]
        for first in range(0, len(missing), _BATCH):
            batch = missing[first : first + _BATCH]
            for key, vectors in zip(batch, self._embedded(batch), strict=True):
                self._keep(key, vectors)
        return keys

    def prepare(self) -> None:
        """Leave every tile in the cache."""
        for level, (rows, columns) in enumerate(self.shapes):
            self.load(level, 0, rows, 0, columns)

    def window(self, level: int, top: int, bottom: int, left: int, right: int, pool: int = 1) -> Array:
        """(rows, columns, CHANNELS) of float vectors, which are zero off the map, each the mean of `pool` a side."""
        out = np.zeros((bottom - top, right - left, CHANNELS), np.int16)
        for key in self.load(level, top, bottom, left, right):
            v, u = key[1] * TILE - top, key[2] * TILE - left
            piece = self._vectors[self.tiles.slots[key], max(0, -v) : TILE, max(0, -u) : TILE]
            target = out[max(0, v) : v + TILE, max(0, u) : u + TILE]
            target[:] = piece[: target.shape[0], : target.shape[1]]
        pooled = cv2.resize(out, None, fx=1 / pool, fy=1 / pool, interpolation=cv2.INTER_AREA)
        return np.asarray(pooled * np.float32(1 / UNIT))

    def _keep(self, key: Key, vectors: Array) -> None:
        """A kernel may be reading, so a slot is filled before it is named."""
        with self._lock:
            if key in self._loaded:
                return
            slot = len(self._loaded) + 1
            if slot == _SLOTS:
                oldest = next(iter(self._loaded))
                slot, self.tiles.slots[oldest] = self._loaded.pop(oldest), 0
            self._vectors[slot] = vectors
            self._loaded[key] = self.tiles.slots[key] = slot

    def _embedded(self, keys: list[Key]) -> list[Array]:
        names = [
            hashlib.sha256(repr((self._identity, self._factors[n], *place)).encode()).hexdigest() for n, *place in keys
        ]
        found = [load_array("embeddings", name) for name in names]
        if new := [index for index, vectors in enumerate(found) if vectors is None]:
            kept = slice(_CONTEXT, _CONTEXT + TILE + 1)
            batch = self._embedder.aerial(np.stack([self._picture(*keys[index]) for index in new]))[..., kept, kept]
            for index, vectors in zip(new, np.rint(UNIT * batch).astype(np.int8).transpose(0, 2, 3, 1), strict=True):
                found[index] = vectors
                if self._aerial.is_intact():
                    store_array("embeddings", names[index], np.ascontiguousarray(vectors))
        return [vectors for vectors in found if vectors is not None]

    def _picture(self, level: int, row: int, column: int) -> Array:
        top, left = row * TILE - _CONTEXT, column * TILE - _CONTEXT
        return conditioned(self._aerial.shrunk(self._factors[level], top, left, LARGEST))
