"""Windows of a large PNG or JPEG. It can only be decoded from the top, so its rows are kept in a temporary file."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from crossview_localiser.arrays import Array

_STRIP = 128  # rows that are decoded at once


class Unpacked:
    """`read` gives RGBA for a top, bottom, left and right. Where the disk has no room, it does all the work."""

    def __init__(self, read: Callable[[int, int, int, int], Array], width: int, height: int) -> None:
        self._read, self._width, self._height = read, width, height
        self._rows, self._has_room = 0, True
        self._lock = threading.Lock()

    def window(self, top: int, bottom: int, left: int, right: int) -> Array:
        bottom, right = min(bottom, self._height), min(right, self._width)
        # Whole rows are asked for from top to bottom, which is quick as it is.
        while self._rows < bottom and self._has_room and right - left < self._width:
            self._keep_a_strip()
        if self._rows < bottom:
            return self._read(top, bottom, left, right)
        rgba = np.empty((bottom - top, right - left, 4), np.uint8)
        for row, pixels in enumerate(rgba, top):
            os.preadv(self._file, [pixels.data], 4 * (row * self._width + left))
        return rgba

    @cached_property
    def _file(self) -> int:
        descriptor, name = tempfile.mkstemp()
        os.unlink(name)
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def _keep_a_strip(self) -> None:
        with self._lock:
            if self._rows == self._height or not self._has_room:
                return
            strip, written = self._read(self._rows, self._rows + _STRIP, 0, self._width), 0
            with suppress(OSError):
                written = os.write(self._file, strip.data)
            self._has_room = written == strip.nbytes
            self._rows += len(strip) * self._has_room
