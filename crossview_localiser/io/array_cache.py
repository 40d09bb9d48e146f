"""Arrays that can be made again, kept on disk under the digest of what they were made from.

Once they take more room than the limit, those that were used longest ago are removed.
"""

import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.files import cache_folder, write_atomically, write_cache

_LIMIT = "CROSSVIEW_CACHE_GB"
_SLACK = 0.02  # the share of the limit that is written between two listings of the cache

_written = math.inf  # bytes since the last listing
_kept: dict[Path, int] | None = None  # within `keeping`, the size of each file that was used


def load_array(kind: str, digest: str) -> Array | None:
    """`None` for one that is missing or damaged: a zip file checks its own content."""
    try:
        with np.load(path := _path(kind, digest)) as stored:
            array = np.asarray(stored["array"])
    except Exception:  # damage can look like anything
        return None
    with suppress(OSError):
        os.utime(path)
    _count(path, array)
    return array


def store_array(kind: str, digest: str, array: Array) -> None:
    global _written
    np.savez(content := io.BytesIO(), array=array)
    _count(path := _path(kind, digest), array)
    (write_cache if _kept is None else write_atomically)(path, content.getvalue())
    _written += array.nbytes
    if _written > _SLACK * _limit():
        _written = 0
        _trim()


@contextmanager
def keeping() -> Iterator[None]:
    """For work whose purpose is to fill the cache: it is then an error if the disk or the limit leaves no room."""
    global _kept
    _kept = {}
    try:
        yield
    finally:
        _kept = None


def _path(kind: str, digest: str) -> Path:
    return cache_folder(kind) / f"{digest[:32]}.npz"


def _limit() -> float:
    with suppress(ValueError):
        if (gigabytes := float(os.environ.get(_LIMIT) or 5)) >= 0:
            return gigabytes * 1e9
    raise CrossviewError(f"{_LIMIT} must be a number of gigabytes, not {os.environ[_LIMIT]!r}")


def _count(path: Path, array: Array) -> None:
    if _kept is not None:
        _kept[path] = array.nbytes + 300  # with the file's headers
        if sum(_kept.values()) > _limit():
            raise CrossviewError(
                f"the map needs more than the cache's limit of {_limit() / 1e9:g} GB, at about 12 bytes a pixel: "
                f"raise {_LIMIT}, here and for the nodes"
            )


def _trim() -> None:
    files = []
    for path in cache_folder("").glob("*/*.npz"):
        with suppress(OSError):  # another process may be trimming too
            files.append(((found := path.stat()).st_mtime_ns, found.st_size, path))
    room = _limit()
    for _, size, path in sorted(files, key=lambda file: -file[0]):
        if (room := room - size) < 0:
            with suppress(OSError):
                path.unlink()
