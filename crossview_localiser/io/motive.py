"""The rigid bodies of an OptiTrack Motive CSV export."""

import logging

import numpy as np

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io import units
from crossview_localiser.io.tables import Row, Table

MAX_BYTES = 500_000_000  # an export may hold every marker too
_WANTED = [("position", axis) for axis in "xyz"] + [("rotation", axis) for axis in "xyzw"]


def is_motive(table: Table) -> bool:
    return any({"length units", "rigid body"} & set(row.names) for row in table.head if len(row.cells) > 2)


def read_motive(table: Table, body: str = "") -> Trajectory:
    """In metres and Motive's own axes, timed from the start of the take. Untracked samples are left out."""
    titles = next((row for row in table.head if {"frame", "time"} <= set(row.names)), None)
    if titles is None:
        raise CrossviewError(f"{table.name} has no row that names the columns Frame and Time")
    head = [row for row in table.head if row.line < titles.line and not row.comment]
    stated = {name: cell for row in head for name, cell in zip(row.names, row.cells[1:], strict=False)}
    if "length units" not in stated:
        raise CrossviewError(f"{table.name} does not give its Length Units")
    metres = units.size(stated["length units"], units.METRES, table.name)

    kinds = next((row for row in head if row.names.count("rigid body") > 2), None)
    quantities = next((row for row in head if row.names.count("position") > 2), None)
    if kinds is None or quantities is None:
        raise CrossviewError(f"{table.name} holds no rigid body: export it with Rigid Bodies switched on")
    names, bodies = head[min(head.index(kinds) + 1, len(head) - 1)], dict[str, dict[tuple[str, str], int]]()
    for column, described in enumerate(zip(kinds.names, names.cells, quantities.names, titles.names, strict=False)):
        if described[0] == "rigid body":
            bodies.setdefault(described[1], {})[described[2:]] = column
    if not bodies:
        raise CrossviewError(f"{table.name} has no row of names below its row of types, line {kinds.line}")
    if body not in bodies and (body or len(bodies) != 1):
        raise CrossviewError(f"{table.name} holds the rigid bodies {', '.join(bodies)}: choose one with --body")
    found = bodies[body or next(iter(bodies))]
    if not set(_WANTED) <= found.keys():
        raise CrossviewError(f"{table.name} needs positions and quaternions: export it with Rotation Type Quaternion")

    columns, samples, whole = [titles.names.index("time"), *(found[wanted] for wanted in _WANTED)], 0, []
    for row in table.rows(titles.line):
        samples += 1
        if len(row.cells) > max(len(titles.cells), len(kinds.cells)):
            raise CrossviewError(f"line {row.line} of {table.name} has more values than its header: decimal commas?")
        if _is_whole(row, columns):
            whole.append([table.number(row, column) for column in columns])
    values = np.array(whole).reshape(-1, 8)
    # Until a body is first seen, Motive puts it at the origin with no turn at all.
    values = values[(np.linalg.norm(values[:, 4:], axis=1) > 0.5) & values[:, 1:7].any(axis=1)]
    if len(values) < 2:
        raise CrossviewError(f"{table.name} has no frames in which the rigid body was tracked")
    if dropped := samples - len(values):
        logging.getLogger(__name__).warning("%d of %d samples of %s were not tracked", dropped, samples, table.name)
    stamps = values[:, 0] * (table.scale(titles, columns[0], units.SECONDS) or 1.0)
    return Trajectory.from_parts(stamps, values[:, 1:4] * metres, se3.from_quaternion(values[:, 4:]))


def _is_whole(row: Row, columns: list[int]) -> bool:
    return len(row.cells) > max(columns) and all(row.cells[column].lower() not in ("", "nan") for column in columns)
