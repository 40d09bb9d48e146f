"""A replayed drive in hindsight: its tracks, their errors, and the stretches that had no pose."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.se3 import Lift
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.geography import Geography
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.pipeline.lifting import lift
from crossview_localiser.settings import Settings
from crossview_localiser.smoothing.smoother import Smoothed, smooth
from crossview_localiser.tools.evaluation.record import Record, cause
from crossview_localiser.tools.evaluation.trajectory_errors import Errors, compare


@dataclass(frozen=True)
class Gap:
    """A run of one camera's frames that have no pose, for one reason."""

    frames: list[int]
    camera: str
    reason: str


@dataclass(frozen=True, eq=False)
class Drive:
    bag: str
    map: str
    settings: Settings
    record: Record
    site: SiteMap
    geography: Geography | None
    findings: list[str]

    @cached_property
    def stamps(self) -> Array:
        return np.array([result.estimate.stamp for result in self.record.results])

    @cached_property
    def poses(self) -> list[Gaussian | None]:
        """Each frame's published pose."""
        return [result.estimate.pose for result in self.record.results]

    @cached_property
    def smoothed(self) -> Smoothed:
        results, is_trusted = self.record.results, self.settings.motion in ("auto", "odometry")
        odometry = [result.odometry if is_trusted else None for result in results]
        height = next(iter(self.record.first_views.values())).mount.height
        return smooth([result.estimate for result in results], odometry, height, self.site.frame.to_ground)

    @cached_property
    def published_track(self) -> Trajectory:
        return self._track(self.poses, [result.estimate.lift for result in self.record.results])

    @cached_property
    def smoothed_track(self) -> Trajectory:
        poses, lifts = self.smoothed.poses, [Lift()] * len(self.stamps)
        if not self.settings.two_d_mode:
            view = next(iter(self.record.first_views.values()))
            views = (replace(view, attitude=attitude) for attitude in self.record.attitudes)
            lifts = [lift(p, v, self.site.elevation) if p else Lift() for p, v in zip(poses, views, strict=True)]
        return self._track(poses, lifts)

    @cached_property
    def errors(self) -> Errors | None:
        return self._scored(self.published_track)

    @cached_property
    def smoothed_errors(self) -> Errors | None:
        return self.errors and self._scored(self.smoothed_track)

    @cached_property
    def worst(self) -> int | None:
        """The frame whose pose lies farthest from the truth or, with no truth, is the least sure."""
        posed = {index: pose for index, pose in enumerate(self.poses) if pose}
        if self.errors:
            stamp = self.errors.stamps[self.errors.metres.argmax()]
            return max(index for index in posed if self.stamps[index] == stamp)
        return max(posed, key=lambda index: posed[index].sigma, default=None)

    @cached_property
    def causes(self) -> list[str]:
        """Why each frame had no pose. Only hindsight can show that the rover had yet to drive onto the map."""
        causes = [cause(result) for result in self.record.results]
        for index, (result, pose) in enumerate(zip(self.record.results, self.smoothed.poses, strict=True)):
            was_usable = not (result.skipped or causes[index].startswith("camera"))
            if causes[index] and was_usable and pose and self.site.frame.beyond_the_edge(pose.mean):
                causes[index] = "off the map"
        return causes

    @cached_property
    def reasons(self) -> Counter[str]:
        """How many frames had no pose for each reason."""
        return Counter(reason for reason, pose in zip(self.causes, self.poses, strict=True) if not pose)

    @cached_property
    def gaps(self) -> list[Gap]:
        results, gaps = self.record.results, []
        for camera in dict.fromkeys(result.camera for result in results):
            own = (index for index, result in enumerate(results) if result.camera == camera)
            gaps += [Gap(list(run), camera, reason) for reason, run in groupby(own, self.causes.__getitem__) if reason]
        return sorted(gaps, key=lambda gap: gap.frames[0])

    def degrees(self, poses: list[Gaussian | None]) -> Array:
        """(n, 2) of latitude and longitude; NaN where there is no pose, or the map has no coordinate system."""
        degrees = np.full((len(poses), 2), np.nan)
        if self.geography and (points := [pose.mean[:2] for pose in poses if pose]):
            degrees[[pose is not None for pose in poses]] = self.geography.to_degrees(np.array(points))
        return degrees

    def summary(self) -> Iterator[str]:
        """Lines for a terminal."""
        for name, poses, errors in (
            ("tracked", self.poses, self.errors),
            ("smoothed", self.smoothed.poses, self.smoothed_errors),
        ):
            yield f"{name} {sum(map(bool, poses))} of {frames(len(poses))}" + (f": {errors}" if errors else "")
        yield from (f"no pose for {frames(count)}: {reason}" for reason, count in self.reasons.most_common(3))
        yield from self.findings

    def _track(self, poses: list[Gaussian | None], lifts: list[Lift]) -> Trajectory:
        """Of cameras that expose together, the last has the word."""
        rigid = {t: each.rigid(pose.mean) for t, pose, each in zip(self.stamps, poses, lifts, strict=True) if pose}
        stamps = sorted(rigid)
        return Trajectory(np.array(stamps), np.array([rigid[stamp] for stamp in stamps]).reshape(-1, 4, 4))

    def _scored(self, track: Trajectory) -> Errors | None:
        """`None` where there is nothing to score: a truth on another clock must not cost the rest of the results."""
        try:
            return compare(track, self.record.truth) if self.record.truth and len(track.stamps) else None
        except CrossviewError as error:
            logging.getLogger(__name__).warning("not scored: %s", error)
            return None


def frames(count: int) -> str:
    return f"{count} frame" + "s" * (count != 1)
