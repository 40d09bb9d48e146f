"""Rival accounts of where the rover is, and the odds that each is more than a coincidence."""

from dataclasses import dataclass, field

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering import weighing
from crossview_localiser.filtering.particles import Particles
from crossview_localiser.filtering.search import Sweep
from crossview_localiser.filtering.steps import Step
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.measurement import Review

# All of these are natural logarithms of odds.
CONFIRMED = 6.0  # over chance, to be believed
_CREDIT = 2.0  # the most that is banked beyond that: one view that fits badly ends the belief
_LEAD = 5.0  # over every rival elsewhere
_UNASKED = -5.0  # a place that the search found starts this far behind a user's hint
_ABANDONED = -9.0
_UNCONVINCING = 1.5
MISFIT = -3.0  # a view that fits this badly is not allowed to move the particles
_WORST_VIEW = -8.0  # and no one view, which may be glare or a bad mask, costs more than this

# Rocks that the map could not show cost a pose nothing, so a search is drawn to places with such excuses,
# like the map's edge. Until a place is believed, each rock that it does not explain counts against it.
_UNEXPLAINED = -0.3

_SEEN_AGAIN = 0.3  # a coincidence lasts while the same rocks are in view, so they count for less
_RIVALS = 8
_REMEMBERED = 400


@dataclass(eq=False)
class Hypothesis:
    particles: Particles
    log_odds: float = 0.0
    fit: float = 0.0  # the last view's log-likelihood ratio
    scatter: float = 0.0  # a running mean of the reviews'
    tilt: tuple[float, float] | None = None
    support: dict[int, None] = field(default_factory=dict)  # an ordered set of the features it has used

    def credit(self, fit: float, review: Review, parallax: float = 1.0) -> float:
        """Note a view's fit, and return what it adds to the odds. `parallax` is 0 for a view from the same place."""
        self.fit, self.tilt = fit + review.penalty, review.tilt
        if review.scatter:
            self.scatter += (0.2 if self.scatter else 1.0) * (review.scatter - self.scatter)
        if self.log_odds < CONFIRMED:
            self.fit += _UNEXPLAINED * review.unexplained
        new = len(review.support - self.support.keys()) / len(review.support) if review.support else 0.0
        self.support = dict.fromkeys([*self.support, *review.support][-_REMEMBERED:])
        return max(self.fit, _WORST_VIEW) if self.fit < 0 else self.fit * (new + (1 - new) * _SEEN_AGAIN * parallax)


