from dataclasses import replace

import numpy as np
import pytest

from crossview_localiser.geometry import se2
from crossview_localiser.maps.layers import Elevation
from crossview_localiser.measurement.birdseye.likelihood import Birdseye
from crossview_localiser.measurement.birdseye.warp import lay_flat
from crossview_localiser.motion.odometry import Odometry
from crossview_localiser.pipeline.locate import locate
from crossview_localiser.tools.benchmarks.rendered import rendered_site, rendered_view
from crossview_localiser.tools.simulation.plan import SitePlan
from crossview_localiser.tools.simulation.scenario import Scenario
from support import distance, parts

MEADOW = SitePlan("trail", 2.0, (45, 30), 0.0, (0.05, 0.5), 1.5, 0.02, walled=False)
BIRDSEYE = parts(measurement="birdseye")


def trail(seed=0, plan=MEADOW, frames=10, panorama=True):
    scenario = Scenario.random("trail", seed, frames, plan)
    scenario = scenario.with_panorama() if panorama else scenario
    scenario = replace(scenario, renderer=replace(scenario.renderer, samples=1))
    views = [rendered_view(scenario, BIRDSEYE, tick, seen.image) for tick, seen in scenario.pictures()]
    return scenario, rendered_site(scenario, BIRDSEYE), views


@pytest.fixture(scope="module")
def meadow():
    return trail()


def poses_published(scenario, site, views):
    localiser = BIRDSEYE.localiser(site, 2.0)
    estimates = [
        localiser.step(view, Odometry(pose)) for view, pose in zip(views, scenario.drive.odometry[::10], strict=True)
    ]
    return [
        (each.pose.mean, truth) for each, truth in zip(estimates, scenario.drive.planar[::10], strict=True) if each.pose
    ]


@pytest.mark.parametrize("panorama", [True, False])
def test_the_rover_is_found_and_held_on_ground_without_rocks(panorama, meadow):
    published = poses_published(*(meadow if panorama else trail(frames=14, panorama=False)))
    assert len(published) >= 6
    assert max(distance(*pair) for pair in published) < 1


def test_nothing_is_published_on_another_meadows_map(meadow):
    assert not poses_published(meadow[0], trail(seed=1, frames=1)[1], meadow[2])


def test_locate_gives_distinct_places_with_the_right_one_first(meadow):
    scenario, site, views = meadow
    places, _ = locate(BIRDSEYE.localiser(site, 2.0), views[3])
    assert len(places) >= 5
    assert distance((places[0].x, places[0].y), scenario.drive.planar[30]) < 0.7


@pytest.mark.parametrize("descriptor", ["sift", "surf", "freak", "phow"])
def test_each_of_the_papers_descriptors_prefers_the_true_pose(descriptor, meadow):
    scenario, site, views = meadow
    matcher, beaten = Birdseye(site.aerial, 2.0, descriptor, None), []
    for view, truth in zip(views[3::2], scenario.drive.planar[30::20], strict=True):
        match = matcher.observe(view).flat
        beaten.append(np.mean(match.chance < match.scorer.scores(matcher.to_pixels(truth[None]))))
    assert np.median(beaten) > 0.9


def test_what_stands_up_is_left_out(meadow):
    view = meadow[2][0]
    image = view.image.copy()
    image[120:200, 300:340] = (20, 25, 70)  # a wall ahead, whose foot is 4.8 m away
    weight = lay_flat(replace(view, image=image), 48, 0.25).weight
    assert weight[48, 48 + 14] > 0.9
    assert not weight[48, 48 + 23 :].any()
    assert weight[48, 48 - 40] > 0.9


def test_an_elevation_model_sharpens_the_match_on_hills():
    scenario, site, views = trail(plan=replace(MEADOW, slope=0.12), frames=4)
    xy = site.frame.to_xy(np.dstack(np.meshgrid(range(site.frame.width), range(site.frame.height))))
    fits = []
    for elevation in (None, Elevation(scenario.renderer.site.terrain.height(xy), site.frame)):
        matcher = Birdseye(site.aerial, 2.0, "correlation", elevation)
        truths = [
            se2.compose(truth, view.viewpoint) for view, truth in zip(views, scenario.drive.planar[::10], strict=True)
        ]
        fits.append(
            sum(matcher.observe(view).log_likelihood(truth[None])[0] for view, truth in zip(views, truths, strict=True))
        )
    assert fits[1] > fits[0] + 4
