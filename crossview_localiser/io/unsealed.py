"""Results that carry no seal, as release 0.1.0 wrote them, told from a user's files by what they hold."""

import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.files import read_bytes
from crossview_localiser.io.images import read_pixels

_NUMBER = rb"-?\d+\.\d+(?:e[-+]\d+)?"
_COLUMNS = b"stamp,state,x,y,yaw,var_x,cov_xy,var_y,var_yaw,segment_ms,localise_ms,"
_PLOTS = {
    ".png": rb"\x89PNG.{12}\0\0\x04\xba\0\0\x03\x70.{9,40}Software\0Matplotlib",  # 1210 x 880 px
    ".svg": rb'.*width="792pt" height="576pt".*distance error \(m\).*heading error',
    ".pdf": rb"%PDF.*/MediaBox \[ 0 0 792 576 \].*Matplotlib",
}


def is_replay(path: Path) -> bool:
    """The table and the report say what they are; the poses and the settings must agree with them."""
    table, report = _content(path.with_name("frames.csv")), _content(path.with_name("report.html"))
    if b"written by crossview" in report or not table.startswith(_COLUMNS):
        return False
    if path.name == "poses.tum":
        tracked = re.findall(rb"(?m)^([^,]+),tracking,([^,]+),([^,]+),", table)
        return tracked == [tuple(line.split()[:3]) for line in _content(path).splitlines()]
    if path.name == "params.yaml":
        lines = rb"/\*\*:\n  ros__parameters:\n    format_version: 1\n(?:    [a-z0-9_.]+: [^#\n]*\n){30,}"
        return bool(re.fullmatch(lines, _content(path)))
    return path.name == "frames.csv" or b": crossview report</title>" in report


def is_rectified_map(description: Path) -> bool:
    """Three lines that name a picture with an alpha channel, which no editor has saved since."""
    picture = description.with_suffix(".png")
    lines = b"image: '?%b'?\nresolution: %b\norigin: \\[%b, %b, 0\\.0\\]\n"
    return bool(
        re.fullmatch(lines % (re.escape(os.fsencode(picture.name)), *[_NUMBER] * 3), _content(description))
        and re.match(rb"\x89PNG.{20}\x08\x06.{11}IDAT", _content(picture), re.DOTALL)
    )


def is_comparison(path: Path) -> bool:
    return path.suffix.lower() in _PLOTS and bool(re.match(_PLOTS[path.suffix.lower()], _content(path), re.DOTALL))


def is_same_mask(path: Path, mask: Array) -> bool:
    """Nothing in a bare mask says who made it, so it gives way only where no pixel would change."""
    with suppress(CrossviewError):
        return np.array_equal(read_pixels(path), mask * np.uint8(255))
    return False


def _content(path: Path) -> bytes:
    return read_bytes(path, "earlier output") if path.is_file() else b""
