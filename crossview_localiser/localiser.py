"""The localiser: views in, estimates out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from crossview_localiser.filtering.hypotheses import Hypotheses
from crossview_localiser.filtering.lookout import Lookout
from crossview_localiser.filtering.motion import Motion
from crossview_localiser.filtering.odometry import Odometry
from crossview_localiser.filtering.repeats import Repeats
from crossview_localiser.filtering.search import Sweep
from crossview_localiser.filtering.steps import Step
from crossview_localiser.filtering.weighing import Evidence
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.map_frame import MapFrame
from crossview_localiser.measurement.measurement import Measurement
from crossview_localiser.settings import Settings
from crossview_localiser.view import View

State = Literal["waiting", "searching", "tracking", "lost"]
_COASTING = 3.0  # on measured motion a fix may spread to this many times what counts as found
_HEADING = 0.15  # radians of doubt beyond which no pose is fit to drive on
_SHARED_ERRORS = 1.8  # the filter takes views as independent, though they share the map's faults


@dataclass(frozen=True, eq=False)
class Estimate:
    stamp: float
    state: State
    guess: Gaussian | None = None  # the best there is, believed or not
    fit: float = float("nan")  # how much likelier than chance the view is, as a logarithm; NaN if not weighed
    tilt: tuple[float, float] | None = None
    motion: str = "none"

    @property
    def pose(self) -> Gaussian | None:
        """The pose of the base, only where it is safe to drive on."""
        return self.guess if self.state == "tracking" else None


class Localiser:
    state: State
    update_requested: bool  # the next view counts even if nothing has moved
    _key: Gaussian | None  # the best guess at the last view that counted
    _evidence: Evidence | None  # that view
    _unsearched = 0  # the regions of the map that it has not been tried in

    def __init__(
        self, settings: Settings, frame: MapFrame, measurements: Sequence[Measurement], camera_height: float
    ) -> None:
        self._settings, self._height = settings, camera_height
        self.motion = Motion(settings, camera_height)
        self._rng = np.random.default_rng(settings.random_seed)
        self._use(frame, measurements)
        self.start()

    def step(self, view: View, odometry: Odometry | None = None) -> Estimate:
        step = self.motion.since_key(view, odometry)
        repeat = self._repeats.judge(view, odometry, self.motion.model)
        if repeat == "frozen":
            self.interrupt()
            self.update_requested = True
            return Estimate(view.stamp, self.state, motion=repeat)
        if repeat == "repeated" and not self.update_requested:
            return self._between_updates(view, step)
        if not self.motion.has_moved(view, step):
            surprise = self._surprise(view, step)
            if not (surprise or self.update_requested or self.motion.sees_anew(view, step)):
                return self._between_updates(view, step)
            step = surprise or step
        return self._update(view, odometry, step)

    def _update(self, view: View, odometry: Odometry | None, step: Step) -> Estimate:
        """Let a view count: predict, weigh, search, estimate and judge."""
        self.update_requested = False
        self.hypotheses.predict(step)
        self._evidence, self._unsearched = self.observe(view), len(self.sweep)
        if self._evidence:
            self.hypotheses.weigh(self._evidence)
        self._search_and_judge(coasting=step.measured)

        best = self.hypotheses.all[0] if self.hypotheses.all and self._evidence else None
        fixed = best and best.fit > 0 and self.state == "tracking"
        self.motion.advance(view, odometry, step, self._key if fixed else None)
        fit, tilt = (best.fit, best.tilt) if best else (float("nan"), None)
        return Estimate(view.stamp, self.state, self._reported(self._key), fit, tilt, self.motion.source)

    def start(self, hint: Gaussian | None = None, yaw: float | None = None) -> None:
        """Forget where the rover is. A hint or a heading still has to be confirmed by a view."""
        heading = None if yaw is None else (yaw, float(np.radians(self._settings.initial_sigma_deg)))
        self.hypotheses.start(hint, heading)
        self.motion.forget()
        self._repeats = Repeats()
        self.state = "searching"
        self.update_requested = False
        self._key = self._evidence = None

    def hint(self, pose: Sequence[float]) -> Gaussian:
        """A pose that a user gives, with the doubt that such a pose deserves."""
        metres = self._settings.initial_sigma or float(np.hypot(0.12, self.precision))
        return Gaussian.around(np.array(pose), metres, float(np.radians(self._settings.initial_sigma_deg)))

    def change_map(self, frame: MapFrame, measurements: Sequence[Measurement]) -> None:
        """Carry the best guess over to a newer map, as a hint."""
        self._use(frame, measurements)
        self.hypotheses.start(self.hint(self._key.mean.tolist()) if self._key else None)
        self.state, self.update_requested = "searching", True

    def interrupt(self) -> None:
        """Stop believing the pose until a view confirms it again, as when the camera has stalled."""
        if self.state == "tracking":
            self.state = "lost"
            if self._key:
                self.hypotheses.lose(self._key.mean)

    def observe(self, view: View) -> Evidence | None:
        observations = [seen for measurement in self._measurements if (seen := measurement.observe(view))]
        return Evidence(observations, view.viewpoint) if observations else None

    def _use(self, frame: MapFrame, measurements: Sequence[Measurement]) -> None:
        settings, self._measurements = self._settings, measurements
        self.precision = measurements[0].precision
        self._floor = Gaussian.around(np.zeros(3), *measurements[0].floor).covariance
        self.sweep = Sweep(frame, min(measurement.search_side for measurement in measurements), 2 * self._height)
        counts = min(settings.min_particles, settings.max_particles), settings.max_particles
        guided, sharpest = settings.filter == "guided", measurements[0]
        self.hypotheses = Hypotheses(self.sweep, counts, self.precision, guided, self._rng)
        self._lookout = Lookout(sharpest, self._height, settings.random_seed) if guided and sharpest.is_quick else None

    def _search_and_judge(self, coasting: bool) -> None:
        hypotheses, leader = self.hypotheses, self.hypotheses.all[:1]
        if self._evidence and self._unsearched and hypotheses.in_doubt:
            self._unsearched -= 1
            hypotheses.search(self._evidence)
        coasting = coasting and self.state == "tracking" and leader == hypotheses.all[:1]
        self._key = hypotheses.all[0].particles.estimate(self.precision) if hypotheses.all else None
        limit = self.precision * (_COASTING if coasting else 1.0)
        if self._key and hypotheses.confirmed and self._key.spread < limit and self._key.yaw_spread < _HEADING:
            self.state = "tracking"
        else:
            self.interrupt()

    def _surprise(self, view: View, step: Step) -> Step | None:
        """The step with which a view counts after all: it disputes the pose, or follows a bad frame that lost it."""
        if not (self._lookout and self._key):
            return None
        if self.state == "tracking":
            return self._lookout.objection(view, self._key, step)
        misfitted = self.state == "lost" and self.hypotheses.all[0].fit < 0
        return step if misfitted and self._lookout.confirms(view, self._key, step) else None

    def _between_updates(self, view: View, step: Step) -> Estimate:
        if self.state != "tracking":  # a parked rover goes on searching a large map with the view that it has
            self._search_and_judge(coasting=False)
        guess = self._key and self._key.moved(step.motion.mean, step.motion.covariance)
        return Estimate(view.stamp, self.state, self._reported(guess), motion=self.motion.source)

    def _reported(self, pose: Gaussian | None) -> Gaussian | None:
        """Shadows that scatter the map's rocks also drag them all one way, by about as much."""
        if pose is None:
            return None
        drag = self.hypotheses.all[0].scatter
        return Gaussian(pose.mean, _SHARED_ERRORS * pose.covariance + self._floor + np.diag([drag, drag, 0]) ** 2)
