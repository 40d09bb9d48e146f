"""The accuracy benchmark's faults on camera images, with default settings."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from crossview_localiser.tools.benchmarks.conditions import Conditions
from crossview_localiser.tools.benchmarks.rendered import Renders
from crossview_localiser.tools.benchmarks.trials import summary
from crossview_localiser.tools.simulation.scenario import Scenario
from support import YARD, parts

FACTORY, FRAMES = parts(), 12


@cache
def renders(slope=YARD.slope):
    scenario = Scenario.random("mars", 4, 2 * FRAMES + 8, replace(YARD, size=(30, 16), slope=slope))
    return Renders(replace(scenario, renderer=replace(scenario.renderer, samples=1)).without_repeats(), FACTORY)


def trial(condition, seed=0):
    return getattr(Conditions(renders(), FRAMES, np.random.default_rng(seed)), condition)()


def assert_honest(outcome, tracked=80):
    assert np.nanmax(outcome.distances) < 25
    assert summary([outcome])["tracked_percent"] >= tracked


@pytest.mark.parametrize("condition", ["moved_shadows", "changed_patch", "shaking_mount", "flight", "kidnap", "slip"])
def test_no_pose_is_beyond_five_sigma(condition):
    assert_honest(trial(condition).run(FACTORY))


@pytest.mark.parametrize("seed", range(3))
def test_on_ground_that_is_the_same_all_along_the_covariance_grows_with_the_slip(seed):
    assert_honest(trial("self_similar", seed).run(parts(belief__eager_laps=1)))


def test_odometry_that_stands_still_is_named_and_left_out():
    assert_honest(outcome := trial("stuck_odometry").run(FACTORY))
    assert "stands still" in outcome.findings["odometry"]


def test_a_seam_is_named_and_in_the_covariance_and_slip_is_not_taken_for_one():
    assert_honest(outcome := trial("seam").run(FACTORY), tracked=70)
    assert "seam" in outcome.findings["map seam"]
    assert "map seam" not in trial("slip").run(FACTORY).findings


def test_an_elevation_model_without_an_imu_is_no_worse_than_none():
    source = renders(0.12)
    moments = Conditions(source, 6, np.random.default_rng(0)).plain()
    moments = replace(moments, moments=[replace(m, view=replace(m.view, attitude=None)) for m in moments.moments])
    draped = replace(moments, site=replace(moments.site, elevation=source.scenario.elevation)).run(FACTORY)
    assert_honest(draped)
    assert np.nanmedian(draped.errors) < np.nanmedian(moments.run(FACTORY).errors) + 0.005


def test_two_runs_agree_bit_for_bit():
    kidnap = trial("kidnap")
    first, second = (
        [each.guess.mean.tobytes() + each.guess.covariance.tobytes() for each in kidnap.run(parts()).estimates]
        for _ in range(2)
    )
    assert first == second
