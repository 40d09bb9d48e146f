"""The particle filter's step: views in, estimates out."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crossview_localiser.filtering.belief import Belief, Hypothesis
from crossview_localiser.filtering.calibration import Calibration
from crossview_localiser.filtering.fusion import Observations, Update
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
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings

_FAILURE = 0.003, 0.1, 0.6  # that a measurement fails while another works: at least, at first and at most
_CONVINCING = 1.5  # a log-likelihood ratio below which somewhere else might explain the view better


class Localiser:
    """The belief is that of the last view which *counted*.

    Every frame is weighed against it, but one counts only if the rover has moved or the frame changes the answer.
    So neither a fast camera nor a parked rover makes the filter surer.
    """

    belief: Belief
    update_requested: bool  # the next view counts even if nothing has moved

    def __init__(
        self, settings: Settings, frame: MapFrame, measurements: Sequence[Measurement], camera_height: float
    ) -> None:
        self._settings, self._height = settings, camera_height
        self._rng = np.random.default_rng(settings.random_seed)
        self._counts = min(settings.min_particles, settings.max_particles), settings.max_particles
        self.motion, self.calibration = Motion(settings, camera_height), Calibration(settings.calibration)
        self.health = CameraHealth(settings.health)
        self._use(frame, measurements)
        self.start()

    def step(self, view: View, odometry: Odometry | None = None) -> Estimate:
        view = self.calibration.corrected(view)
        step = self.motion.since_key(view, odometry)
        self.health.judge(view, self.motion.is_parked(step))
        moved = self.update_requested or self.motion.has_moved(view, step)
        usable = self.health.condition == "good" and (moved or (self._checks_every_frame and self.motion.is_due(view)))
        observations = self.observe(view) if usable else None
        belief = self._updated(step, observations) if moved or observations else self.belief
        counts = moved or self._is_news(belief, step)
        if counts:
            self.belief, self.update_requested = belief, False
            self.search.use(observations, step.motion)
        if self.health.has_failed:
            self.belief = self.belief.doubted()
        self.belief = self._searched(self.belief)
        uncertainty = self.calibration.pose_covariance(view)
        estimate = self.gate.report(view.stamp, self.belief, step, None if counts else step, uncertainty)
        if counts:
            estimate = self._learn(view, odometry, step, observations, estimate)
        return replace(estimate, motion="frozen" if self.health.has_failed else self.motion.source)

    def start(self, hint: Gaussian | None = None, yaw: float | None = None, trust: float = 1.0) -> None:
        """Forget where the rover is. A hint still has to be confirmed by a view; `trust` is 1 for a fresh one."""
        settings = self._settings
        self.belief, self.update_requested, self.gate.state = Belief(settings.belief), True, "searching"
        self.search.restart(None if yaw is None else (yaw, math.radians(settings.initial_sigma_deg)))
        self.motion.forget()
        if hint is not None:
            particles, head_start = (
                Particles.even(hint.sample(self._counts[1], self._rng)),
                math.log(trust * settings.belief.hint_odds),
            )
            place = Hypothesis(particles, math.log(trust), self.radius, head_start=max(0.0, head_start), fresh=True)
            self.belief = Belief(settings.belief, (place,))
            self.search.start_near(hint.mean)

    def hint(self, pose: Sequence[float]) -> Gaussian:
        """A pose that a user gives, with the uncertainty that such a pose deserves."""
        metres = self._settings.initial_sigma or float(np.hypot(0.12, self.radius))
        return Gaussian.around(np.array(pose), metres, math.radians(self._settings.initial_sigma_deg))

    def change_map(self, frame: MapFrame, measurements: Sequence[Measurement]) -> None:
        """Carry the best guess over to a newer map, as a hint."""
        best = self.belief.best
        self._use(frame, measurements)
        self.start(best and self.hint(best.pose.mean.tolist()), trust=1.0 if self.belief.is_sure else 1e-3)

    def camera_fell_silent(self) -> Estimate:
        self.health.condition, self.belief, self.update_requested = "silent", self.belief.doubted(), True
        return self.gate.report(math.nan, self.belief, self.motion.still, None, np.zeros((3, 3)))

    def observe(self, view: View) -> Observations | None:
        each = {n: seen for n, measurement in enumerate(self._measurements) if (seen := measurement.observe(view))}
        return Observations(each, tuple(self._failure), view.viewpoint) if each else None

    def next_places(self) -> list[Hypothesis]:
        """What the search finds in its next region."""
        prior = math.log(self._settings.belief.map_probability)
        return [Hypothesis(new.particles, new.ratio + prior, self.radius, new, new.floor) for new in self.search.next()]

    def _use(self, frame: MapFrame, measurements: Sequence[Measurement]) -> None:
        self._measurements, self._failure = measurements, [_FAILURE[1]] * len(measurements)
        self._guided = self._settings.filter == "guided"
        self._checks_every_frame = self._guided and all(each.is_quick for each in measurements)
        self.radius = min(each.convergence_radius for each in measurements)
        side = min(each.search_side for each in measurements)
        self.search = Search(frame, side, 2 * self._height, self._counts[0] // 2, self._rng)
        self.gate = Gate(self._settings.gate, self.search, self.health)

    def _updated(self, step: Step, observations: Observations | None) -> Belief:
        """Predict and weigh each hypothesis. `filter=bootstrap` weighs only the predicted particles, as the paper does."""
        posteriors: list[tuple[Particles, Update | None]] = []
        for each in self.belief.hypotheses:
            predicted = each.particles.resampled(self._counts[1], self._rng).moved(
                step.sample(self._counts[1], self._rng)
            )
            if observations and self._guided:
                prior = each.particles.predicted(step.modes)
                posteriors.append((predicted, update(prior, observations, self._counts, not each.proven, self._rng)))
            else:
                posteriors.append(
                    (
                        predicted,
                        observations and observations.weigh(predicted.poses, predicted.log_weights, not each.proven),
                    )
                )
        x, y, yaw = step.motion.mean
        change = math.hypot(x, y) / (self._settings.belief.correlation_length * self._height) + abs(yaw)
        return self.belief.updated(posteriors, 1 - math.exp(-change))

    def _is_news(self, belief: Belief, step: Step) -> bool:
        """Whether a frame between updates changes what is believed, or shows that the rover is not where predicted."""
        before, after = self.belief.best, belief.best
        if belief is self.belief or not (before and after):
            return False
        predicted = before.pose.moved(step.motion.mean)
        astray = math.dist(predicted.mean[:2], after.pose.mean[:2]) > self.radius / 4 and after.ratio > -belief.misfit
        return belief.is_sure != self.belief.is_sure or (belief.is_sure and astray)

    def _searched(self, belief: Belief) -> Belief:
        best = belief.best
        settled = best and (not self._guided or (belief.is_sure and not best.unsearched and best.ratio > _CONVINCING))
        if settled or not self.search.remaining:
            return belief if self._guided else belief.with_places([], 1.0)
        return belief.with_places(self.next_places(), 1 / len(self.search))

    def _learn(
        self, view: View, odometry: Odometry | None, step: Step, observations: Observations | None, estimate: Estimate
    ) -> Estimate:
        """From a view that counted and was placed, learn the faults of the odometry, the measurements and the camera."""
        best = self.belief.best
        last = best.last if best and observations else None
        fix = best.pose if best and last and last.ratio > 0 and estimate.pose else None
        self.motion.advance(view, odometry, step, fix)
        if not (fix and last and observations):
            return replace(estimate, ratio=last.ratio if last else math.nan)
        self.search.heading = None
        for n, working in last.working.items():
            self._failure[n] = float(np.clip(0.6 * self._failure[n] + 0.4 * (1 - working), *_FAILURE[::2]))
        return replace(estimate, ratio=last.ratio)
