"""Text in, and bytes out without ever leaving half a file."""

import logging
import os
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml
from charset_normalizer import from_bytes

from crossview_localiser.errors import CrossviewError


def read_bytes(path: Path, what: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CrossviewError(f"cannot read the {what} {path}: {error.strerror}") from error


def read_text(path: Path, what: str) -> str:
    text = from_bytes(read_bytes(path, what)).best()
    if text is None:
        raise CrossviewError(f"the {what} {path} is not a text file")
    return str(text)


def read_yaml(path: Path, what: str) -> dict[str, Any]:
    try:
        content = next(yaml.safe_load_all(read_text(path, what).replace("\u00a0", " ")), None)
    except yaml.YAMLError as error:
        raise CrossviewError(f"the {what} {path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise CrossviewError(f"the {what} {path} should hold 'name: value' lines")
    return content


def write_atomically(path: Path, content: bytes | str) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    except OSError as error:
        raise CrossviewError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()


def write_cache(path: Path, content: bytes | str) -> None:
    """Keep something that can be made again. A full or read-only disk is no reason to stop a rover."""
    try:
        write_atomically(path, content)
    except CrossviewError as error:
        logging.getLogger(__name__).warning("%s", error)


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    sources = {path.resolve() for path in inputs if path is not None}
    for output in outputs:
        if output.resolve() in sources:
            raise CrossviewError(f"{output} is one of the inputs: choose another --out")


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted with whole numbers compared as numbers and decimal fractions as fractions."""

    def key(path: Path) -> list[tuple[str, Decimal]]:
        return [(text, Decimal(number or 0)) for text, number in re.findall(r"(\D*)(\d+(?:\.\d+)?|$)", path.name)]

    return sorted(paths, key=key)


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "crossview_localiser" / kind
