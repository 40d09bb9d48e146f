"""What a replay keeps of a drive, and its table of frames."""

import csv
import io
import logging
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.pipeline.overlay import overlay
from crossview_localiser.pipeline.replay import Result
from crossview_localiser.pipeline.session import Session
from crossview_localiser.sensors.view import View
from crossview_localiser.tools.evaluation.trajectory_errors import Errors, compare

COLUMNS = (
    "stamp", "state", "x", "y", "yaw", "var_x", "cov_xy", "var_y", "var_yaw", "segment_ms", "localise_ms",
    "fit", "motion", "tilt_roll", "tilt_pitch", "guess_x", "guess_y", "guess_yaw", "skipped", "reason",
)  # fmt: skip
_SNAPSHOTS = 6


@dataclass(frozen=True, eq=False)
class Snapshot:
    index: int
    picture: Array
    particles: Array


@dataclass(eq=False)
class Record:
    expected: int  # frames
    results: list[Result] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)

    def add(self, result: Result, view: View | None, session: Session) -> None:
        due = len(self.snapshots) * (self.expected - 1) / (_SNAPSHOTS - 1)
        if view and session.localiser and session.site and len(self.results) >= due:
            picture = overlay(view, result.estimate, session.site.rocks)
            self.snapshots.append(Snapshot(len(self.results), picture, session.particles()))
        self.results.append(result)

    @property
    def published(self) -> Trajectory:
        poses = [(result.estimate.stamp, pose.mean) for result in self.results if (pose := result.estimate.pose)]
        return Trajectory.from_planar(np.array([stamp for stamp, _ in poses]), np.array([mean for _, mean in poses]))

    @property
    def reasons(self) -> Counter[str]:
        """How many frames had no pose for each reason."""
        return Counter(result.estimate.reason.partition(":")[0] for result in self.results if not result.estimate.pose)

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
        result.skipped,
        estimate.reason,
    ]
