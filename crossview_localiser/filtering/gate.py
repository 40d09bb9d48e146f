"""The one place that sets a state, gives a pose, or says why there is none."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from crossview_localiser.filtering.belief import Belief
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.se3 import Lift
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.sensors.health import CameraHealth
from crossview_localiser.settings import GateSettings

State = Literal["waiting", "searching", "tracking", "coasting", "lost"]
PLACED = "tracking", "coasting"  # the states in which map -> odom is published
_SHORT_WAY = 3.0  # camera heights that a pose may coast by default


@dataclass(frozen=True, eq=False)
class Estimate:
    stamp: float
    state: State
    reason: str = ""  # why there is no pose
    guess: Gaussian | None = None  # the best there is, believed or not
    ratio: float = float("nan")  # the view's log-likelihood ratio against chance, if it is a keyframe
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


@dataclass(frozen=True, eq=False)
class Situation:
    """What the gate judges a frame by."""

    belief: Belief
    pose: Gaussian | None  # the best track's, at this frame
    source: int
    health: CameraHealth
    is_measured: bool  # the motion that led here
    odometer: float  # metres
    vetted: float  # the share of the map that has been searched for a rival of the best track
    covered: float  # and for any place at all


@dataclass(eq=False)
class Gate:
    settings: GateSettings
    frame: MapFrame
    height: float
    state: State = "searching"
    _odometer: float = 0.0  # at the last pose

    def judge(self, now: Situation) -> tuple[State, str]:
        """The frame's state, and why it has no pose. One that is `waiting` leaves the filter's own state alone."""
        belief, reason = now.belief, self._objection(now)
        is_held = self.state in ("tracking", "coasting")
        if not reason:
            self.state, self._odometer = "tracking", now.odometer
        elif (
            is_held and belief.best and belief.best.score > 0 and belief.vouchers and now.source not in belief.vouchers
        ):
            return "waiting", reason
        elif self.state != "searching":
            self.state = "coasting" if is_held and self._may_coast(now) else "lost"
        return self.state, reason

    def _may_coast(self, now: Situation) -> bool:
        belief, way = now.belief, now.odometer - self._odometer
        if not (track := belief.anchored) or (belief.is_decided and track is not belief.best):
            return False
        if self.settings.coasting_distance is not None:
            return way <= self.settings.coasting_distance and now.health.condition != "silent"
        is_unopposed = track.score > 0 and track is belief.best and belief.margin > belief.model.sure
        return is_unopposed and now.is_measured and not now.health.has_failed and way <= _SHORT_WAY * self.height

    def _objection(self, now: Situation) -> str:
        belief, pose, settings = now.belief, now.pose, self.settings
        is_held = now.is_measured and self.state in ("tracking", "coasting")
        limit = belief.model.radius * (settings.coasting_factor if is_held else 1)
        is_sharp = pose and pose.sigma < limit and pose.yaw_sigma < np.radians(settings.max_yaw_sigma_deg)
        is_vouched_for = now.source in belief.vouchers
        if now.health.condition in ("dark", "frozen", "silent"):
            return now.health.fault
        if belief.is_decided and now.vetted == 1 and is_vouched_for and is_sharp:
            return ""
        if (last := belief.anchored) and not is_vouched_for and self.frame.beyond_the_edge(last.pose.mean):
            return "off the map"
        if not (belief.window and belief.window[-1].sees) or (belief.is_decided and not (is_vouched_for and is_sharp)):
            return "too little in view"
        if belief.is_contested:
            return "two places fit"
        is_real = bool(belief.best and belief.best.score > 0)
        if (share := now.vetted if is_real else now.covered) < 1:
            return f"still searching: {min(share, 0.99):.0%} of the map covered"
        return "confirming a place" if is_real and is_vouched_for else "nothing fits"
