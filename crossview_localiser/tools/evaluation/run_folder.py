"""The folder that `replay` writes, and that `evaluate` and `compare` read."""

from collections.abc import Iterable
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.outputs import Outputs
from crossview_localiser.io.trajectories import read_trajectory, tum_text
from crossview_localiser.tools.evaluation.drive import Drive
from crossview_localiser.tools.evaluation.frame_table import frame_table, read_guesses
from crossview_localiser.tools.evaluation.geojson import track_geojson
from crossview_localiser.tools.evaluation.report import report_page

POSES, SMOOTHED, TABLE, TRACK, PARAMS, REPORT = _NAMES = (
    "poses.tum", "smoothed.tum", "frames.csv", "track.geojson", "params.yaml", "report.html",
)  # fmt: skip


class RunFolder:
    """Refuses at once a folder in which a result would replace an input or a file of the user's."""

    def __init__(self, out: Path, inputs: Iterable[Path | None], params: Path | None, is_unchanged: bool) -> None:
        """`params` is the run's parameter file. If that `is_unchanged` and is the folder's own, it stays as it is."""
        self._out, self._keeps_params = out, is_unchanged and params and params.resolve() == (out / PARAMS).resolve()
        paths = [out / name for name in _NAMES if not (name == PARAMS and self._keeps_params)]
        self._outputs = Outputs("replay", paths, (*inputs, params))

    def write(self, drive: Drive) -> None:
        out = self._out
        with self._outputs as outputs:
            outputs.add(out / POSES, tum_text(drive.published_track))
            outputs.add(out / SMOOTHED, tum_text(drive.smoothed_track))
            outputs.add(out / TABLE, frame_table(drive))
            if drive.geography:
                outputs.add(out / TRACK, track_geojson(drive, drive.geography))
            if not self._keeps_params:
                outputs.add(out / PARAMS, drive.settings.to_yaml())
            outputs.add(out / REPORT, report_page(drive))
        if not drive.geography:
            (out / TRACK).unlink(missing_ok=True)  # an earlier replay's, on another map


def read_run(path: Path, poses: str) -> Trajectory:
    """A trajectory's file, or the `published`, `smoothed` or `guess` poses of a replay's folder."""
    if poses == "guess" and (path.is_dir() or path.suffix.lower() == ".csv"):
        return read_guesses(path / TABLE if path.is_dir() else path)
    if path.is_dir():
        return read_trajectory(path / (SMOOTHED if poses == "smoothed" else POSES))
    if poses != "published":
        raise CrossviewError(f"--poses {poses} takes the folder that a replay wrote, and {path} is not a folder")
    return read_trajectory(path)
