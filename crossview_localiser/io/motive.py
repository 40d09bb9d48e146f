"""The rigid bodies of an OptiTrack Motive CSV export."""

import logging
from pathlib import Path

import numpy as np

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.tables import Row, Table
from crossview_localiser.io.text import read_text

UNITS = {"meters": 1.0, "centimeters": 0.01, "millimeters": 0.001}
_WANTED = [("position", axis) for axis in "xyz"] + [("rotation", axis) for axis in "xyzw"]


def is_motive(path: Path) -> bool:
    return "rigid body" in read_text(path, "pose file")[:100_000].lower()


def read_motive(path: Path, body: str = "") -> Trajectory:
    """In metres and Motive's own axes, timed from the start of the take. Dropped samples are left out."""
    table = Table(path, "Motive export")
    titles = next((row for row in table.rows if row.names[:2] == ["frame", "time"]), None)
    if titles is None:
        raise CrossviewError(f"{table.name} has no row that starts with Frame and Time")
    head = [row for row in table.rows if row.line < titles.line]
    preamble = head[0].names if head else []
    unit = dict(zip(preamble[::2], preamble[1::2], strict=False)).get("length units", "").replace("metre", "meter")
    if unit not in UNITS:
        raise CrossviewError(f"{table.name} does not give its Length Units as Meters, Centimeters or Millimeters")

    kinds = next((row for row in head if "rigid body" in row.names), None)
    quantities = next((row for row in head if "position" in row.names), None)
    if kinds is None or quantities is None:
        raise CrossviewError(f"{table.name} holds no rigid body: export it with Rigid Bodies switched on")
    names, bodies = head[min(head.index(kinds) + 1, len(head) - 1)], dict[str, dict[tuple[str, str], int]]()
    for column, described in enumerate(zip(kinds.names, names.cells, quantities.names, titles.names, strict=False)):
        if described[0] == "rigid body":
            bodies.setdefault(described[1], {})[described[2:]] = column
    if body not in bodies and (body or len(bodies) != 1):
        raise CrossviewError(f"{table.name} holds the rigid bodies {', '.join(bodies)}: choose one with --body")
    found = bodies[body or next(iter(bodies))]
    if not set(_WANTED) <= found.keys():
        raise CrossviewError(f"{table.name} needs positions and quaternions: export it with Rotation Type Quaternion")

    columns = [1, *(found[wanted] for wanted in _WANTED)]
    samples = [row for row in table.rows if row.line > titles.line]
    whole = [row for row in samples if _is_whole(row, columns)]
    values = np.array([[table.number(row, column) for column in columns] for row in whole]).reshape(-1, 8)
    values = values[np.linalg.norm(values[:, 4:], axis=1) > 0.5]
    if len(values) < 2:
        raise CrossviewError(f"{table.name} has no frames in which the rigid body was tracked")
    if dropped := len(samples) - len(values):
        logging.getLogger(__name__).warning("%d of %d samples of %s were not tracked", dropped, len(samples), path)
    return Trajectory.from_parts(values[:, 0], values[:, 1:4] * UNITS[unit], se3.from_quaternion(values[:, 4:]))


def _is_whole(row: Row, columns: list[int]) -> bool:
    return len(row.cells) > max(columns) and all(row.cells[column].lower() not in ("", "nan") for column in columns)
