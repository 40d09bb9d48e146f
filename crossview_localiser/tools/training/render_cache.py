"""Training sets that are rendered once and then kept in the cache."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.io.files import cache_folder, partial_name, writing


def cached_renders(render: Callable[[], Iterator[Array]], count: int, telling: int) -> Array:
    """The first `count` arrays of an endless stream, stacked. Its first `telling` stand for the simulator's version."""
    first = np.stack(list(islice(render(), min(count, telling))))
    folder, version = cache_folder("renders"), hashlib.sha256(first.tobytes()).hexdigest()[:16]
    longer = (path for path in folder.glob(f"*-{version}.npy") if int(path.name.partition("-")[0]) >= count)
    path = next(longer, folder / f"{count}-{version}.npy")
    with suppress(OSError, ValueError, EOFError):  # a damaged one is made again
        if np.array_equal((stored := np.load(path, mmap_mode="r"))[: len(first)], first):
            return np.asarray(stored)[:count]
    with writing(path):
        partial = partial_name(path)
        store = np.lib.format.open_memmap(partial, "w+", first.dtype, (count, *first.shape[1:]))
        for index, picture in zip(tqdm(range(count), desc="rendering"), render(), strict=False):
            store[index] = picture
        store.flush()
        partial.replace(path := folder / f"{count}-{version}.npy")
    return np.asarray(np.load(path, mmap_mode="r"))[:count]
