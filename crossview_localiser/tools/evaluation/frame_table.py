"""`frames.csv`: a row for every image."""

import csv
import io
from pathlib import Path

import numpy as np

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.text import read_text
from crossview_localiser.pipeline.replay import Result
from crossview_localiser.tools.evaluation.drive import Drive

_POSE, _GUESS = ("x", "y", "yaw", "var_x", "cov_xy", "var_y", "var_yaw"), ("guess_x", "guess_y", "guess_yaw")
_DEGREES = "latitude", "longitude"
COLUMNS = (
    "stamp", "state", *_POSE, "segment_ms", "localise_ms", "fit", "motion", "tilt_roll", "tilt_pitch", *_GUESS,
    "skipped", "reason", "camera", "z", "roll", "pitch", *_DEGREES, *(f"smoothed_{name}" for name in _POSE + _DEGREES),
)  # fmt: skip
_LARGEST = 1 << 30  # bytes


def frame_table(drive: Drive) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(COLUMNS)
    degrees = np.hstack([drive.degrees(drive.poses), drive.degrees(drive.smoothed.poses)]).tolist()
    for result, smoothed, both in zip(drive.record.results, drive.smoothed.poses, degrees, strict=True):
        cells = [f"{value:.9f}" for value in both]
        writer.writerow([*_row(result), *cells[:2], *_pose(smoothed), *cells[2:]])
    return text.getvalue()


def read_guesses(path: Path) -> Trajectory:
    """The filter's best guess at each frame that has one, believed or not."""
    rows = csv.DictReader(io.StringIO(read_text(path, "table of frames", _LARGEST), newline=""))
    try:
        table = np.array([[float(row[name]) for name in ("stamp", *_GUESS)] for row in rows]).reshape(-1, 4)
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise CrossviewError(f"line {rows.line_num} of {path} is not as 'crossview replay' writes it") from error
    table = table[np.isfinite(table).all(axis=1)][::-1]  # of cameras that expose together, the last has the word
    if not len(table):
        raise CrossviewError(f"{path} holds no guess")
    stamps, kept = np.unique(table[:, 0], return_index=True)
    return Trajectory.from_planar(stamps, table[kept, 1:])


def _row(result: Result) -> list[str]:
    estimate = result.estimate
    return [
        f"{estimate.stamp:.6f}",
        estimate.state,
        *_pose(estimate.pose),
        *(f"{value:.2f}" for value in (result.segment_ms, result.localise_ms, estimate.ratio)),
        estimate.motion,
        *(f"{value:.4f}" for value in estimate.tilt or [np.nan] * 2),
        *_pose(estimate.guess)[:3],
        *map(_as_text, (result.skipped, estimate.reason, result.camera)),
        *(f"{value:.6f}" for value in (estimate.lift.values if estimate.pose else [np.nan] * 3)),
    ]


def _pose(pose: Gaussian | None) -> list[str]:
    if pose is None:
        return ["nan"] * len(_POSE)
    (xx, xy, _), (_, yy, _), (_, _, turn) = pose.covariance.tolist()
    return [*(f"{value:.6f}" for value in pose.mean.tolist()), *(f"{value:.6g}" for value in (xx, xy, yy, turn))]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
