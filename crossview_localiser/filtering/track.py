"""One place where the rover may be, followed from keyframe to keyframe, and the score of whether it is real."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.keyframes import WINDOW, Evidence, Keyframe, Window
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.motion.steps import Step
from crossview_localiser.settings import BeliefSettings

_VOUCHES = 3.0  # a log-likelihood ratio that a wrong pose reaches once in twenty times at most
_VANISHED, _SHORT = 0.25, 0.6  # shares of a camera's last ratio: too little for a pose, and a sign of slip
_STRAINED = 6.0  # a squared Mahalanobis distance from the prediction, which is the other sign
_STILL_SLIPPING = math.log(0.5)


@dataclass(frozen=True)
class Model:
    """What all tracks share."""

    settings: BeliefSettings
    log_volume: float  # of all the poses on the map
    radius: float  # the sigma in metres within which a pose counts as found

    @property
    def sure(self) -> float:
        return -math.log(self.settings.max_risk)

    @property
    def log_outlier(self) -> float:
        return math.log(self.settings.bad_view_probability)

    def newborn_score(self, evidence: Evidence) -> float:
        match = evidence.match
        return math.log(self.settings.map_probability) + match.evenly(self.log_volume) + match.excuses

    def beyond_a_tie(self, better: Array | float, worse: Array | float) -> Array:
        """The part of a lead in log-likelihood that the measurements' own errors could not have made."""
        return np.maximum((1 - self.settings.look_alike_tolerance) * better - 1 - np.maximum(worse, 0), 0)

    def is_one_place(self, a: Gaussian, b: Gaussian) -> bool:
        x, y, yaw = se2.difference(a.mean, b.mean)
        if math.hypot(x, y) < self.radius / 2 and abs(yaw) < 0.08:
            return True
        return max(a.sigma, b.sigma) < 2 * self.radius and min(a.sigma, b.sigma) < self.radius and a.overlaps(b, 2.5)


