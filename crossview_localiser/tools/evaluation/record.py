"""What a replay keeps of a drive: every frame's result, and pictures of some."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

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
from crossview_localiser.tools.evaluation.trajectory_errors import compare

_SPREAD, _CHANGES, _BYTES = 150, 30, 6_000_000  # snapshots over the drive and where the reason changes; of the first
_BATCH = 32  # frames that are scored at once, which costs little more than one
Rivals = list[tuple[Array, float]]


@dataclass(frozen=True, eq=False)
class Snapshot:
    index: int
    picture: bytes  # JPEG
    laid: tuple[bytes, MapFrame] | None  # the image on the map at the best guess, as WebP
    rivals: Rivals

    def __len__(self) -> int:
        return len(self.picture) + (len(self.laid[0]) if self.laid else 0)


class Record:
    """Snapshots are spread evenly over each camera's frames. The worst frame has one, as have the first new reasons."""

    def __init__(self, expected: int, session: Session, truth: Trajectory | None = None) -> None:
        self.session, self.truth, self._share = session, truth, _SPREAD / max(expected, 1)
        self.results: list[Result] = []
        self.attitudes: list[tuple[float, float] | None] = []
        self.first_views: dict[str, View] = {}  # by camera, as are the next three
        self._spread: dict[str, list[Snapshot]] = {}
        self._causes: dict[str, str] = {}
        self._counts = Counter[str]()
        self._changes: list[Snapshot] = []
        self._suspects: list[tuple[int, View, Rivals]] = []  # the worst frame so far, and those that are not yet scored

    def add(self, result: Result, view: View | None) -> None:
        index, camera = len(self.results), result.camera
        self.results.append(result)
        self.attitudes.append(view.attitude if view else None)
        if view is None:
            return
        self.first_views.setdefault(camera, view)
        spread, frame = self._spread.setdefault(camera, []), (index, view, self.session.rivals())
        if self._causes.get(camera, cause(result)) != cause(result) and len(self._changes) < _CHANGES:
            self._changes.append(self._snapshot(*frame))
        elif len(spread) <= self._counts[camera] * self._share:
            spread.append(self._snapshot(*frame))
        self._causes[camera] = cause(result)
        self._counts[camera] += 1
        if result.estimate.pose:
            self._suspects.append(frame)
        if len(self._suspects) > _BATCH:
            self._keep_the_worst()

    def snapshots(self) -> list[Snapshot]:
        """In the order of their frames, and thinned where they compress badly."""
        self._keep_the_worst()
        every = 1 + sum(len(shot) for spread in self._spread.values() for shot in spread) // _BYTES
        thinned = (shot for spread in self._spread.values() for shot in spread[::every])
        shots = {shot.index: shot for shot in (*thinned, *self._changes, *(self._snapshot(*f) for f in self._suspects))}
        return [shots[index] for index in sorted(shots)]

    def _keep_the_worst(self) -> None:
        """That is the one farthest from the truth or, where there is none, the least sure."""
        frames = {(estimate := self.results[each[0]].estimate).stamp: (each, estimate) for each in self._suspects}
        poses = {stamp: estimate.pose for stamp, (_, estimate) in sorted(frames.items()) if estimate.pose}
        badness = {stamp: pose.sigma for stamp, pose in poses.items()}
        if poses and self.truth:
            means = np.array([pose.mean for pose in poses.values()])
            with suppress(CrossviewError):  # the truth has none of these frames
                errors = compare(Trajectory.from_planar(np.array(list(poses)), means), self.truth)
                badness = dict(zip(errors.stamps.tolist(), errors.metres.tolist(), strict=True))
        self._suspects = [frames[max(badness, key=badness.__getitem__)][0]] if badness else []

    def _snapshot(self, index: int, view: View, rivals: Rivals) -> Snapshot:
        estimate, site = self.results[index].estimate, self.session.site
        seen = encode(shrink(pictures.overlay(view, estimate, site.rocks_at_hand if site else None), 480), ".jpg", 70)
        laid = pictures.laid_on_map(view, estimate.guess.mean, 256) if estimate.guess else None
        return Snapshot(index, seen, laid and (encode(laid[0], ".webp", 60), laid[1]), rivals)


def cause(result: Result) -> str:
    return result.skipped or result.estimate.cause
