"""Arrays that can be made again, kept on disk under the digest of what they were made from."""

import io
from contextlib import suppress

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.io.files import cache_folder, write_cache


def load_array(kind: str, digest: str) -> Array | None:
    """`None` for one that is missing or damaged: a zip file checks its own content."""
    with suppress(Exception), np.load(cache_folder(kind) / f"{digest[:32]}.npz") as stored:
        return np.asarray(stored["array"])
    return None


def store_array(kind: str, digest: str, array: Array) -> None:
    content = io.BytesIO()
    np.savez(content, array=array)
    write_cache(cache_folder(kind) / f"{digest[:32]}.npz", content.getvalue())
