"""The one place that sets a state, gives a pose, or says why there is none."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.belief import Belief
from crossview_localiser.filtering.search import Search
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.se3 import Lift
from crossview_localiser.motion.steps import Step
from crossview_localiser.sensors.health import CameraHealth
from crossview_localiser.settings import GateSettings

State = Literal["waiting", "searching", "tracking", "lost"]


@dataclass(frozen=True, eq=False)
class Estimate:
    stamp: float
    state: State
    reason: str = ""  # why there is no pose
    guess: Gaussian | None = None  # the best there is, believed or not
    ratio: float = float("nan")  # the view's log-likelihood ratio against chance, if the view counted
    tilt: tuple[float, float] | None = None  # the camera's roll and pitch against the ground, beyond the mount's
    motion: str = "none"
    lift: Lift = field(default_factory=Lift)

    @property
    def pose(self) -> Gaussian | None:
        """The pose of the base, only where it is safe to drive on."""
        return self.guess if self.state == "tracking" else None

    @property
    def cause(self) -> str:
        """The reason without its figures."""
        return self.reason.partition(":")[0]


@dataclass(eq=False)
class Gate:
    settings: GateSettings
    search: Search
    state: State = "searching"

    def report(
        self, stamp: float, belief: Belief, health: CameraHealth, step: Step, pending: bool, calibration: Array
    ) -> Estimate:
        """`step` led to this frame, and is `pending` if the belief has yet to be moved by it.

        `calibration` is the covariance, in the base's frame, that doubt about the camera adds.
        """
        pose = best.pose if (best := belief.best) else None
        if pose and pending:
            pose = pose.moved(step.motion.mean, step.motion.covariance)
        reason = self._objection(belief, health, pose, coasting=step.measured and self.state == "tracking")
        self.state = "tracking" if not reason else "searching" if self.state == "searching" else "lost"
        if best and pose:
            # The filter takes views as independent, though they share the map's faults.
            covariance = self.settings.variance_factor * pose.covariance + best.floor * np.eye(3)
            pose = Gaussian(pose.mean, covariance).moved(np.zeros(3), calibration)
        return Estimate(stamp, self.state, reason, pose)

    def pass_over(self, stamp: float, health: CameraHealth) -> Estimate:
        """For a useless frame while another camera works. It gives no pose and leaves the state alone."""
        return Estimate(stamp, "waiting", health.fault)

    def _objection(self, belief: Belief, health: CameraHealth, pose: Gaussian | None, coasting: bool) -> str:
        best, settings = belief.best, self.settings
        limit = best.radius * (settings.coasting_factor if coasting else 1) if best else 0
        sharp = pose and pose.sigma < limit and pose.yaw_sigma < np.radians(settings.max_yaw_sigma_deg)
        unconfirmed = best and best.proven and best.ratio < -belief.misfit
        outside = self.search.frame.beyond_the_edge(pose.mean) if pose and unconfirmed else 0.0
        if belief.is_sure and sharp and not health.has_failed and outside < self.search.margin:
            return ""
        if health.condition in ("dark", "frozen", "silent"):
            return health.fault
        doubts = belief.open_doubts
        if outside:
            return "off the map"
        if not self.search.has_view or not doubts:
            return "too little in view"
        if best and "rivals" in doubts and (belief.hypotheses[1].log_odds > 0 or (best.fresh and best.ratio > 0)):
            return "two places fit"
        covered = 1 - best.unsearched if best and best.log_odds > 0 else self.search.covered
        if covered < 0.999:
            return f"still searching: {covered:.0%} of the map covered"
        return "confirming a place" if best and best.log_odds >= 0 and best.ratio > 0 else "nothing fits"
