"""The views that the filter takes in, each with what it costs nothing to keep and what is worked out on demand."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.particles import log_sum
from crossview_localiser.measurement.measurement import Match, Observation
from crossview_localiser.motion.steps import Step
from crossview_localiser.sensors.view import View

WINDOW = 8  # keyframes on which tracks are compared


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a keyframe says of a track. The match is of the base."""

    match: Match
    measurement: int  # the one that matched best
    vouches: bool = True  # it fits well enough to give a pose
    slip: float = 0.0  # the log probability of the fault in the motion that it takes, if any


@dataclass(frozen=True, eq=False)
class Keyframe:
    """Every track meets the same measurements of it, so that their ratios can be compared."""

    number: int
    view: View
    step: Step  # from the keyframe before
    novelty: float  # the share of it that is new to its camera
    observe: Callable[[int, bool], Observation | None]  # by a measurement's number, briefly or not; keeps its answers
    asked: tuple[int, ...]
    is_brief: bool = False

    @property
    def sees(self) -> bool:
        return any(self.observe(n, self.is_brief) for n in self.asked)

    def only(self, measurement: int) -> "Keyframe":
        return replace(self, asked=(measurement,)) if measurement in self.asked else self

    def match(self, prior: Gaussian) -> Evidence | None:
        """Any measurement may fail on this ground, and all look at the same pixels. So their ratios are averaged."""
        camera = prior.moved(self.view.viewpoint)
        matches = {n: seen.match(camera) for n in self.asked if (seen := self.observe(n, self.is_brief))}
        if not matches:
            return None
        best = max(matches, key=lambda n: matches[n].ratio)
        ratio = log_sum(np.array([each.ratio for each in matches.values()])) - math.log(len(matches))
        return self.evidence(replace(matches[best], ratio=ratio), best)

    def evidence(self, of_camera: Match, measurement: int) -> Evidence:
        return Evidence(of_camera.moved(se2.inverse(self.view.viewpoint)), measurement)


Window = tuple[Keyframe, ...]
"""The last few keyframes, the newest last."""
