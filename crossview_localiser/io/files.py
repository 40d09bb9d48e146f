"""Bytes in, and bytes out without ever leaving half a file. This imports only the standard library."""

import logging
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path

from crossview_localiser.errors import CrossviewError

_UNWRITABLE: set[Path] = set()  # folders of the cache that have had their one warning


def read_bytes(path: Path, what: str, limit: int = 2_000_000_000) -> bytes:
    try:
        with path.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size  # zero for a pipe
            content = b"" if size > limit else stream.read() if size else stream.read(limit + 1)
    except OSError as error:
        raise CrossviewError(f"cannot read the {what} {path}: {error.strerror}") from error
    if max(size, len(content)) > limit:
        raise CrossviewError(f"the {what} {path} is larger than the limit of {limit / 1e6:g} MB")
    return content


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes the folder of `path`, and turns a full or read-only disk into one line."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise cannot_write(path, error.strerror or error) from error


def cannot_write(path: Path, cause: object) -> CrossviewError:
    shown = re.sub(r"\.partial-\w+/", "", str(path))  # the place where a new folder is made is not the user's name
    return CrossviewError(f"cannot write {shown}: {cause}")


def partial_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{threading.get_native_id()}.partial")


def write_atomically(path: Path, content: bytes | str) -> None:
    """In place of whatever is there. What a user names with --out goes through `io.outputs`."""
    partial = partial_name(path)
    try:
        with writing(path):
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_cache(path: Path, content: bytes | str) -> None:
    """Keep something that can be made again. A full or read-only disk is no reason to stop a rover."""
    try:
        write_atomically(path, content)
    except CrossviewError as error:
        if path.parent not in _UNWRITABLE:
            _UNWRITABLE.add(path.parent)
            logging.getLogger(__name__).warning("%s", error)


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted with whole numbers compared as numbers and decimal fractions as fractions."""

    def key(path: Path) -> list[tuple[str, Decimal]]:
        return [(text, Decimal(number or 0)) for text, number in re.findall(r"(\D*)(\d+(?:\.\d+)?|$)", path.name)]

    return sorted(paths, key=key)


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "crossview_localiser" / kind
