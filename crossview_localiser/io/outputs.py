"""A command's results: whole or not at all, and in place of nothing but the same command's earlier ones.

A file that can hold a comment carries a seal, which names the command and lists digests: its own, and those of the
files written before it that can hold none. A file that no seal lists is the user's, and so is one that was edited.
"""

import hashlib
import os
import re
import shutil
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.files import cannot_write, partial_name, read_bytes, writing

_LARGEST = 1 << 30  # bytes; no result is larger
_SEAL = re.compile(rb"written by crossview ([a-z ]+):((?: [0-9a-f]{24})+)")
_COMMENTS = {
    **dict.fromkeys((".yaml", ".yml"), b"# %b\n"),
    **dict.fromkeys((".html", ".svg"), b"<!-- %b -->\n"),
    ".pdf": b"%% %b\n%%%%EOF\n",
}


class Outputs:
    """Checks `paths` when it is made. What is added inside its `with` block appears when the block ends.

    `recognise` says whether a file with no seal is the command's own all the same.
    """

    def __init__(
        self,
        command: str,
        paths: Iterable[Path],
        inputs: Iterable[Path | None] = (),
        recognise: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        self._command, self._paths, self._recognise = command, list(paths), recognise
        self._staged: list[Path] = []
        self._bare: list[bytes] = []
        sources = {path.resolve() for path in inputs if path is not None}
        for path in self._paths:
            if path.resolve() in sources:
                raise CrossviewError(f"{path} is one of the inputs: choose another --out")
        for folder in {path.absolute().parent for path in self._paths}:
            nearest = next(each for each in (folder, *folder.parents) if each.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise cannot_write(self._paths[0], f"{nearest} is not a folder that can be written to")
        self._checked = self._check({})

    def add(self, path: Path, content: bytes | str) -> None:
        assert path in self._checked
        content = content.encode() if isinstance(content, str) else content
        digests = [*self._bare, _digest(content)]
        sealed = _sealed(path, content, b"written by crossview %b: %b" % (self._command.encode(), b" ".join(digests)))
        self._bare = digests if sealed is content else self._bare
        self._staged.append(path)
        with writing(path), partial_name(path).open("wb") as stream:
            stream.write(sealed)
            stream.flush()
            os.fsync(stream.fileno())

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._check(self._checked)  # the work may have taken hours
                for path in self._staged:
                    with writing(path):
                        partial_name(path).replace(path)
        finally:
            for path in self._staged:
                with suppress(OSError):
                    partial_name(path).unlink()

    def _check(self, before: dict[Path, tuple[int, int] | None]) -> dict[Path, tuple[int, int] | None]:
        """Refuse what is not the command's own. Returns each file's size and time, which spare a second reading."""
        states = {path: _state(path) for path in self._paths}
        found = {path: self._read(path) for path, state in states.items() if state and state != before.get(path)}
        listed = {digest for _, digests in found.values() for digest in digests or ()}
        for path, (own, digests) in found.items():
            if own not in listed and not (own and digests is None and self._recognise(path)):
                raise CrossviewError(
                    f"{path} is not as 'crossview {self._command}' wrote it, so it may be yours: "
                    "remove it or choose another --out"
                )
        return states

    def _read(self, path: Path) -> tuple[bytes, list[bytes] | None]:
        """The digest of a file without its seal, and those that its seal lists for this command, if it has one."""
        if not path.is_file() or path.stat().st_size > _LARGEST:
            return b"", None
        content = read_bytes(path, "earlier output")
        seal = _SEAL.search(content)
        if seal is None:
            return _digest(content), None
        bare = content.replace(_wrapped(path, seal[0]), b"", 1)
        return _digest(bare), seal[2].split() if seal[1] == self._command.encode() else []


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A place to make a folder of the same name, which then takes the place of `path`: of nothing, or an empty one."""
    home = path if (existed := path.is_dir()) else path.parent  # an empty one may be a mount, or the working folder
    if os.path.lexists(path) and not (existed and not any(path.iterdir())):
        raise CrossviewError(f"{path} exists already and is not empty: remove it or choose another --out")
    with writing(path):
        scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=home))
        try:
            yield (made := scratch / path.resolve().name)
            for source in list(made.iterdir()) if existed else [made]:
                source.rename(home / source.name)
        finally:
            shutil.rmtree(scratch)


def _state(path: Path) -> tuple[int, int] | None:
    return (path.lstat().st_size, path.lstat().st_mtime_ns) if os.path.lexists(path) else None


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:24].encode()


def _wrapped(path: Path, seal: bytes) -> bytes:
    """The seal as a comment of the file's format; empty where the format has none."""
    if path.suffix.lower() == ".png":
        chunk = b"tEXtComment\0" + seal
        return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return _COMMENTS[path.suffix.lower()] % seal if path.suffix.lower() in _COMMENTS else b""


def _sealed(path: Path, content: bytes, seal: bytes) -> bytes:
    place = 33 if path.suffix.lower() == ".png" else len(content)  # after a PNG's header chunk
    return content[:place] + comment + content[place:] if (comment := _wrapped(path, seal)) else content
