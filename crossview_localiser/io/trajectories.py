"""Trajectories as text: TUM, KITTI and COLMAP's images.txt."""

import re
from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.files import natural_order, write_atomically
from crossview_localiser.io.tables import Row, Table


def read_trajectory(path: Path) -> Trajectory:
    table = Table(path, "trajectory")
    rows = table.rows[next((i for i, row in enumerate(table.rows) if row.starts_with_number), len(table.rows)) :]
    if not rows:
        raise CrossviewError(f"{table.name} holds no poses")
    columns = len(rows[0].cells)
    if columns >= 10 and not Row(0, rows[0].cells[-1:]).starts_with_number:
        return _colmap(table, rows)
    for row in rows:
        if len(row.cells) != columns or columns not in (8, 12):
            raise CrossviewError(
                f"line {row.line} of {table.name} has {len(row.cells)} values; TUM has 8 a line and KITTI 12"
            )
    values = np.array([[table.number(row, column) for column in range(columns)] for row in rows])
    if columns == 8:
        return Trajectory.from_parts(_seconds(values[:, 0]), values[:, 1:4], _rotations(table, rows, values[:, 4:]))
    matrices, times = values.reshape(-1, 3, 4), path.with_name("times.txt")
    stamps = np.arange(len(values), dtype=float)
    if timed := times.exists() and len((clock := Table(times, "list of times")).rows) == len(values):
        stamps = np.array([clock.number(row, 0) for row in clock.rows])
    return Trajectory.from_parts(_seconds(stamps), matrices[..., 3], matrices[..., :3], timed)


def write_tum(path: Path, trajectory: Trajectory) -> None:
    write_atomically(path, tum_text(trajectory))


def tum_text(trajectory: Trajectory) -> str:
    return "".join(
        " ".join(f"{value:.6f}" for value in (stamp, *pose[:3, 3], *se3.to_quaternion(pose[:3, :3]))) + "\n"
        for stamp, pose in zip(trajectory.stamps, trajectory.poses, strict=True)
    )


def stamps_in_names(names: list[str]) -> Array | None:
    """The times that files are named by, in seconds; `None` where the names are just numbered."""
    stems = [Path(name).stem for name in names]
    if all(re.fullmatch(r"\d+\.\d+|\d{10,}", stem) for stem in stems):
        return _seconds(np.array(stems, dtype=float))
    return None


def _seconds(stamps: Array) -> Array:
    """Unix times may come in milli-, micro- or nanoseconds."""
    return np.asarray(stamps / 1000.0 ** sum(np.median(stamps) > limit for limit in (1e11, 1e14, 1e17)))


def _rotations(table: Table, rows: list[Row], xyzw: Array) -> Array:
    wrong = np.flatnonzero(np.abs(np.linalg.norm(xyzw, axis=1) - 1) > 0.05)
    if len(wrong):
        raise CrossviewError(f"line {rows[wrong[0]].line} of {table.name} has no unit quaternion: {xyzw[wrong[0]]}")
    return se3.from_quaternion(xyzw)


def _colmap(table: Table, rows: list[Row]) -> Trajectory:
    """Lines of id, w x y z, translation, camera and name give the world in the camera; the others list points."""
    named = {Path(row.cells[-1]): row for row in rows if not Row(0, row.cells[-1:]).starts_with_number}
    names = natural_order(named)
    images = [named[name] for name in names]
    values = np.array([[table.number(row, column) for column in range(1, 8)] for row in images])
    rotations = _rotations(table, images, values[:, [1, 2, 3, 0]]).transpose(0, 2, 1)
    positions = -(rotations @ values[:, 4:, None])[..., 0]
    stamps = stamps_in_names([name.name for name in names])
    counted = np.arange(len(images), dtype=float)
    return Trajectory.from_parts(counted if stamps is None else stamps, positions, rotations, stamps is not None)