@dataclass(frozen=True, eq=False)
class Track:
    pose: Gaussian  # of the base, at the newest keyframe
    score: float  # the log odds that it is real and no coincidence
    evidence: dict[int, Evidence] = field(default_factory=dict)  # by the keyframe's number
    is_anchored: bool = False  # it comes from a hint, or from the last pose that was published
    lineage: Hashable = field(default_factory=object)  # what the search has done for it goes by this

    @classmethod
    def scored_back(cls, found: Evidence, at: Keyframe, window: Window, model: Model) -> "Track":
        """From a place that the search has found in one keyframe, as if it had been followed through all."""
        earlier = [each for each in window if each.number <= at.number]
        track = back = cls(found.match.pose, model.newborn_score(found), {at.number: found})
        total, most, misses = track.score, found.match.ratio - math.log(model.settings.kidnap_probability), 0
        for later, keyframe in zip(earlier[:0:-1], earlier[-2::-1], strict=True):
            if misses > 1 and track.score < 0:
                break
            back = replace(back, score=track.score)._followed(keyframe, later.step.reversed(), window, model)[-1]
            if evidence := back.evidence.get(keyframe.number):
                # The rover may have been carried here since, so the best stretch of the past counts.
                total += track._gain(evidence, later.novelty, 0.0, model)
                misses = 0 if evidence.vouches else misses + 1
            track = replace(track, score=max(track.score, min(total, most)), evidence=back.evidence)
        return track

    def updated(self, keyframe: Keyframe, window: Window, model: Model) -> list["Track"]:
        """It splits in two where a fault in the motion explains the keyframe clearly better."""
        carried = -float(np.logaddexp(-self.score, math.log(model.settings.kidnap_probability)))
        usual, tracks = self._usual(keyframe, window), []
        for new in self._followed(keyframe, keyframe.step, window, model):
            score = carried
            if evidence := new.evidence.get(keyframe.number):
                # A track is never less real than if it had just been found, or than if the last view was an outlier.
                anew = model.log_outlier + max(evidence.match.ratio, 0) if self.is_anchored else -np.inf
                score += self._gain(evidence, keyframe.novelty, usual, model)
                score = max(score, model.newborn_score(evidence), anew)
            kept = {n: each for n, each in new.evidence.items() if n > keyframe.number - WINDOW}
            tracks.append(replace(new, score=score, evidence=kept))
        return tracks

    def moved(self, step: Array) -> "Track":
        return replace(self, pose=self.pose.moved(step))

    def cloud(self, count: int) -> Array:
        """Evenly weighted poses, for display."""
        return self.pose.sample(count, np.random.default_rng(0))

    def vouching(self, keyframe: Keyframe) -> Evidence | None:
        return evidence if (evidence := self.evidence.get(keyframe.number)) and evidence.vouches else None

    def _gain(self, evidence: Evidence, novelty: float, usual: float, model: Model) -> float:
        """A coincidence lasts while the same ground is in view, so only what is new speaks for a track."""
        ratio = evidence.match.ratio + evidence.match.excuses * (not self.is_anchored)
        ratio -= _VANISHED * usual * (not evidence.vouches)
        return novelty * ratio if ratio > 0 else max(ratio, model.log_outlier)

    def _usual(self, keyframe: Keyframe, window: Window) -> float:
        """The ratio of this camera's nearest keyframe, if that vouched. Views overlap, so a true fit fades slowly."""
        own = (each for each in window if each.view.source == keyframe.view.source and each.number in self.evidence)
        nearest = min(own, key=lambda each: abs(each.number - keyframe.number), default=None)
        return evidence.match.ratio if nearest and (evidence := self.vouching(nearest)) else 0.0

    def _followed(self, keyframe: Keyframe, step: Step, window: Window, model: Model) -> list["Track"]:
        """At another keyframe, by the step as it was measured and perhaps also by a fault. The better fit is last."""
        usual, predicted = self._usual(keyframe, window), step.predicted(self.pose)
        clearest = max(self.evidence.values(), key=lambda each: each.match.ratio, default=None)
        favourite, is_weak = clearest.measurement if clearest else None, not self.is_anchored and self.score <= 0
        if is_weak and favourite is not None:  # most likely a coincidence, and worth little time
            keyframe = keyframe.only(favourite)
        if (plain := keyframe.match(predicted, favourite)) is None:
            return [replace(self, pose=step.drifted(self.pose, None))]

        # Within a wide prior, a part of the view can also fit at a wrong pose beside the right one.
        bar = min(_VANISHED * usual, _VOUCHES if predicted.sigma < model.radius else np.inf) if usual else _VOUCHES

        def taking(evidence: Evidence, slip: float = 0.0) -> Track:
            vouches = evidence.match.ratio > bar
            fitted = evidence.match.pose if vouches else None
            pose = fitted if fitted and evidence is not plain else step.drifted(self.pose, fitted)
            return replace(
                self,
                pose=pose,
                evidence={**self.evidence, keyframe.number: replace(evidence, vouches=vouches, slip=slip)},
            )

        track, fit = taking(plain), plain.match
        is_good = fit.ratio > max(_SHORT * usual, _VOUCHES) and predicted.mahalanobis(fit.pose.mean) < _STRAINED
        for probability, motion in () if is_good or is_weak or predicted.sigma > model.radius else step.faults:
            last = self.evidence.get(keyframe.number - 1)
            slip = max(math.log(probability), _STILL_SLIPPING if last and last.slip else -np.inf)
            if (other := keyframe.match(self.pose.moved(motion.mean, motion.covariance), favourite)) is None:
                continue
            slipped = taking(other, slip)
            if math.dist(slipped.pose.mean[:2], track.pose.mean[:2]) < model.radius:
                track = taking(other) if other.match.ratio + slip > fit.ratio else track
            elif model.beyond_a_tie(other.match.peak, fit.peak) > _VOUCHES:
                return [track, slipped]
        return [track]
