"""What a replay keeps of a drive, and its table of frames."""

import csv
import io
import logging
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.resizing import shrink
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.images import encode
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.pipeline import pictures
from crossview_localiser.pipeline.replay import Result
from crossview_localiser.pipeline.session import Session
from crossview_localiser.sensors.view import View
from crossview_localiser.tools.evaluation.trajectory_errors import Errors, compare

COLUMNS = (
    "stamp", "state", "x", "y", "yaw", "var_x", "cov_xy", "var_y", "var_yaw", "segment_ms", "localise_ms",
    "fit", "motion", "tilt_roll", "tilt_pitch", "guess_x", "guess_y", "guess_yaw", "skipped", "reason",
    "camera", "z", "roll", "pitch",
)  # fmt: skip
_SNAPSHOTS, _BYTES = 150, 6_000_000  # of their pictures, at most


@dataclass(frozen=True, eq=False)
class Snapshot:
    index: int
    picture: bytes  # JPEG
    laid: tuple[bytes, MapFrame] | None  # the image on the map at the best guess, as WebP
    rivals: list[tuple[Array, float]]

    def __len__(self) -> int:
        return len(self.picture) + (len(self.laid[0]) if self.laid else 0)


@dataclass(eq=False)
class Record:
    expected: int  # frames
    results: list[Result] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    first_views: dict[str, View] = field(default_factory=dict)  # by camera

    def add(self, result: Result, view: View | None, session: Session) -> None:
        """Snapshots are spread evenly, and also taken where the reason changes while few have been."""
        index, estimate = len(self.results), result.estimate
        ahead = len(self.snapshots) - index * min(1.0, _SNAPSHOTS / self.expected)
        is_news = index and cause(self.results[-1]) != cause(result) and ahead < _SNAPSHOTS / 5
        self.results.append(result)
        if view and session.site and (ahead <= 0 or is_news or result.camera not in self.first_views):
            self.first_views.setdefault(result.camera, view)
            seen = encode(shrink(pictures.overlay(view, estimate, session.site.rocks), 480), ".jpg", 70)
            laid = pictures.laid_on_map(view, estimate.guess.mean, 256) if estimate.guess else None
            self.snapshots.append(
                Snapshot(index, seen, laid and (encode(laid[0], ".webp", 60), laid[1]), session.rivals())
            )

    @property
    def shown(self) -> list[Snapshot]:
        return self.snapshots[:: 1 + sum(map(len, self.snapshots)) // _BYTES]

    @property
    def published(self) -> Trajectory:
        """Of cameras that expose together, the last has the word."""
        estimates = (result.estimate for result in self.results)
        poses = {each.stamp: each.lift.rigid(each.pose.mean) for each in estimates if each.pose}
        stamps = sorted(poses)
        return Trajectory(np.array(stamps), np.array([poses[stamp] for stamp in stamps]).reshape(-1, 4, 4))

    @property
    def reasons(self) -> Counter[str]:
        """How many frames had no pose for each reason."""
        return Counter(cause(result) for result in self.results if not result.estimate.pose)

    def errors(self, truth: Trajectory) -> Errors | None:
        """`None` where there is nothing to score: a truth on another clock must not cost the rest of the report."""
        try:
            return compare(published, truth) if len((published := self.published).stamps) else None
        except CrossviewError as error:
            logging.getLogger(__name__).warning("not scored: %s", error)
            return None

    def table(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([COLUMNS, *map(_row, self.results)])
        return text.getvalue()


def cause(result: Result) -> str:
    return result.skipped or result.estimate.cause


def _row(result: Result) -> list[str]:
    estimate, unknown = result.estimate, [np.nan] * 7
    pose, guess = estimate.pose, estimate.guess
    return [
        f"{estimate.stamp:.6f}",
        estimate.state,
        *(f"{value:.6f}" for value in (pose.mean if pose else unknown[:3])),
        *(f"{value:.6g}" for value in (pose.covariance[[0, 0, 1, 2], [0, 1, 1, 2]] if pose else unknown[:4])),
        *(f"{value:.2f}" for value in (result.segment_ms, result.localise_ms, estimate.ratio)),
        estimate.motion,
        *(f"{value:.4f}" for value in estimate.tilt or unknown[:2]),
        *(f"{value:.6f}" for value in (guess.mean if guess else unknown[:3])),
        _as_text(result.skipped),
        _as_text(estimate.reason),
        _as_text(result.camera),
        *(f"{value:.6f}" for value in (estimate.lift.values if pose else unknown[:3])),
    ]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
