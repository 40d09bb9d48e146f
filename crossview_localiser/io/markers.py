"""Markers: points whose place is known both in a photograph and on the ground."""

from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import text, units
from crossview_localiser.io.tables import Row, Table

_COLUMNS = ("u", "v", "x", "y")


def read_markers(path: Path) -> Array:
    """Rows of u, v, x, y. Columns go by their names; a file of four unnamed ones is in that order."""
    table = Table(path, "marker file", text.MAX_BYTES)
    headers = [row for row in table.head if set(_COLUMNS) <= set(row.names)]
    header = min(headers, key=lambda row: bool(row.comment), default=None)
    if header is None:
        return _unnamed(table)
    if twice := [name for name in _COLUMNS if header.names.count(name) > 1]:
        raise CrossviewError(f"{table.name} has two columns named {twice[0]}")
    columns = [header.names.index(name) for name in _COLUMNS]
    pixels = [table.scale(header, column, units.PIXELS) or 1.0 for column in columns[:2]]
    scales = [*pixels, *table.metres(header, columns[2:])]
    below = [row for row in table.rows((table.units_row(header) or header).line, True) if row.cells != header.cells]
    rows = [row for row in below if not row.comment]
    # In a first column of names, "#5" may be a name, or marker 5 switched off.
    hashed = [row for row in below if row.comment[1:2].strip() and min(columns) and all(map(row.has_number, columns))]
    if rows and hashed:
        raise CrossviewError(
            f"line {hashed[0].line} of {table.name} starts with '#{hashed[0].cells[0]}', which may be a name or a "
            "comment: remove the # to use the marker, or put a space after it to leave the marker out"
        )
    if longer := [row.line for row in rows if len(row.cells) > len(header.cells)]:
        raise CrossviewError(f"line {longer[0]} of {table.name} has more values than its header: decimal commas?")
    values = _values(table, rows or hashed, columns) * scales
    has_total = len(values) > 2 and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=1e-3)  # a spreadsheet's
    return values[:-1] if has_total else values


def _unnamed(table: Table) -> Array:
    rows = list(table.rows())
    above = [row for row in table.head if rows and row.line < rows[0].line and not row.has_number(0)]
    # A comment of four words is a header only if it is laid out as the data are, or has one of our names.
    has_other_names = any(
        len(row.cells) == 4 and (set(_COLUMNS) & set(row.names) or " " != table.separator in row.comment)
        for row in above
    )
    if has_other_names or not all(row.has_number(0) and len(row.cells) == 4 for row in rows):
        raise CrossviewError(f"{table.name} needs a header with the columns u, v, x and y")
    return _values(table, rows, [0, 1, 2, 3])


def _values(table: Table, rows: list[Row], columns: list[int]) -> Array:
    return np.array([[table.number(row, column) for column in columns] for row in rows]).reshape(-1, 4)
