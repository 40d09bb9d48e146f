"""A file of tracked poses as the truth of some footage."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.motive import MAX_BYTES, is_motive, read_motive
from crossview_localiser.io.tables import Table
from crossview_localiser.io.trajectories import poses_in
from crossview_localiser.tools.importing import mocap


@dataclass(frozen=True)
class Tracking:
    """How to read the file. The up axis and the clock's offset are measured where they are `None`."""

    path: Path
    body: str
    scale: float
    marker_to_base: tuple[float, float, float, float]
    up: str | None
    time_offset: float | None


def read_truth(tracking: Tracking, footage: Iterator[tuple[float, Array]]) -> tuple[Trajectory, str, float]:
    """The base's poses on the footage's clock, the axis that was up, and how far ahead the poses' clock ran."""
    if is_motive(table := Table(tracking.path, "pose file", MAX_BYTES)):
        markers = read_motive(table, tracking.body)
    else:
        markers = poses_in(table)
        markers.poses[:, :3, 3] *= tracking.scale
    if not markers.timed:
        raise CrossviewError(f"{tracking.path} has no timestamps")
    up = tracking.up or mocap.up_axis(markers)
    base = mocap.to_base(markers, up, np.array(tracking.marker_to_base, dtype=float))
    if abs(crab := mocap.crab_angle(base)) > 0.2:
        logging.getLogger(__name__).warning(
            "the rover travels %.2f rad to the left of the base's x axis: if it drove forwards, add that to the "
            "YAW of --marker-to-base",
            crab,
        )
    offset = _clock_offset(footage, base) if tracking.time_offset is None else tracking.time_offset
    return Trajectory(base.stamps - offset, base.poses), up, offset


def _clock_offset(footage: Iterator[tuple[float, Array]], base: Trajectory) -> float:
    """Zero where both are in Unix time already."""
    first = next(footage, None)
    if first is None or (first[0] > 1e9 and base.stamps[0] - 60 < first[0] < base.stamps[-1]):
        return 0.0
    return mocap.clock_offset(chain([first], footage), base)
