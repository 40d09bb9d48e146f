"""How views and new places move the odds of the hypotheses."""

from dataclasses import replace

import numpy as np
import pytest

from crossview_localiser.filtering.belief import Belief, Hypothesis
from crossview_localiser.filtering.fusion import Update
from crossview_localiser.filtering.particles import Particles
from crossview_localiser.settings import BeliefSettings


def fitted(x, ratio):
    return Update(Particles.even(np.array([[x, 0.0, 0]] * 2)), ratio, ratio, {}, {}, np.zeros(3), 0.0, None)


def test_look_alikes_stay_tied_when_only_one_of_them_fitted_the_last_view_poorly():
    twins = [Hypothesis((last := fitted(x, ratio)).particles, 8.0, 0.3, last) for x, ratio in ((0, 3.0), (20, 1.0))]
    belief = Belief(BeliefSettings(), tuple(twins))
    for _ in range(2):
        posteriors = [(each.particles, replace(each.last, ratio=40.0)) for each in belief.hypotheses]
        belief = belief.updated(posteriors, 0.3, True)
        assert belief.hypotheses[0].log_odds == belief.hypotheses[1].log_odds


def test_a_doubted_place_gains_nothing_by_another_that_fits_better():
    old = Hypothesis((last := fitted(0, 0.7)).particles, 4.0, 0.3, last, unsearched=0.0, proven=True)
    new = Hypothesis((last := fitted(20, 16.0)).particles, -8.0, 0.3, last)
    alone, beside = (
        Belief(BeliefSettings(), places).updated([(each.particles, each.last) for each in places], 0.5, True)
        for places in ((old,), (old, new))
    )
    assert beside.best.log_odds == pytest.approx(alone.best.log_odds)
    assert not beside.is_sure


@pytest.mark.parametrize(("before", "now", "is_sure"), [(70, 4, False), (13, 2, False), (13, 4, True), (70, 9, True)])
def test_a_fit_that_collapses_to_what_chance_can_give_has_to_be_confirmed_again(before, now, is_sure):
    place = Hypothesis((last := fitted(0, before)).particles, 30.0, 0.3, last, unsearched=0.0, proven=True)
    belief = Belief(BeliefSettings(), (place,)).updated([(place.particles, fitted(0, now))], 0.5, True)
    assert belief.is_sure == is_sure


def test_a_look_alike_does_not_win_by_having_been_found_sooner():
    sooner, later = (
        Hypothesis((last := fitted(x, 12.0)).particles, odds, 0.3, last) for x, odds in ((0, -1), (20, -8))
    )
    belief = Belief(BeliefSettings(), (sooner,)).with_places([later], 1.0)
    for _ in range(4):
        posteriors = [(each.particles, replace(each.last, ratio=24.0)) for each in belief.hypotheses]
        belief = belief.updated(posteriors, 0.4, True).with_places([], 1.0)
        assert not belief.is_sure
    posteriors = [
        (each.particles, replace(each.last, ratio=ratio))
        for each, ratio in zip(belief.hypotheses, (40, 13), strict=True)
    ]
    assert belief.updated(posteriors, 0.4, True).with_places([], 1.0).is_sure


@pytest.mark.parametrize(("x", "is_sure"), [(0, True), (1, False), (2, False)])
def test_after_a_leap_one_view_restores_only_the_place_that_was_proved(x, is_sure):
    """The leap, to x = 1, is refuted by the next view. Then the search finds a place."""
    place = Hypothesis((last := fitted(0, 80)).particles, 30.0, 0.3, last, unsearched=0.0, proven=True)
    leap = replace(fitted(1, 80), is_leap=True)
    belief = Belief(BeliefSettings(), (place,)).updated([(place.particles, leap)], 0.5, True)
    assert not belief.is_sure
    belief = belief.updated([(each.particles, fitted(0, -8)) for each in belief.hypotheses], 0.5, True)
    found = Hypothesis((last := fitted(x, 80)).particles, 75.0, 0.3, last)
    assert belief.with_places([found], 1.0).is_sure == is_sure


def test_a_leap_is_believed_once_the_next_view_agrees():
    place = Hypothesis((last := fitted(0, 80)).particles, 30.0, 0.3, last, unsearched=0.0, proven=True)
    leap = replace(fitted(1, 80), is_leap=True)
    belief = Belief(BeliefSettings(), (place,)).updated([(place.particles, leap)], 0.5, True)
    assert not belief.with_places([Hypothesis(leap.particles, 75.0, 0.3, fitted(1, 80))], 1.0).is_sure
    leapt, left = belief.hypotheses
    belief = belief.updated([(leapt.particles, fitted(1, 80)), (left.particles, fitted(0, -8))], 0.5, True)
    assert belief.is_sure
    assert belief.best.pose.mean[0] == 1
