"""Times, as a table's columns and as the names of files give them."""

import re
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import units
from crossview_localiser.io.tables import Row, Table

_TIME = r"t|ts|tv|(.*_)?(time|stamp|timestamp)"
_GPS = r"\b(gpst|gps_?(week|tow|sow)|week (tow|sow))\b"
_UNIX = 1e9, 2.0**31  # seconds: from 2001 until ROS's stamps run out


def time_columns(header: Row) -> list[int]:
    """The best first: a message's own stamp before the time of its recording, and seconds before their parts."""
    named = [_stem_and_unit(header, n) for n in range(len(header.words))]
    found = [n for n, (stem, unit) in enumerate(named) if re.fullmatch(_TIME, stem) or (unit and not stem)]
    return sorted(found, key=lambda n: ("stamp" not in named[n][0], -named[n][1]))


def stamps_of(table: Table, header: Row, column: Callable[[int], Array]) -> Array:
    """Seconds. A column of whole seconds is joined with one that holds the rest of each second."""
    times = time_columns(header)
    for whole, part in product(times, times):
        (stem, unit), (part_stem, part_unit) = _stem_and_unit(header, whole), _stem_and_unit(header, part)
        if unit in (0, 1) and 0 < part_unit < 1 and part_stem in (stem, ""):
            seconds, rest = to_seconds(column(whole)), column(part) * part_unit
            if not (seconds % 1).any() and (rest < 1).all():
                return np.asarray(seconds + rest)
    scale = table.scale(header, times[0], units.SECONDS) or _stem_and_unit(header, times[0])[1]
    return to_seconds(column(times[0]) * (scale or 1))


def refuse_gps_time(table: Table, above: list[Row]) -> None:
    """`above` is the rows over the data. How far GPS time is ahead of a bag's depends on the year's leap seconds."""
    for row in above:
        if not time_columns(row) and re.search(_GPS, " ".join(row.words[:4])):
            raise CrossviewError(
                f"line {row.line} of {table.name} says that it is in GPS time, which is ahead of a bag's: give a "
                "column 'time' of Unix seconds, which since 2017 are 315964782 + 604800 * week + seconds of the week"
            )


def stamps_in_names(names: list[str]) -> Array | None:
    """The times that files are named by, in seconds; `None` where the names are counts or dates."""
    stems = [Path(name).stem for name in names]
    if not all(re.fullmatch(r"\d+(\.\d+)?", stem) for stem in stems):
        return None
    stamps = to_seconds(np.array(stems, dtype=float))
    earliest = 0.0 if all("." in stem for stem in stems) else _UNIX[0]
    return stamps if earliest <= stamps.min() and stamps.max() < _UNIX[1] else None


def to_seconds(stamps: Array) -> Array:
    """Unix times may come in milli-, micro- or nanoseconds."""
    return np.asarray(stamps / 1000.0 ** sum(np.median(stamps) > limit for limit in (1e11, 1e14, 1e17)))


def _stem_and_unit(header: Row, column: int) -> tuple[str, float]:
    """`header.stamp.nsecs` is the stem `header_stamp` in units of 1e-9 s. The unit is 0 where the name has none."""
    stem, _, last = header.words[column].rpartition("_")
    if (stem or "sec" in last) and (unit := units.find(last, units.SECONDS)):  # a bare "ns" counts satellites
        return stem, unit
    return header.words[column], units.find(header.unit(column), units.SECONDS) or 0.0
