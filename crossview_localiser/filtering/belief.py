"""Where the rover may be: clusters of particles, and one weight for *somewhere else*.

Each cluster's weight is held as log odds against somewhere else, which explains every view as well as chance does.
That stands for a kidnap, a wrong hint, a wrong map and a place that the search has missed.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.fusion import Update
from crossview_localiser.filtering.particles import Particles, log_sum
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.settings import BeliefSettings

_NEGLIGIBLE = 15.0  # log odds behind the best, or behind somewhere else, at which a hypothesis is dropped
_SLIGHT, _CLEAR = 3.0, 12.0  # log-likelihood ratios: one that a wrong place often reaches, and one that it never does


@dataclass(frozen=True, eq=False)
class Hypothesis:
    particles: Particles
    log_odds: float
    radius: float  # the convergence radius: poses further apart than this are different places
    last: Update | None = None  # what the last view made of it
    floor: Array | float = 0.0  # a running mean of the views'
    unsearched: float = 1.0  # the share of the map that has yet to be searched for a rival of it
    head_start: float = 0.0  # the log odds by which a hint favours it over a look-alike elsewhere
    handicap: float = 0.0  # the log odds by which a place that it tied with was ahead only through being found sooner
    proven: bool = False  # it has been believed
    clearest: Update | None = None  # of the earlier views, the one that fitted best
    fresh: bool = False  # the next view is new evidence for it, however little the rover has moved

    @cached_property
    def pose(self) -> Gaussian:
        return self.particles.estimate(self.radius)

    @property
    def ratio(self) -> float:
        return self.last.ratio if self.last else 0.0

    @property
    def is_weak(self) -> bool:
        """Most such places are coincidences, and a long search gives them little time."""
        return self.log_odds < 0 and not self.proven and not self.fresh

    def is_at(self, other: "Hypothesis") -> bool:
        x, y, yaw = se2.difference(self.pose.mean, other.pose.mean)
        near = np.hypot(x, y) < self.radius and abs(yaw) < 0.08
        return bool(near or (self.pose.sigma < self.radius and self.pose.overlaps(other.pose, 2)))


@dataclass(frozen=True, eq=False)
class Belief:
    settings: BeliefSettings
    hypotheses: tuple[Hypothesis, ...] = ()  # the best first

    @property
    def best(self) -> Hypothesis | None:
        return self.hypotheses[0] if self.hypotheses else None

    @cached_property
    def doubts(self) -> dict[str, float]:
        """The log odds against the best hypothesis, from each source."""
        if not (best := self.best):
            return {"elsewhere": np.inf, "rivals": -np.inf, "unsearched": -np.inf}
        rivals = (each.log_odds + each.handicap for each in self.hypotheses[1:])
        return {
            "elsewhere": -best.log_odds,
            "rivals": log_sum(np.array([-np.inf, *rivals])) - best.log_odds,
            # Until it has been searched, any ground may hold a place that fits as well.
            "unsearched": math.log(best.unsearched) - best.head_start if best.unsearched else -np.inf,
        }

    @property
    def open_doubts(self) -> set[str]:
        """The sources of doubt that are likelier than the risk allowed."""
        return {name for name, odds in self.doubts.items() if not odds < -self._sure_odds}  # NaN is a doubt

    @property
    def is_sure(self) -> bool:
        return not self.open_doubts

    def is_settled(self, ratio: float) -> bool:
        """Whether it is sure with the whole map searched, and the last view fitted better than `ratio`."""
        return bool(self.is_sure and self.best and not self.best.unsearched and self.best.ratio > ratio)

    @property
    def misfit(self) -> float:
        """The log-likelihood ratio below which one view ends the firmest belief."""
        return math.log(self.settings.kidnap_probability) + self._sure_odds

    def is_news(self, before: "Belief", step: Array) -> bool:
        """Whether this, the belief after a step and a view, says something that `before` and the step did not."""
        if self is before or not (self.best and before.best):
            return False
        astray = math.dist(se2.compose(before.best.pose.mean, step)[:2], self.best.pose.mean[:2]) > self.best.radius / 4
        return self.is_sure != before.is_sure or (self.is_sure and astray and self.best.ratio > -self.misfit)

    def with_hint(self, particles: Particles, radius: float, age: float) -> "Belief":
        """As it ages, a hint sinks towards any other place that a view might confirm."""
        trust = max(1 / (1 + age / self.settings.hint_lifetime), 1 / self.settings.hint_odds)
        head_start = math.log(trust * self.settings.hint_odds)
        return replace(
            self, hypotheses=(Hypothesis(particles, math.log(trust), radius, head_start=head_start, fresh=True),)
        )

    def updated(self, posteriors: list[tuple[Particles, Update | None]], novelty: float, sees: bool) -> "Belief":
        """After a view, given each hypothesis's fallback particles and its update, and whether the camera worked.

        A coincidence lasts while the same ground is in view, so a view speaks for a place only by its `novelty`.
        """
        settings, odds = self.settings, np.array([-np.inf, *(each.log_odds for each in self.hypotheses)])
        carried_off = float(np.logaddexp(0, log_sum(odds) + math.log(settings.kidnap_probability)))
        worst = math.log(settings.bad_view_probability)
        fits = [update.ratio for _, update in posteriors if update and update.ratio > 0]
        hypotheses, ceilings = [], []
        for old, (predicted, update) in zip(self.hypotheses, posteriors, strict=True):
            clearest = max(filter(None, (old.clearest, old.last)), key=lambda each: each.peak, default=None)
            new = replace(old, particles=predicted, log_odds=old.log_odds - carried_off, last=update, clearest=clearest)
            if update and update.ratio > 0:
                if old.proven and update.is_leap:  # the view may be a stray one, so what was proved stays behind
                    hypotheses.append(replace(new, log_odds=worst, last=None))
                    new = replace(new, proven=False)
                gain = self._gain(update.ratio, fits)
                # A place that was right a moment ago keeps a claim, which one view can make good.
                anew = worst + gain if old.proven and old.log_odds <= 0 else -np.inf
                odds_now = max(new.log_odds + gain * (1.0 if old.fresh else novelty), anew)
                floor = update.floor + 0.8 * (old.floor - update.floor) if np.any(old.floor) else update.floor
                new = replace(new, particles=update.particles, log_odds=odds_now, floor=floor, fresh=False)
            elif update:
                particles = update.particles if update.ratio > self.misfit else predicted
                odds_now = new.log_odds + max(update.ratio, worst)
                new = replace(new, particles=particles, log_odds=max(odds_now, worst) if old.proven else odds_now)
            hypotheses.append(new)
            if (ceiling := self._ceiling(old, new, sees)) < new.log_odds:
                ceilings.append((ceiling, new.ratio))
        return self._settled([self._under(ceilings, each) for each in hypotheses])

    def with_places(self, found: list[Hypothesis], share: float) -> "Belief":
        """After a search of a share of the map, in the view of the last update."""
        belief = self
        for place in sorted(found, key=lambda each: -each.log_odds):
            belief = belief._with_place(place)
        # Look-alikes are sought only for a place that beats chance, so no other's rivals have been ruled out.
        searched = []
        for each in belief.hypotheses:
            left = each.unsearched - share if each.unsearched > share + 1e-9 else 0.0  # with nothing left by rounding
            searched.append(replace(each, unsearched=left if each.log_odds > 0 or each.proven else 1.0))
        return belief._settled(searched)

    def thinned(self) -> "Belief":
        """With only the few weak hypotheses that have some hope."""
        hopeless = 2 * math.log(self.settings.map_probability)
        weak = [each for each in self.hypotheses if each.is_weak and each.log_odds > hopeless]
        hopeful = weak[: self.settings.max_weak_hypotheses]
        return replace(self, hypotheses=tuple(each for each in self.hypotheses if not each.is_weak or each in hopeful))

    def doubted(self) -> "Belief":
        """After a time without views: each place has to be confirmed by a new one."""
        excess = max(0.0, self.best.log_odds) if self.best else 0.0
        doubted = (replace(each, log_odds=each.log_odds - excess, fresh=True) for each in self.hypotheses)
        return replace(self, hypotheses=tuple(doubted))

    def shifted(self, step: Array) -> "Belief":
        moved = (replace(each, particles=each.particles.moved(step)) for each in self.hypotheses)
        return replace(self, hypotheses=tuple(moved))

    def poses(self) -> Array:
        """Evenly weighted poses of every hypothesis, for display."""
        rng = np.random.default_rng(0)  # looking must not disturb the filter
        clouds = [each.particles.resampled(200 // (1 + rank), rng) for rank, each in enumerate(self.hypotheses)]
        return np.concatenate([np.zeros((0, 3)), *(cloud.poses for cloud in clouds)])

    @property
    def _sure_odds(self) -> float:
        return -math.log(self.settings.max_risk)

    def _gain(self, ratio: float, fits: list[float]) -> float:
        """What a view says for one of the places that it `fits`, the likeliest of which is first.

        Ties decide only how they stand to each other. Against somewhere else, the likeliest has just its own ratio.
        """
        return fits[0] + self._beyond_a_tie(ratio, max(fits)) - self._beyond_a_tie(fits[0], max(fits))

    def _ceiling(self, old: Hypothesis, new: Hypothesis, sees: bool) -> float:
        """The log odds that a place may have if this view, which may be a stray one, breaks with the last.

        Views overlap, so a true fit comes and goes gradually, and stays near its prediction.
        """
        if old.ratio < _SLIGHT / 2 and new.ratio > 0 and self._is_contested(old):
            return 0.0
        sure = self._sure_odds  # also the ratio that a wrong place reaches only at that risk
        vanished = old.ratio > _CLEAR and new.ratio < min(old.ratio * _SLIGHT / _CLEAR, sure)
        leapt = new.last and new.last.is_leap
        return sure - _SLIGHT / 2 if sees and (vanished or leapt) else np.inf

    def _under(self, ceilings: list[tuple[float, float]], place: Hypothesis) -> Hypothesis:
        """One place's ceiling also holds for all that did not fit clearly better, or it would break a tie."""
        shared = [ceiling for ceiling, ratio in ceilings if self._beyond_a_tie(place.ratio, ratio) <= 0]
        if (ceiling := min(shared, default=np.inf)) >= place.log_odds:
            return place
        return replace(place, log_odds=ceiling, fresh=place.fresh or not ceiling)

    def _is_contested(self, place: Hypothesis) -> bool:
        others = (each for each in self.hypotheses if each is not place)
        return any(each.proven or (each.log_odds >= 0 and each.ratio > -self.misfit) for each in others)

    def _with_place(self, place: Hypothesis) -> "Belief":
        known = next((each for each in self.hypotheses if each.is_at(place)), None)
        others = [each for each in self.hypotheses if each is not known]
        rival = next((each for each in others if each.log_odds > 0 or each.proven), None)
        if known and known.ratio > min(place.ratio, 0) and (rival or known.ratio > place.ratio):
            # Found again. Alone, it may as well have been found just now; beside a rival, that would be unfair.
            odds = known.log_odds if rival else max(known.log_odds, place.log_odds)
            return self._settled([*others, replace(known, log_odds=odds)], ranked=True)
        if known:
            place = replace(
                known, particles=place.particles, last=place.last, log_odds=max(place.log_odds, known.log_odds)
            )
        if rival and place.log_odds > 0 and place.last:
            if rival.last and min(rival.log_odds, rival.ratio) > 0:
                # Its own past is unknown. It may have fitted every view as well as the rival, so only this one counts.
                behind = rival.head_start if rival.unsearched else -math.log(self.settings.kidnap_probability)
                lead = self._beyond_a_tie(place.last.peak, rival.last.peak_as_a_newcomer())
                last = replace(place.last, ratio=rival.ratio + lead)
                place = replace(place, log_odds=rival.log_odds + lead - behind + place.head_start, last=last)
            if any(each.proven for each in others) and place.log_odds > max(rival.log_odds, 0):
                # One view, which may be a stray one, does not move a rover whose place was known.
                place = replace(place, log_odds=max(rival.log_odds, 0.0), fresh=True)
        return self._settled([*others, place if known else self._handicapped(place)], ranked=True)

    def _handicapped(self, place: Hypothesis) -> Hypothesis:
        """A new place may have fitted the earlier views as well as any that it ties with now. As a rival, it has."""
        ahead = (
            each.log_odds - each.head_start - place.log_odds
            for each in self.hypotheses
            if place.last and each.last and not each.proven and self._beyond_a_tie(place.last.peak, each.last.peak) >= 0
        )
        return replace(place, handicap=max([0.0, *ahead]))

    def _beyond_a_tie(self, ratio: float, other: float) -> float:
        """The part of a difference in log-likelihood that the models' own errors could not have made."""
        tolerance = self.settings.look_alike_tolerance * max(ratio, other) + 1
        return math.copysign(max(0.0, abs(ratio - other) - tolerance), ratio - other)

    def _settled(self, hypotheses: list[Hypothesis], ranked: bool = False) -> "Belief":
        """Drop those that are hopeless or repeat a better one. Unless only `ranked`, also note what has been proved."""
        kept: list[Hypothesis] = []
        for each in sorted(hypotheses, key=lambda hypothesis: -hypothesis.log_odds):
            if each.log_odds > max(kept[0].log_odds if kept else 0, 0) - _NEGLIGIBLE:
                same = next((n for n, better in enumerate(kept) if better.is_at(each)), None)
                if same is not None:
                    kept[same] = replace(
                        kept[same],
                        unsearched=min(kept[same].unsearched, each.unsearched),
                        proven=kept[same].proven or each.proven,
                    )
                elif len(kept) < self.settings.max_hypotheses or each.proven:
                    kept.append(each)
        belief = replace(self, hypotheses=tuple(kept))
        if ranked or not kept:
            return belief
        if belief.is_sure:
            kept = [replace(each, proven=each is kept[0]) if each.proven or each is kept[0] else each for each in kept]
        elif len(kept) > 1 and kept[1].log_odds > 0 and "rivals" in belief.open_doubts:
            # A look-alike may drop out through one bad fit. Whichever place is left must then look for it again.
            kept = [replace(each, unsearched=1.0) for each in kept]
        return replace(self, hypotheses=tuple(kept))
