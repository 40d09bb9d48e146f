"""Markers: points whose place is known both in a photograph and on the ground."""

from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.tables import Table

_COLUMNS = ("u", "v", "x", "y")
_UNITS = {"mm": 0.001, "cm": 0.01}


def read_markers(path: Path) -> Array:
    """Rows of u, v, x, y. Columns go by their names; a file of four unnamed ones is in that order."""
    table = Table(path, "marker file")
    header = next((row for row in table.rows if set(_COLUMNS) <= set(row.names)), None)
    if header is None:
        if not all(row.starts_with_number and len(row.cells) == 4 for row in table.rows):
            raise CrossviewError(f"{table.name} needs a header with the columns u, v, x and y")
        return np.array([[table.number(row, column) for column in range(4)] for row in table.rows]).reshape(-1, 4)
    if twice := [name for name in _COLUMNS if header.names.count(name) > 1]:
        raise CrossviewError(f"{table.name} has two columns named {twice[0]}")
    columns = [header.names.index(name) for name in _COLUMNS]
    metres = [_UNITS.get(header.cells[column][1:].strip(" ()[]").lower(), 1.0) for column in columns[2:]]
    if longer := [row.line for row in table.rows if row.line > header.line and len(row.cells) > len(header.cells)]:
        raise CrossviewError(f"line {longer[0]} of {table.name} has more values than its header: decimal commas?")
    rows = [row for row in table.rows if row.line > header.line and row.names != header.names]
    values = np.array([[table.number(row, column) for column in columns] for row in rows])
    return values.reshape(-1, 4) * (1, 1, *metres)
