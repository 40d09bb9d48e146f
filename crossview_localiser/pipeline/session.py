"""A drive from its first frame to its last: what the localiser node and `crossview replay` both run."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.gate import Estimate, State
from crossview_localiser.filtering.localiser import Localiser
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.maps.stretch import Stretch
from crossview_localiser.maps.true_scale import at_true_scale
from crossview_localiser.motion.odometry import Odometry
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.findings import findings
from crossview_localiser.sensors.timeline import Chronology
from crossview_localiser.sensors.view import View

_log = logging.getLogger(__name__)

STRAY = "the image's stamp is out of step with the one before it"
Hint = Gaussian | Sequence[float] | None


class Session:
    """Makes the localiser once both a map and the camera's height are known, and restarts it when time does.

    Hints and poses are in the map's own coordinates. The localiser works in true metres, where those differ.
    """

    def __init__(self, factory: Factory, initial_pose: Hint = None, initial_yaw: float | None = None) -> None:
        self._factory, self._initial = factory, (initial_pose, initial_yaw, 0.0)
        self._pending: tuple[Hint, float | None, float] | None = self._initial
        self._chronology, self._height = Chronology(), 0.0
        self.site: SiteMap | None = None
        self.findings: dict[str, str] = {}  # what the drive has shown to be wrong with the set-up
        self.localiser: Localiser | None = None

    @property
    def state(self) -> State:
        if self.localiser is None:
            return "waiting"
        return "searching" if self._pending else self.localiser.gate.state

    @property
    def has_hint(self) -> bool:
        return self._pending is not None and self._pending[0] is not None

    def set_map(self, site: SiteMap) -> None:
        if self.localiser:
            true = at_true_scale(site)
            self.localiser.change_map(true.frame, self._factory.measurements(true, self._height))
        self.site = site

    def particles(self) -> Array:
        poses = self.localiser.belief.poses() if self.localiser else np.zeros((0, 3))
        stretch = self.site and self.site.frame.to_ground
        return stretch.inverse.poses(poses) if stretch else poses

    def restart(self, hint: Hint = None, age: float = 0.0) -> None:
        """From the next view on, start from `hint`, which is `age` seconds old, or search the whole map."""
        self._pending = hint, None, age

    def step(self, view: View, odometry: Odometry | None) -> Estimate | None:
        """`None` for a view that is `STRAY`."""
        verdict = self._chronology.judge(view.stamp)
        if verdict == "stray":
            return None
        if self.site is None:
            return Estimate(view.stamp, "waiting", "no map yet")
        if verdict == "rewound":
            _log.warning("time went back to %.3f: starting again", view.stamp)
            self._pending = self._initial
            if self.localiser:
                self.localiser.health.forget()
        if self.localiser is None:
            _log.info("the camera's mount: %s", view.mount)
            self._height = view.mount.height
            self.localiser = self._factory.localiser(at_true_scale(self.site), self._height)
        stretch = self.site.frame.to_ground
        if self._pending:
            (hint, yaw, age), self._pending = self._pending, None
            hint = hint if hint is None or isinstance(hint, Gaussian) else self.localiser.hint(hint)
            self.localiser.start(*(_on_ground(stretch, hint, yaw) if stretch else (hint, yaw)), age)
        estimate = self.localiser.step(view, odometry)
        if estimate.tilt:
            self.findings = findings(self.localiser, view, self._factory.settings, self.site.frame.resolution)
        guess = stretch.inverse.gaussian(estimate.guess) if stretch and estimate.guess else estimate.guess
        return replace(estimate, guess=guess)


def _on_ground(stretch: Stretch, hint: Gaussian | None, yaw: float | None) -> tuple[Gaussian | None, float | None]:
    return hint and stretch.gaussian(hint), None if yaw is None else float(stretch.yaw(yaw))
