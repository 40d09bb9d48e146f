"""The particle filter's step: views in, estimates out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crossview_localiser.filtering.belief import Belief, Hypothesis
from crossview_localiser.filtering.calibration import SelfCalibration
from crossview_localiser.filtering.fusion import Observations
from crossview_localiser.filtering.gate import Estimate, Gate
from crossview_localiser.filtering.particles import Particles
from crossview_localiser.filtering.search import Search
from crossview_localiser.filtering.update import update
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.measurement.measurement import Measurement
from crossview_localiser.motion.odometry import Odometry
from crossview_localiser.motion.sources import Motion
from crossview_localiser.motion.steps import Step
from crossview_localiser.sensors.health import CameraHealth
from crossview_localiser.sensors.view import DIFFERENT, View
from crossview_localiser.settings import Settings

_FAILURE = 0.003, 0.1, 0.6  # that a measurement fails while another works: at least, at first and at most
_NOW_AND_THEN = 4  # views that count
_CONVINCING = 1.5  # a log-likelihood ratio below which somewhere else might explain the view better


class Localiser:
    """The belief is that of the last view which *counted*.

    Every frame is weighed against it, but one counts only if the rover has moved or the frame changes the answer.
    So neither a fast camera nor a parked rover makes the filter surer.
    """

    belief: Belief
    gate: Gate
    _weighed: View | None = None
    _counted = 0
    update_requested: bool  # the next view counts even if nothing has moved

    def __init__(
        self, settings: Settings, frame: MapFrame, measurements: Sequence[Measurement], camera_height: float
    ) -> None:
        self._settings, self._height = settings, camera_height
        self._rng = np.random.default_rng(settings.random_seed)
        self._counts = min(settings.min_particles, settings.max_particles), settings.max_particles
        self.motion, self.calibration = Motion(settings, camera_height), SelfCalibration(settings.calibration)
        self.health = CameraHealth(settings.health)
        self._use(frame, measurements)
        self.start()

    def step(self, view: View, odometry: Odometry | None = None) -> Estimate:
        view = self.calibration.corrected(view)
        step = self.motion.since_key(view, odometry)
        self.health.judge(view, self.motion.is_parked(step))
        moved = self.update_requested or self.motion.has_moved(view, step)
        observations = self.observe(view) if self.health.is_usable and (moved or self._needs_check(view)) else None
        belief = self._updated(step, observations) if moved or observations else self.belief
        counts = moved or belief.is_news(self.belief, step.motion.mean)
        if counts:
            self.belief, self.update_requested = belief, False
            self.search.use(observations, step.motion)
        self.belief = self.belief.doubted() if self.health.has_failed else self._searched(self.belief)
        details = self._learn(view, odometry, step, observations) if counts else {}
        camera = self.calibration.pose_covariance(view)
        estimate = self.gate.report(view.stamp, self.belief, step, not counts, camera)
        return replace(estimate, motion=self.motion.source, **details)

    def start(self, hint: Gaussian | None = None, yaw: float | None = None, age: float = 0.0) -> None:
        """Forget where the rover is. A hint, which is `age` seconds old, still has to be confirmed by a view."""
        settings = self._settings
        self.belief, self.update_requested = Belief(settings.belief), True
        self.gate = Gate(settings.gate, self.search, self.health)
        self.search.restart(None if yaw is None else (yaw, math.radians(settings.initial_sigma_deg)))
        self.motion.forget()
        if hint is not None:
            particles = Particles.even(hint.sample(self._counts[1], self._rng))
            self.belief = self.belief.with_hint(particles, self.radius, age)
            self.search.start_near(hint.mean)

    def hint(self, pose: Sequence[float]) -> Gaussian:
        """A pose that a user gives, with the uncertainty that such a pose deserves."""
        metres = self._settings.initial_sigma or float(np.hypot(0.12, self.radius))
        return Gaussian.around(np.array(pose), metres, math.radians(self._settings.initial_sigma_deg))

    def change_map(self, frame: MapFrame, measurements: Sequence[Measurement]) -> None:
        """Carry the best guess over to a newer map, as a hint."""
        best = self.belief.best
        self._use(frame, measurements)
        hint = self.hint(best.pose.mean.tolist()) if best else None
        self.start(hint, age=0.0 if self.belief.is_sure else math.inf)

    def camera_fell_silent(self) -> Estimate:
        self.health.condition, self.belief, self.update_requested = "silent", self.belief.doubted(), True
        return self.gate.report(math.nan, self.belief, self.motion.still, False, np.zeros((3, 3)))

    def observe(self, view: View) -> Observations | None:
        """While the rover is being tracked, a measurement that keeps failing is tried only now and then."""
        relaxed, self._weighed = self.belief.is_sure and self._counted % _NOW_AND_THEN, view
        tried = [
            n
            for n, failure in enumerate(self._failure)
            if not (relaxed and failure == _FAILURE[2] > min(self._failure))
        ]
        each = {n: seen for n in tried if (seen := self._measurements[n].observe(view))}
        return Observations(each, tuple(self._failure), view.viewpoint) if each else None

    def next_places(self) -> list[Hypothesis]:
        """What the search finds in its next region."""
        prior, best = math.log(self._settings.belief.map_probability), self.belief.best
        found = self.search.next(best.last if best and best.log_odds > 0 else None)
        return [Hypothesis(new.particles, new.ratio + prior, self.radius, new, new.floor) for new in found]

    def _use(self, frame: MapFrame, measurements: Sequence[Measurement]) -> None:
        self._measurements, self._failure = measurements, [_FAILURE[1]] * len(measurements)
        self._guided = self._settings.filter == "guided"
        self.radius = min(each.convergence_radius for each in measurements)
        side = min(each.search_side for each in measurements)
        self.search = Search(frame, side, 2 * self._height, self._counts[0] // 2, self._rng)

    def _needs_check(self, view: View) -> bool:
        """Whether to weigh a frame between updates: wheels spin, odometry freezes and rovers are carried off."""
        if not (self._guided and self.motion.is_due(view) and all(each.is_quick for each in self._measurements)):
            return False
        last, period = self._weighed, 0.98 * self._settings.belief.check_period
        return not (last and 0 < view.stamp - last.stamp < period and last.likeness(view) > DIFFERENT)

    def _updated(self, step: Step, observations: Observations | None) -> Belief:
        posteriors, most = [], self._counts[1]
        for each in self.belief.hypotheses:
            predicted, weighed = each.particles.resampled(most, self._rng).moved(step.sample(most, self._rng)), None
            if observations and self._guided:
                prior, expected = each.particles.predicted(step.modes), each.ratio if each.log_odds >= 0 else -np.inf
                weighed = update(prior, observations, self._counts, each.proven, expected, self._rng)
            elif observations:  # the paper's filter weighs only the predicted particles
                weighed = observations.weigh(predicted.poses, predicted.log_weights, not each.proven)
            posteriors.append((predicted, weighed))
        return self.belief.updated(posteriors, self._novelty(step))

    def _novelty(self, step: Step) -> float:
        """The share of the view that a step makes new."""
        x, y, yaw = step.motion.mean
        return 1 - math.exp(-math.hypot(x, y) / (self._settings.belief.correlation_length * self._height) - abs(yaw))

    def _searched(self, belief: Belief) -> Belief:
        best = belief.best
        if best and not self._guided:
            return belief.with_places([], 1.0)
        if not self.search.remaining or (best and belief.is_sure and not best.unsearched and best.ratio > _CONVINCING):
            return belief
        return belief.with_places(self.next_places(), 1 / len(self.search))

    def _learn(self, view: View, odometry: Odometry | None, step: Step, seen: Observations | None) -> dict[str, Any]:
        """From a view that counted, learn the faults of the odometry, the measurements and the camera.

        Returns what the estimate should say of the view.
        """
        best, self._counted = self.belief.best, self._counted + 1
        last = best.last if best and seen else None
        fix = best.pose if best and last and last.ratio > 0 and self.belief.is_sure else None
        self.motion.advance(view, odometry, step, fix)
        details: dict[str, Any] = {"ratio": last.ratio} if last else {}
        if fix and last and seen:
            self.search.heading = None
            for n, working in last.working.items():
                self._failure[n] = float(np.clip(0.6 * self._failure[n] + 0.4 * (1 - working), *_FAILURE[::2]))
            every = 1 if self.calibration.is_young else _NOW_AND_THEN
            if self._counted % every == 0 and (distortion := seen.distortion(fix.mean, last.working)):
                shift = self.calibration.learn(view, distortion, min(1.0, every * self._novelty(step)))
                self.belief, details["tilt"] = self.belief.shifted(shift), self.calibration.tilt
                self.motion.shift_fix(shift)
        return details
