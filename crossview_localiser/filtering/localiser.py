"""The particle filter's step: views in, estimates out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crossview_localiser.filtering.belief import Belief, Hypothesis
from crossview_localiser.filtering.channel import Channel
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
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings

_CONVINCING = 1.5  # a log-likelihood ratio below which somewhere else might explain the view better
_EAGER_EFFORT = 4  # passes: until it has run so many, a frame of an eager search goes on to another region
_NO_HEADING, _FIX_SIGMA = 1.0, 3.0  # a hint's sigma in radians from which it gives only a place; metres for such a one


class Localiser:
    """The belief is that of the last view which *counted*.

    Every frame is weighed against it, but one counts only if the rover has moved or the frame changes the answer.
    So neither a fast camera nor a parked rover makes the filter surer.
    """

    belief: Belief
    gate: Gate
    update_requested: bool  # the next view counts even if nothing has moved

    def __init__(self, settings: Settings, frame: MapFrame, channels: dict[int, Channel]) -> None:
        """`channels` has one for each `View.source` so far. Lengths scale with the first one's height."""
        self._settings, self.channels = settings, channels
        self._first = next(iter(channels.values()))
        self._rng = np.random.default_rng(settings.random_seed)
        self._counts = min(settings.min_particles, settings.max_particles), settings.max_particles
        self._guided = settings.filter == "guided"
        self.motion = Motion(settings, self._first.height)
        self._use(frame)
        self.start()

    def step(self, view: View, odometry: Odometry | None = None) -> Estimate:
        channel = self.channels[view.source]
        view = channel.calibration.corrected(view)
        step = self.motion.since_key(view, odometry)
        channel.health.judge(view, self.motion.is_parked(view, step))
        if not channel.health.is_usable and any(each.health.sees_at(view.stamp) for each in self.channels.values()):
            return self.gate.pass_over(view.stamp, channel.health)
        moved = not view.is_glance and (self.update_requested or self.motion.has_moved(view, step))
        observations, belief = self._weighed(channel, view, step, moved)
        counts = moved or belief.is_news(self.belief, step.motion.mean)
        if counts:
            self.belief, self.update_requested = belief, False
            self.search.use(observations, step.motion)
        if channel.health.has_failed:
            self.belief = self.belief.doubted()
        else:
            self._search()
        details = self._learn(view, odometry, step, observations) if counts else {}
        doubt = np.mean([each.calibration.pose_covariance for each in self.channels.values()], axis=0)
        estimate = self.gate.report(view.stamp, self.belief, channel.health, step, not counts, doubt)
        return replace(estimate, motion=self.motion.source, **details)

    def start(self, hint: Gaussian | None = None, yaw: float | None = None, age: float = 0.0) -> None:
        """Forget where the rover is. A hint, which is `age` seconds old, still has to be confirmed by a view."""
        settings = self._settings
        self.belief, self.update_requested = Belief(settings.belief), True
        self.gate = Gate(settings.gate, self.search)
        self.search.restart(None if yaw is None else (yaw, math.radians(settings.initial_sigma_deg)))
        self.motion.forget()
        self._vicinity = hint if hint and hint.yaw_sigma > _NO_HEADING else None
        if hint:
            self.search.start_near(hint.mean)
        if hint and not self._vicinity:
            particles = Particles.even(hint.sample(self._counts[1], self._rng))
            self.belief = self.belief.with_hint(particles, self.radius, age)

    def hint(self, pose: Sequence[float]) -> Gaussian:
        """A pose that a user gives, or only its x and y, with the uncertainty that such a one deserves."""
        if len(pose) == 2:
            return Gaussian.around(np.array([*pose, 0]), self._settings.initial_sigma or _FIX_SIGMA, math.pi)
        metres = self._settings.initial_sigma or float(np.hypot(0.12, self.radius))
        return Gaussian.around(np.array(pose), metres, math.radians(self._settings.initial_sigma_deg))

    def change_map(self, frame: MapFrame, measurements: dict[int, Sequence[Measurement]]) -> None:
        """Carry the best guess over to a newer map, as a hint."""
        for source, channel in self.channels.items():
            channel.use(measurements[source])
        self._use(frame)
        hint = self.hint(best.pose.mean.tolist()) if (best := self.belief.best) else None
        self.start(hint, age=0.0 if self.belief.is_sure else math.inf)

    def retune(self, settings: Settings) -> None:
        """Take new thresholds, and keep the belief."""
        self._settings = self.motion.settings = settings
        self.belief, self.gate.settings = replace(self.belief, settings=settings.belief), settings.gate
        self.search.settings = settings.belief
        for channel in self.channels.values():
            channel.settings, channel.health.settings = settings, settings.health

    def camera_fell_silent(self) -> Estimate:
        for channel in self.channels.values():
            channel.health.condition = "silent"
        self.belief, self.update_requested = self.belief.doubted(), True
        return self.gate.report(math.nan, self.belief, self._first.health, self.motion.still, False, np.zeros((3, 3)))

    def next_places(self) -> tuple[list[Hypothesis], float]:
        """What the search finds in its next slice, and the share of the map that this has added to the searched."""
        settings, best, near = self._settings.belief, self.belief.best, self._vicinity
        leader = best if best and best.log_odds > 0 else None
        prior = math.log(settings.map_probability)
        updates, share = self.search.next(leader.last if leader else None, hurried=self._is_awaited)
        if leader and leader.last and "elsewhere" in self.belief.open_doubts:
            updates += self.search.again(leader.last)
        found = [(new.ratio + prior, new) for new in updates]
        # This view alone may be too poor to show a look-alike, and the region still counts as searched.
        if share and leader and leader.unsearched and leader.clearest and leader.ratio < settings.ample_ratio:
            twins = self.search.twins(leader.clearest, leader.pose.mean)
            found += [(max(new.ratio + prior, _CONVINCING), new) for new in twins]
        places = []
        for odds, new in found:
            place = Hypothesis(new.particles, odds, self.radius, new, new.floor)
            is_hinted = near and math.dist(place.pose.mean[:2], near.mean[:2]) < 3 * near.sigma
            places.append(replace(place, head_start=math.log(settings.hint_odds)) if is_hinted else place)
        return places, share

    def _use(self, frame: MapFrame) -> None:
        self.radius = min(each.convergence_radius for each in self._first.measurements)
        sides = [each.search_side for each in self._first.measurements]
        self.search = Search(
            self._settings.belief, frame, sides, 2 * self._first.height, self._counts[0] // 2, self._rng
        )

    def _weighed(self, channel: Channel, view: View, step: Step, moved: bool) -> tuple[Observations | None, Belief]:
        """The belief if this view were to count. While one measurement leaves no doubt, the others are spared."""
        checks = self._guided and not view.is_glance and self.motion.is_due(view)
        if not (channel.health.is_usable and (moved or (checks and channel.needs_check(view)))):
            return None, self._updated(view, step, None) if moved else self.belief
        if self.belief.is_settled(-np.inf) and (seen := channel.observe_by_lead(view)):
            belief = self._updated(view, step, seen)
            if belief.is_settled(self._settings.belief.ample_ratio / 2):
                return seen, belief
        seen = channel.observe(view)
        return seen, self._updated(view, step, seen) if moved or seen else self.belief

    def _updated(self, view: View, step: Step, observations: Observations | None) -> Belief:
        posteriors = [self._posterior(each, step, observations) for each in self.belief.hypotheses]
        return self.belief.updated(posteriors, self._novelty(view, step), self.channels[view.source].health.is_usable)

    def _posterior(self, old: Hypothesis, step: Step, seen: Observations | None) -> tuple[Particles, Update | None]:
        """The particles to go on with if the view does not fit, and the update by the view."""
        counts = self._counts
        if self._guided and old.is_weak and old.last and not self.search.is_eager:
            counts, seen = (counts[0] // 2, counts[0]), seen and seen.only(old.last.strongest)
        weighed = None
        if seen and self._guided:
            is_as_thorough = not seen.is_brief or (old.last and old.last.seen.is_brief)
            expected = -np.inf if old.log_odds < 0 else old.ratio if is_as_thorough else old.ratio / 2
            prior = old.particles.predicted(step.modes)
            weighed = update(prior, seen, counts, old.proven, expected, self._rng)
            if weighed.ratio > 0 and not (old.proven and weighed.is_leap):
                return weighed.particles, weighed
        predicted = old.particles.resampled(counts[1], self._rng).moved(step.sample(counts[1], self._rng))
        if seen and not self._guided:  # the paper's filter weighs only the predicted particles
            weighed = seen.weigh(predicted.poses, predicted.log_weights, not old.proven)
        return predicted, weighed

    def _novelty(self, view: View, step: Step) -> float:
        """The share of a view that is new to its camera."""
        x, y, yaw = self.motion.since_own_key(view, step).mean
        length = self._settings.belief.correlation_length * self.channels[view.source].height
        return 1 - math.exp(-math.hypot(x, y) / length - abs(yaw))

    @property
    def _is_awaited(self) -> bool:
        """Whether a pose is about to be published, whatever else the search may find."""
        best = self.belief.best
        return bool(self.gate.state == "tracking" and self.belief.is_sure and best and best.ratio > _CONVINCING)

    def _search(self) -> None:
        search = self.search
        if self.belief.best and not self._guided:
            self.belief = self.belief.with_places([], 1.0)
            return
        enough = search.effort + _EAGER_EFFORT
        while not (search.is_done or self.belief.is_settled(_CONVINCING)):
            belief = self.belief.with_places(*self.next_places())
            self.belief = belief if search.is_eager else belief.thinned()
            if search.effort >= enough or self._is_awaited or not search.is_eager:
                break

    def _learn(self, view: View, odometry: Odometry | None, step: Step, seen: Observations | None) -> dict[str, Any]:
        """From a view that counted, learn the faults of the odometry, the measurements and the camera.

        Returns what the estimate should say of the view.
        """
        best, channel, novelty = self.belief.best, self.channels[view.source], self._novelty(view, step)
        last = best.last if best and seen else None
        fix = best.pose if best and last and last.ratio > 0 and self.belief.is_sure else None
        self.motion.advance(view, odometry, step, fix)
        details: dict[str, Any] = {"ratio": last.ratio} if last else {}
        if fix and last:
            self._vicinity = None
            self.search.rest()
            if (shift := channel.learn(view, last, novelty)) is not None:
                shift, details["tilt"] = shift / len(self.channels), channel.calibration.tilt
                self.belief = self.belief.shifted(shift)
                self.motion.shift_fix(shift)
        return details
