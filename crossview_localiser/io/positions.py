"""Tables of timed positions with no orientation: in metres, or in latitude and longitude."""

import re
from dataclasses import dataclass

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.stamps import refuse_gps_time, stamps_of, to_seconds
from crossview_localiser.io.tables import Row, Table
from crossview_localiser.io.trajectories import named_columns

_DEGREES = r"(.*_)?lat(itude)?(_deg\w*)?", r"(.*_)?(lon|lng|long|longitude)(_deg\w*)?"
_GRID = r"(.*_)?east(ing)?", r"(.*_)?north(ing)?"


@dataclass(frozen=True, eq=False)
class Positions:
    stamps: Array
    points: Array  # (n, 2)
    in_degrees: bool | None  # `None` where no header says


def positions_in(table: Table) -> Positions | None:
    """`None` for a table that holds whole poses, or is of some other kind."""
    first = next((row for row in table.head if not row.comment and sum(map(row.has_number, range(20))) > 2), None)
    if first is None:
        return None
    above = [row for row in table.head if row.line < first.line and len(row.cells) >= 3]
    refuse_gps_time(table, above)
    for header in reversed(above):
        found = named_columns(header)
        degrees, grid = _pair(header, _DEGREES), _pair(header, _GRID) or found["x"][:1] + found["y"][:1]
        if found["time"] and (degrees or (len(grid) == 2 and not any(found[f"q{axis}"] for axis in "xyzw"))):
            if found["qw"] and len(grid) == 2:
                return None
            return _named(table, header, degrees or grid, bool(degrees))
    if len(first.cells) > 4 or any(
        len(row.cells) > 4 for row in table.head if row.line > first.line and not row.comment
    ):
        return None
    if above and not above[-1].comment:
        raise CrossviewError(
            f"the header of {table.name} names {', '.join(above[-1].cells)}: give a time, and x and y or latitude and "
            "longitude"
        )
    values = np.array([[table.number(row, n) for n in range(3)] for row in table.rows(first.line - 1)])
    return Positions(to_seconds(values[:, 0]), values[:, 1:], None)


def _pair(header: Row, forms: tuple[str, str]) -> list[int]:
    found = [next((n for n, name in enumerate(header.words) if re.fullmatch(form, name)), -1) for form in forms]
    return found if -1 not in found else []


def _named(table: Table, header: Row, columns: list[int], in_degrees: bool) -> Positions:
    """Rows with no fix, which receivers log as empty, NaN or zero, are left out."""
    if in_degrees and (unit := header.unit(columns[0])) and not unit.startswith(("deg", "°", "dd")):
        raise CrossviewError(f"the latitudes of {table.name} are in {unit!r}: give decimal degrees")
    below = table.units_row(header)
    rows = [
        row
        for row in table.rows(below.line if below else header.line)
        if row.cells != header.cells
        and max(columns) < len(row.cells)
        and row.cells[columns[0]].lower() not in ("", "nan")
    ]
    points = np.array([[table.number(row, n) for n in columns] for row in rows]).reshape(-1, 2)
    stamps = stamps_of(table, header, lambda n: np.array([table.number(row, n) for row in rows]))
    if in_degrees:
        return Positions(stamps[points.any(axis=1)], points[points.any(axis=1)], True)
    return Positions(stamps, points * table.metres(header, columns), False)