class Hypotheses:
    """The best comes first. `guided` false leaves the paper's plain filter: predict, weigh, resample."""

    def __init__(
        self, sweep: Sweep, counts: tuple[int, int], precision: float, guided: bool, rng: np.random.Generator
    ) -> None:
        self.all: list[Hypothesis] = []
        self._sweep, self._counts, self._guided, self._rng = sweep, counts, guided, rng
        self._precision, self._parallax = precision, 0.0
        self._yaw: tuple[float, float] | None = None

    def start(self, hint: Gaussian | None = None, yaw: tuple[float, float] | None = None) -> None:
        self.all, self._yaw = [], yaw
        if hint is not None:
            self.all = [Hypothesis(Particles.even(hint.sample(self._counts[1], self._rng)))]
            self._sweep.restart_near(hint.mean)

    def predict(self, step: Step) -> None:
        self._parallax = min(1.0, float(np.hypot(*step.motion.mean[:2])) / (2 * self._precision))
        for hypothesis in self.all:
            particles = hypothesis.particles
            if len(particles.poses) != self._counts[1] or np.ptp(particles.log_weights) > 0:
                particles = particles.resampled(self._counts[1], self._rng)
            hypothesis.particles = particles.moved(step.sample(self._counts[1], self._rng))
        if self._yaw is not None:
            self._yaw = self._yaw[0] + step.motion.mean[2], float(np.hypot(self._yaw[1], step.motion.yaw_spread))

    def weigh(self, evidence: weighing.Evidence) -> None:
        for hypothesis in self.all:
            predicted = hypothesis.particles
            if self._guided:
                posterior, fit = weighing.update(predicted, evidence, self._counts, self._rng)
            else:
                posterior, fit = evidence.weigh(predicted.poses, predicted.log_weights)
            hypothesis.log_odds += hypothesis.credit(fit, evidence.review(posterior.gaussian.mean), self._parallax)
            if fit > MISFIT or not self._guided:
                hypothesis.particles = posterior
        self._settle()

    def search(self, evidence: weighing.Evidence) -> None:
        """Add the places, in the next region of the map, that this view suggests."""
        if self._guided or not self.all:
            self.all += self.find(evidence)
            self._settle()

    def find(self, evidence: weighing.Evidence) -> list[Hypothesis]:
        region = self._sweep.next(self._yaw and (self._yaw[0] + evidence.viewpoint[2], self._yaw[1]))
        found = []
        for peak in filter(self._sweep.covers, evidence.search(region)):
            particles, fit = weighing.birth(
                peak, self._sweep.log_volume(self._yaw), evidence, self._counts[0] // 2, self._rng
            )
            found.append(place := Hypothesis(particles))
            place.credit(fit, evidence.review(particles.gaussian.mean))
            place.log_odds = place.fit + _UNASKED
        return found

    def _settle(self) -> None:
        """Rank the hypotheses, and drop those that are hopeless or repeat a better one."""
        ranked = sorted(self.all, key=lambda hypothesis: -hypothesis.log_odds)
        self.all = []
        for hypothesis in ranked:
            repeated = any(_same_place(hypothesis, better, self._precision) for better in self.all)
            hopeful = hypothesis.log_odds > max(_ABANDONED, ranked[0].log_odds - 3 * _LEAD)
            if len(self.all) < _RIVALS and not repeated and (hopeful or not self._guided):
                self.all.append(hypothesis)
        excess = max(0.0, ranked[0].log_odds - CONFIRMED - _CREDIT) if ranked else 0.0
        for hypothesis in self.all:
            hypothesis.log_odds = max(hypothesis.log_odds - excess, _ABANDONED)
        if self.confirmed:
            self._yaw = None

    @property
    def confirmed(self) -> bool:
        return is_decisive([hypothesis.log_odds for hypothesis in self.all])

    @property
    def in_doubt(self) -> bool:
        """Also when the believed place does not explain the last view, as somewhere else might."""
        return not self.confirmed or self.all[0].fit < _UNCONVINCING

    def lose(self, pose: Array) -> None:
        """The best hypothesis has stopped being believed: it must earn that again, and the search starts here."""
        self._sweep.restart_near(pose)
        if self.all:
            self.all[0].log_odds = min(self.all[0].log_odds, CONFIRMED / 2)
            self.all[0].support = {}  # so that the same view can confirm it again, as it did before

    def poses(self) -> Array:
        """Evenly weighted poses of every hypothesis, for display."""
        rng = np.random.default_rng(0)  # looking must not disturb the filter
        clouds = [each.particles.resampled(max(1, 200 // (1 + rank)), rng) for rank, each in enumerate(self.all)]
        return np.concatenate([np.zeros((0, 3)), *(cloud.poses for cloud in clouds)])


def is_decisive(log_odds: list[float]) -> bool:
    """Whether the first of some ranked odds is beyond both chance and its rivals."""
    best, rival, *_ = *log_odds, -np.inf, -np.inf
    return best >= CONFIRMED and best - rival >= _LEAD


def _same_place(first: Hypothesis, second: Hypothesis, precision: float) -> bool:
    a, b = first.particles.gaussian, second.particles.gaussian
    x, y, yaw = se2.difference(a.mean, b.mean)
    return bool(np.hypot(x, y) < precision and abs(yaw) < 0.08) or (a.spread < precision and a.overlaps(b, 2))
