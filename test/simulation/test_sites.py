"""The kinds of ground, and the surveys of them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from crossview_localiser.io.elevation import read_elevation
from crossview_localiser.io.maps import read_map
from crossview_localiser.tools.simulation.plan import FIELD_KINDS, SitePlan
from crossview_localiser.tools.simulation.scenario import Scenario
from crossview_localiser.tools.simulation.survey import Survey


def small(kind, rng, photographs=(), **changes):
    plan = replace(SitePlan.random(rng, kind), size=(12, 12), margin=2, **changes)
    scenario = Scenario.random(kind, 0, 2, plan, photographs)
    return replace(scenario, camera=scenario.camera.resized(160, 90))


@pytest.mark.parametrize("kind", FIELD_KINDS)
def test_each_kind_of_ground_shows_detail_from_above_and_from_the_rover(kind, rng):
    scenario = small(kind, rng)
    assert min(scenario.aerial.image.std(), next(scenario.pictures())[1].image[45:].std()) > 2


def test_things_that_are_no_rocks_show_in_the_picture_and_not_in_its_mask(rng):
    scenario = small("yard", rng, density=1e-9, props=("weeds", "crates", "posts", "people"))
    bare = replace(scenario, surveyed=replace(scenario.surveyed, props=()))
    assert (np.abs(scenario.aerial.image.astype(int) - bare.aerial.image).max(axis=2) > 20).mean() > 0.005
    assert scenario.aerial.mask.mean() <= bare.aerial.mask.mean() < 0.005


def test_a_photographs_pattern_shows_on_the_ground():
    flat, striped = np.full((2, 64, 64, 4), 128, np.uint8)
    striped[np.arange(64) % 8 < 4, :, :3] = 20
    plain, patterned = (small("photo", np.random.default_rng(0), [each]).aerial.image for each in (flat, striped))
    assert patterned[..., 1].std() > 1.5 * plain[..., 1].std()


def test_a_survey_may_be_grey_and_blurred(rng):
    sharp = rng.integers(0, 255, (64, 64, 3), np.uint8)
    degraded = Survey(blur=1.0, grey=True).degrade(sharp, rng)
    assert np.ptp(degraded, axis=2).max() == 0
    assert degraded.std() < 0.4 * sharp.mean(axis=2).std()


def test_the_elevation_model_that_is_written_lies_under_the_drive(rng, tmp_path):
    (scenario := small("hills", rng)).write(tmp_path)
    elevation = read_elevation(tmp_path / "dem.tif", read_map(tmp_path / "map.yaml").frame, tmp_path / "map.yaml")
    assert_allclose(
        elevation.at(scenario.drive.planar), scenario.drive.truth[:, 2, 3], atol=0.08 * scenario.mount.height
    )
