"""The filter's step: views in, estimates out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crossview_localiser.filtering.belief import Belief
from crossview_localiser.filtering.bootstrap import Bootstrap
from crossview_localiser.filtering.channel import Channel
from crossview_localiser.filtering.gate import Estimate, Gate, Situation
from crossview_localiser.filtering.keyframes import Evidence
from crossview_localiser.filtering.prior import Prior
from crossview_localiser.filtering.search import Search
from crossview_localiser.filtering.track import Model, Track
from crossview_localiser.filtering.workers import Simulated, Worker
from crossview_localiser.geometry.gaussian import ANY_YAW, ANYWHERE, Gaussian
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.measurement.measurement import Measurement
from crossview_localiser.motion.sources import Motion
from crossview_localiser.motion.steps import STILL, Step
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings

_FIX_SIGMA = 3.0  # metres of doubt in a hint that has no heading
_TRACKABLE = 2.0, 1.0  # sigmas in camera heights and radians of the loosest hint that can start a track


@dataclass(eq=False)
class _Frame:
    """The newest frame, which is reported again whenever the search brings news."""

    view: View
    step: Step  # from the newest keyframe
    is_keyframe: bool
    has_taught: bool = False


class Localiser:
    """The belief is that of the newest keyframe.

    Frames in between are weighed against it, but one becomes a keyframe only if the rover has moved or the frame
    changes the answer. So neither a fast camera nor a parked rover makes the filter surer.
    """

    belief: Belief
    gate: Gate
    _frame: _Frame | None
    search: Search
    update_requested: bool  # the next view is a keyframe even if nothing has moved
    places: list[Evidence]  # all that the search has found in the newest keyframe

    def __init__(
        self, settings: Settings, frame: MapFrame, channels: dict[int, Channel], worker: Worker | None = None
    ) -> None:
        """`channels` has one for each `View.source` so far. Lengths scale with the first one's height."""
        self._settings, self._map, self.channels = settings, frame, channels
        self._first, self.worker = next(iter(channels.values())), worker or Simulated()
        self.motion, self._keyframes = Motion(settings, self._first.height), 0
        self.start()

    def step(self, view: View, odometry: Odometry | None = None) -> Estimate:
        channel = self.channels[view.source]
        view = channel.corrected(view)
        step = self.motion.since_key(view, odometry)
        channel.health.judge(view, self.motion.is_parked(view, step))
        self._prior.note(view, step.motion, math.radians(self._settings.initial_sigma_deg))
        if not channel.health.is_usable and any(each.health.sees_at(view.stamp) for each in self.channels.values()):
            return Estimate(view.stamp, "waiting", channel.health.fault)
        self._take_news()
        has_moved = not view.is_glance and (self.update_requested or self.motion.has_moved(view, step))
        weighed = self._weighed(channel, view, step) if has_moved or self._is_to_check(channel, view) else None
        is_keyframe = weighed is not None and (has_moved or self._is_news(weighed))
        if weighed and is_keyframe:
            self._advance(weighed, odometry)
        if channel.health.has_failed:
            self._doubt()
        self._frame = _Frame(view, STILL if is_keyframe else step, is_keyframe)
        estimate = self._report(self._frame, None if is_keyframe else weighed)
        self.worker.tick(view.stamp)
        while self.worker.wait():
            later = self.review()
            estimate = estimate if estimate.pose else later or estimate
        return estimate

    def review(self) -> Estimate | None:
        """Take what the search has finished, and report the newest frame again."""
        return self._report(self._frame) if self._take_news() and self._frame else None

    def start(self, hint: Gaussian | None = None, yaw: float | None = None, age: float = 0.0) -> None:
        """Forget where the rover is. A hint, which is `age` seconds old, still has to be confirmed by a view."""
        settings, height = self._settings, self._first.height
        heading_sigma = math.radians(settings.initial_sigma_deg)
        heading = None if yaw is None else Gaussian.around(np.array([0, 0, yaw]), ANYWHERE, heading_sigma)
        volume = self._map.size.prod() * min(2 * math.pi, 4 * heading_sigma if heading else np.inf)
        radius = min(each.convergence_radius for each in self._first.measurements)
        self.belief = Belief(Model(settings.belief, math.log(volume), radius))
        if hint and hint.sigma < _TRACKABLE[0] * height and hint.yaw_sigma < _TRACKABLE[1]:
            score = -math.log(min(1 + age / settings.belief.hint_lifetime, settings.belief.hint_odds))
            self.belief, hint = (
                replace(self.belief, tracks=(self._adopted(Track(hint, score, is_anchored=True)),)),
                None,
            )
        self._prior = Prior(settings.belief, hint, heading, age)
        self.search = Search(self._map, self.channels, self._prior, vets=settings.filter == "guided")
        self.gate, self.places, self._started = Gate(settings.gate, self._map, height), [], self._keyframes
        self.update_requested = self._is_afresh = True
        self._frame = None
        self.motion.forget()

    def hint(self, pose: Sequence[float]) -> Gaussian:
        """A pose that a user gives, or only its x and y, with the uncertainty that such a one deserves."""
        if len(pose) == 2:
            return Gaussian.around(np.array([*pose, 0]), self._settings.initial_sigma or _FIX_SIGMA, ANY_YAW)
        metres = self._settings.initial_sigma or float(np.hypot(0.12, self.belief.model.radius))
        return Gaussian.around(np.array(pose), metres, math.radians(self._settings.initial_sigma_deg))

    def change_map(self, frame: MapFrame, measurements: dict[int, Sequence[Measurement]]) -> None:
        """Carry the best guess over to a newer map, as a hint."""
        for source, channel in self.channels.items():
            channel.measurements = measurements[source]
        self._map, hint = frame, self.hint(best.pose.mean.tolist()) if (best := self.belief.best) else None
        self.start(hint, age=0.0 if self.gate.state == "tracking" else math.inf)

    def retune(self, settings: Settings) -> None:
        """Take new thresholds, and keep the belief."""
        self._settings = self.motion.settings = settings
        self.belief = replace(self.belief, model=replace(self.belief.model, settings=settings.belief))
        self.gate.settings, self._prior.settings = settings.gate, settings.belief
        for channel in self.channels.values():
            channel.settings, channel.health.settings = settings, settings.health

    def camera_fell_silent(self) -> Estimate:
        for channel in self.channels.values():
            channel.health.condition = "silent"
        self._doubt()
        if self._frame is None:
            return Estimate(math.nan, self.gate.state, self._first.health.fault)
        return self._report(self._frame)

    def _advance(self, weighed: Belief, odometry: Odometry | None) -> None:
        """Make the frame that was weighed the newest keyframe."""
        keyframe = weighed.window[-1]
        self.motion.advance(keyframe.view, odometry, keyframe.step)
        self._prior.advance(keyframe.step.motion)
        self.belief, self.places = weighed.ranked(list(weighed.tracks), self._prior), []
        self._keyframes, self.update_requested, self._is_afresh = self._keyframes + 1, False, False

    def _doubt(self) -> None:
        """After a time without views, each track has to be confirmed by a new one."""
        tracks = tuple(replace(each, score=min(each.score, 0.0)) for each in self.belief.tracks)
        self.belief, self.update_requested, self._is_afresh = replace(self.belief, tracks=tracks), True, True

    def _is_to_check(self, channel: Channel, view: View) -> bool:
        if self._settings.filter != "guided" or view.is_glance or not self.motion.is_due(view):
            return False
        return channel.health.condition == "dark" or (channel.health.is_usable and channel.needs_check(view))

    def _weighed(self, channel: Channel, view: View, step: Step) -> Belief:
        """The belief if this view were a keyframe. While one measurement leaves no doubt, the others are spared."""
        x, y, yaw = self.motion.since_own_key(view, step).mean
        way = math.hypot(x, y) / (self._settings.belief.correlation_length * view.mount.height) + abs(yaw)
        novelty = 1.0 if self._is_afresh else 1 - math.exp(-way)
        expects = bool(self.belief.anchored or self.belief.is_contested)
        for keyframe in channel.keyframes(self._keyframes, view, step, novelty, expects):
            belief = self.belief.updated(keyframe, self._prior)
            fit, ample = belief.latest, self._settings.belief.ample_ratio
            if is_ample := bool(fit and fit.measurement == 0 and fit.match.ratio > ample):
                break
        channel.is_ample = is_ample
        return belief

    def _is_news(self, weighed: Belief) -> bool:
        before, has_slipped = self.belief, bool(weighed.latest and weighed.latest.slip)
        return has_slipped or (weighed.is_decided, weighed.vouchers) != (before.is_decided, before.vouchers)

    def _take_news(self) -> bool:
        """Returns whether the search had finished a job."""
        if (done := self.worker.finished()) is None:
            return False
        (job, found), window = done, self.belief.window
        # A job that began before a restart, or whose keyframe the window has long left, is of no use.
        if window and job.keyframe.number >= max(window[0].number - 1, self._started):
            self.search.finish(job)
            self.places += found.places if job.keyframe is window[-1] else []
            if found.tracks:
                self.belief = self.belief.joined(map(self._adopted, found.tracks), job.keyframe.number, self._prior)
        return True

    def _adopted(self, track: Track) -> Track:
        settings = self._settings
        return (
            track if settings.filter == "guided" else Bootstrap.of(track, settings.max_particles, settings.random_seed)
        )

    def _report(self, frame: _Frame, weighed: Belief | None = None) -> Estimate:
        """`weighed` is what the frame made of the belief, if it was weighed and is no keyframe."""
        belief, view = self.belief, frame.view
        situation = Situation(
            belief,
            self._pose(frame, belief.best, weighed) if belief.best else None,
            view.source,
            self.channels[view.source].health,
            is_measured=frame.step.measured and all(each.step.measured for each in belief.window[-1:]),
            odometer=self.motion.odometer + math.hypot(*frame.step.motion.mean[:2]),
            vetted=self.search.vetted(belief),
            covered=self.search.covered,
        )
        (state, reason), tilt = self.gate.judge(situation), None
        if state == "tracking":
            self.belief = belief.published()
            self._prior.anchor()
            if frame.is_keyframe and not frame.has_taught and belief.latest:
                frame.has_taught, tilt = True, self._learn(belief.latest)
        if not self.worker.job and (job := self.search.next(self.belief, self.gate.state == "tracking")):
            self.worker.start(job)
        track = self.belief.anchored if state == "coasting" else self.belief.best
        guess = self._with_shared_errors(self._pose(frame, track, weighed), track, view) if track else None
        ratio = belief.latest.match.ratio if frame.is_keyframe and belief.latest else math.nan
        return Estimate(view.stamp, state, reason, guess, ratio, tilt, self.motion.source)

    def _pose(self, frame: _Frame, track: Track, weighed: Belief | None) -> Gaussian:
        """A frame shows much the same ground as the keyframe, so its fit corrects the pose and makes it no surer."""
        if weighed and weighed.is_decided and (fit := weighed.latest) and fit.vouches:
            spreads = fit.match.pose.covariance, track.pose.covariance
            return Gaussian(fit.match.pose.mean, max(spreads, key=np.linalg.det))
        return frame.step.predicted(track.pose)

    def _with_shared_errors(self, pose: Gaussian, track: Track, view: View) -> Gaussian:
        """The filter takes views as independent, though they share the faults of the map, the camera and its clock."""
        floors = [each.match.floor for each in track.evidence.values() if each.vouches] or [(0.0, 0.0)]
        floor = Gaussian.around(pose.mean, *np.sqrt(np.mean(np.square(floors), axis=0))).covariance
        covariance = self._settings.gate.variance_factor * pose.covariance + floor + self.motion.seams.covariance
        cameras = np.mean([each.pose_covariance for each in self.channels.values()], axis=0)
        return Gaussian(pose.mean, covariance).moved(np.zeros(3), cameras + self.motion.clock_covariance(view.source))

    def _learn(self, fix: Evidence) -> tuple[float, float] | None:
        """From a keyframe that gave a pose, learn the odometry's and the camera's faults. Returns the view's tilt."""
        belief = self.belief
        channel, motion = self.channels[belief.window[-1].view.source], self.motion.confirm(belief.tracks[0].pose)
        if (shift := channel.learn(belief.window[-1], fix, motion)) is None:
            return None
        shift = shift / len(self.channels)
        self.belief = replace(belief, tracks=tuple(each.moved(shift) for each in belief.tracks))
        self.motion.shift_fix(shift)
        return channel.calibration.tilt
