"""The files of a bag, unpacked and recovered where they need it. The originals are never changed."""

import logging
import re
from pathlib import Path

import zstandard

from crossview_localiser.io.files import natural_order
from crossview_localiser.io.truncated import mcap, ros1, sqlite

_FORMATS = {".mcap": mcap, ".db3": sqlite, ".bag": ros1}
_WRAPPERS = (".zstd", ".active")


def readable_sources(path: Path, scratch: Path) -> list[Path]:
    """What to open for a bag: its own folder or files where they are whole, else copies of them in `scratch`."""
    path = path.parent if path.name == "metadata.yaml" else path
    files = [path] if path.is_file() else natural_order(path.glob("[!.]*"))  # macOS leaves "._" twins
    # A part that was still being compressed is there in both forms.
    parts = [
        file for file in files if _bare(file).suffix in _FORMATS and (_bare(file) == file or _bare(file) not in files)
    ]
    if not parts:
        raise FileNotFoundError("it is not, and does not hold, an .mcap, .db3 or .bag file")
    whole = [found for part in parts if (found := _whole(part, scratch))]
    if not whole:
        raise ValueError("it was cut short before its first message")
    metadata = path / "metadata.yaml"
    return [path] if whole == parts and metadata.is_file() and metadata.stat().st_size else whole


def uri_safe(name: str) -> str:
    """rosbags puts a database's path into a URI as it stands, where these characters would name another file."""
    return re.sub("[#?%]", "_", name)


def _bare(file: Path) -> Path:
    return file.with_suffix("") if file.suffix in _WRAPPERS else file


def _whole(part: Path, scratch: Path) -> Path | None:
    name, source = uri_safe(_bare(part).name), part
    if part.suffix == ".zstd":
        with part.open("rb") as packed, (source := scratch / name).open("wb") as unpacked:
            zstandard.ZstdDecompressor().copy_stream(packed, unpacked)
    form = _FORMATS[_bare(part).suffix]
    is_truncated = part.suffix == ".active" or form.is_truncated(source)
    if not is_truncated and not form.has_unknown_types(source):
        if part.suffix == ".db3" and uri_safe(str(part)) != str(part):
            (source := scratch / name).symlink_to(part.resolve())
        return source
    count = form.recover(source, copy := scratch / f"recovered-{name}")
    if is_truncated:
        logging.getLogger(__name__).warning("%s was cut short; %d messages were recovered", part, count)
    return copy if count else None
