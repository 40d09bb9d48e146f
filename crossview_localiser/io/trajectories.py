"""Trajectories as text: TUM, any table with named columns, KITTI and COLMAP's images.txt."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.files import natural_order, write_atomically
from crossview_localiser.io.stamps import refuse_gps_time, stamps_in_names, stamps_of, time_columns, to_seconds
from crossview_localiser.io.tables import Row, Table

# What TUM, EuRoC, `rostopic echo -p` and people call each column.
_COLUMNS = {
    **{axis: rf"((t|p|pos|trans|p_.*_|.*position|.*translation)_?)?{axis}" for axis in "xyz"},
    **{f"q{axis}": rf"(q|r|quat|rot|q_.*_|.*quaternion|.*orientation|.*rotation)_?{axis}" for axis in "xyzw"},
}


def read_trajectory(path: Path) -> Trajectory:
    return poses_in(Table(path, "trajectory"))


def poses_in(table: Table) -> Trajectory:
    if not (trajectory := trajectory_in(table)).oriented:
        raise CrossviewError(f"every quaternion of {table.name} is zero, and whole poses are needed here")
    return trajectory


def trajectory_in(table: Table) -> Trajectory:
    """Positions alone, where every quaternion is zero."""
    data = (
        row for row in table.head if not row.comment and sum(map(row.has_number, range(min(len(row.cells), 99)))) > 3
    )
    if (first := next(data, None)) is None:
        where = " in its first rows" * (len(table.head) > 99)
        raise CrossviewError(f"{table.name} holds no poses{where}: a row needs a number for the time and each axis")
    above = [row for row in table.head if row.line < first.line]
    if broken := [
        row for row in above if not row.comment and len(row.cells) > 1 and row.has_number(0) and row.has_number(1)
    ]:
        first, above = broken[0], above[: above.index(broken[0])]
    if len(first.cells) >= 10 and first.cells[0].isdigit() and re.search(r"\.[a-zA-Z]\w+$", first.cells[-1]):
        return _colmap(table, [row for row in table.rows(first.line - 1) if not row.has_number(-1)])
    refuse_gps_time(table, above)
    if header := _header(table, above, first):
        return _named(table, header, first)
    if len(first.cells) == 12:
        return _kitti(table, first)
    if len(first.cells) != 8:
        raise CrossviewError(
            f"line {first.line} of {table.name} has {len(first.cells)} values; TUM has 8 a line, KITTI 12, and any "
            f"other table needs a header with time, {', '.join(_COLUMNS)}"
        )
    lines, values = _values(table, first, list(range(8)))
    trajectory = _poses(table, lines, to_seconds(values[:, 0]), values[:, 1:4], values[:, 4:])
    if trajectory.oriented and _has_w_first(values[:, 1:4], values[:, 4:]):
        names = table.separator.join(("time", "x", "y", "z", "qw", "qx", "qy", "qz"))
        raise CrossviewError(
            f"the quaternions of {table.name} follow its path only with w first, and TUM has w last: "
            f"name the columns in a first line, such as {names!r}"
        )
    return trajectory


def write_tum(path: Path, trajectory: Trajectory) -> None:
    write_atomically(path, tum_text(trajectory))


def tum_text(trajectory: Trajectory) -> str:
    return "".join(
        " ".join(f"{value:.6f}" for value in (stamp, *pose[:3, 3], *se3.to_quaternion(pose[:3, :3]))) + "\n"
        for stamp, pose in zip(trajectory.stamps, trajectory.poses, strict=True)
    )


def named_columns(header: Row) -> dict[str, list[int]]:
    names = header.words
    found = {role: [n for n, name in enumerate(names) if re.fullmatch(form, name)] for role, form in _COLUMNS.items()}
    run = next((n for n in range(len(names) - 3) if n > 2 and names[n : n + 4] in (list("xyzw"), list("wxyz"))), None)
    if run is not None and "x" in names[:run]:  # a position, and then a quaternion with the same letters
        found |= {f"q{names[n]}": [n] for n in range(run, run + 4)}
    return {"time": time_columns(header)} | found


def _header(table: Table, above: list[Row], first: Row) -> Row | None:
    """The row that names the columns, if one does. Titles and comments name too few, or are of another length."""
    for row in reversed(above):
        named = sum(map(bool, named_columns(row).values()))
        if len(row.cells) == len(first.cells) and named >= 3 + (len(row.cells) == 12):
            return row
        if named >= 6:  # as in "# columns: time x y z qw qx qy qz"
            extra = len(row.cells) - len(first.cells)
            return Row(row.line, row.cells[extra:]) if row.comment and extra > 0 else row
    is_spreadsheet = above and table.separator != " " and len(above[-1].cells) == len(first.cells) != 12
    return above[-1] if is_spreadsheet else None


def _named(table: Table, header: Row, first: Row) -> Trajectory:
    found = named_columns(header)
    if missing := [role for role, columns in found.items() if not columns]:
        raise CrossviewError(
            f"the header of {table.name} names {', '.join(header.cells[:20])}, and no {', '.join(missing)}"
        )
    if len(first.cells) > len(header.cells):
        raise CrossviewError(f"line {first.line} of {table.name} has more values than its header: decimal commas?")
    columns = [each[0] for each in found.values()]
    lines, values = _values(table, first, columns, len(header.cells))

    def column(n: int) -> Array:
        return values[:, 0] if n == columns[0] else _values(table, first, [*columns, n], len(header.cells))[1][:, -1]

    stamps = stamps_of(table, header, column)
    return _poses(table, lines, stamps, values[:, 1:4] * table.metres(header, columns[1:4]), values[:, 4:])


def _values(table: Table, first: Row, columns: list[int], widest: int = 0) -> tuple[list[int], Array]:
    """The line numbers and the values of the rows from `first` on."""
    lines, above = list[int](), [row.cells for row in table.head if row.line < first.line]

    def numbers() -> Iterator[float]:
        previous = first
        for row in table.rows(first.line - 1):
            if row.line == table.unfinished_line and _is_cut_short(row, previous):
                logging.getLogger(__name__).warning("left out the unfinished last line of %s", table.name)
            elif row.cells not in above:  # files that were joined repeat their header
                if not max(columns) < len(row.cells) <= (widest or len(columns)):
                    raise CrossviewError(
                        f"line {row.line} of {table.name} has {len(row.cells)} values, not {widest or len(columns)}"
                    )
                lines.append((previous := row).line)
                yield from (table.number(row, column) for column in columns)

    return lines, np.fromiter(numbers(), float).reshape(-1, len(columns))


def _is_cut_short(last: Row, previous: Row) -> bool:
    """It has fewer values than the line above, or ends in a part of a number where all have equal decimals."""
    if len(last.cells) < len(previous.cells) or (previous.has_number(-1) and not last.has_number(-1)):
        return True
    decimals = [len(re.sub(r"^[^.,]*", "", cell)) for cell in (*previous.cells[-4:], *last.cells[-4:])]
    return len(set(decimals[:-1])) == 1 and decimals[-1] < decimals[0] > 4


def _poses(table: Table, lines: list[int], stamps: Array, positions: Array, xyzw: Array) -> Trajectory:
    if len(stamps) > 3 * (distinct := len(np.unique(stamps))):
        raise CrossviewError(f"{table.name} has {distinct} different times for {len(stamps)} poses: were they rounded?")
    if not xyzw.any():  # as a total station's or a GNSS receiver's are published
        return replace(Trajectory.from_parts(stamps, positions, np.eye(3)), oriented=False)
    return Trajectory.from_parts(stamps, positions, _rotations(table, lines, xyzw))


def _has_w_first(positions: Array, quaternions: Array) -> bool:
    """Whether the body travels as a vehicle does when w is taken to be first, and not when it is taken to be last."""
    every = 1 + len(positions) // 200
    steps, quaternions = np.diff(positions[::every], axis=0), quaternions[::every][:-1]
    if np.count_nonzero(steps.any(axis=1)) < 8:
        return False
    last, first = (se3.from_quaternion(np.roll(quaternions, shift, axis=1)) for shift in (0, -1))
    as_last, as_first = (np.einsum("nij,ni->nj", turns, steps) for turns in (last, first))

    def spread(travel: Array) -> float:
        """The share of the travel that is off its main axis."""
        return float(1 - np.linalg.eigvalsh(travel.T @ travel)[-1] / np.square(travel).sum())

    def ahead(travel: Array) -> float:
        return float(travel[:, 0].sum() / np.linalg.norm(travel, axis=1).sum())

    # On a path that bends, the true order keeps the travel along one axis of the body, however a sensor is mounted.
    bends = 3 * spread(as_first) + 0.01 < min(spread(as_last), spread(steps))
    return bends or (first[:, 2, 2].mean() > 0.9 and ahead(as_first) > max(0.95, ahead(as_last) + 0.01))


def _rotations(table: Table, lines: list[int], xyzw: Array) -> Array:
    wrong = np.flatnonzero(np.abs(np.linalg.norm(xyzw, axis=1) - 1) > 0.05)
    if len(wrong):
        raise CrossviewError(f"line {lines[wrong[0]]} of {table.name} has no unit quaternion: {xyzw[wrong[0]]}")
    return se3.from_quaternion(xyzw)


def _kitti(table: Table, first: Row) -> Trajectory:
    lines, values = _values(table, first, list(range(12)))
    turns, positions = np.split(values.reshape(-1, 3, 4), [3], axis=2)
    bent = np.abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2)) > 0.05
    if len(wrong := np.flatnonzero(bent | (np.linalg.det(turns) < 0))):
        raise CrossviewError(f"line {lines[wrong[0]]} of {table.name} has 12 values that are not KITTI's 3 x 4 pose")
    stamps, times = np.arange(len(values), dtype=float), table.path.with_name("times.txt")
    if timed := times.exists() and len(ticks := list((clock := Table(times, "list of times")).rows())) == len(values):
        stamps = np.array([clock.number(row, 0) for row in ticks])
    return Trajectory.from_parts(to_seconds(stamps), positions[..., 0], turns, timed)


def _colmap(table: Table, rows: list[Row]) -> Trajectory:
    """Lines of id, w x y z, translation, camera and name give the world in the camera."""
    named = {Path(row.cells[-1]): row for row in rows}
    names = natural_order(named)
    images = [named[name] for name in names]
    values = np.array([[table.number(row, column) for column in range(1, 8)] for row in images])
    rotations = _rotations(table, [row.line for row in images], values[:, [1, 2, 3, 0]]).transpose(0, 2, 1)
    positions = -(rotations @ values[:, 4:, None])[..., 0]
    stamps = stamps_in_names([name.name for name in names])
    counted = np.arange(len(images), dtype=float)
    return Trajectory.from_parts(counted if stamps is None else stamps, positions, rotations, stamps is not None)
