"""The embedding per pixel, with the shipped networks."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image

from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.io.maps import read_map
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap, SiteMap
from crossview_localiser.measurement.birdseye.atlas import TILE, Atlas
from crossview_localiser.measurement.measurement import Region
from crossview_localiser.pipeline.locate import locate
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.tools.simulation.patterns import patterned
from crossview_localiser.tools.simulation.scenario import Scenario
from support import distance, meadow, parts, rendered, yard

BIRDSEYE = parts(measurement="birdseye")


def errors_published(scenario, site, views, factory=BIRDSEYE):
    localiser, drive = factory.localiser(site, scenario.mount.height), scenario.drive
    poses = [localiser.step(view, Odometry(drive.odometry[10 * n])).pose for n, view in enumerate(views)]
    return [distance(pose.mean, drive.planar[10 * n]) for n, pose in enumerate(poses) if pose]


def fitted(scenario, site, view, n):
    """The error of the fit from a prior around the truth, and the log-likelihood ratio there."""
    truth, height = se2.compose(scenario.drive.planar[10 * n], view.viewpoint), scenario.mount.height
    observation = BIRDSEYE.measurements(site, height)[0].observe(view)
    match = observation.match(Gaussian.around(truth + height * np.array([0.05, -0.05, 0]), 0.1 * height, 0.03))
    return distance(match.pose.mean, truth), match.peak


@cache
def rutted(seed=0):
    return rendered(patterned(yard(seconds=1), -np.inf, np.random.default_rng(seed)), BIRDSEYE)


@pytest.fixture(scope="module")
def rocky():
    return rendered(yard(seconds=3), BIRDSEYE)


@pytest.mark.parametrize(("panorama", "descriptor"), [(True, "learnt"), (False, "learnt"), (True, "correlation")])
def test_the_rover_is_found_and_held_on_ground_without_rocks(panorama, descriptor):
    factory = parts(measurement="birdseye", birdseye__descriptor=descriptor)
    errors = errors_published(*(meadow() if panorama else meadow(frames=14, panorama=False)), factory)
    assert len(errors) >= 6
    assert max(errors) < 1


@pytest.mark.parametrize("kind", ["slabs", "yard"])
def test_the_defaults_track_on_bedrock_and_among_weeds(kind):
    scenario, site, views = rendered(Scenario.random(kind, 0, 6), parts())
    errors = errors_published(scenario, site, views, parts())
    assert len(errors) >= 4
    assert max(errors) < 0.2 * scenario.mount.height


def test_nothing_is_published_on_another_meadows_map():
    assert not errors_published(meadow()[0], meadow(seed=1, frames=1)[1], meadow()[2][:5])


def test_locate_gives_distinct_places_with_the_right_one_first():
    scenario, site, views = meadow()
    places, _ = locate(BIRDSEYE.localiser(site, 2.0), views[3])
    assert len(places) >= 5
    assert distance((places[0].x, places[0].y), scenario.drive.planar[30]) < 0.7


def test_a_copy_of_the_ground_is_a_rival(rocky):
    scenario, site, views = rocky
    frame, image = replace(site.frame, width=2 * site.frame.width), np.hstack([scenario.aerial.image] * 2)
    places, confirmed = locate(
        BIRDSEYE.localiser(SiteMap(frame, None, AerialMap.from_image(image, frame)), 0.6), views[1]
    )
    assert not confirmed
    assert abs(places[0].x - places[1].x) == pytest.approx(site.frame.size[0], abs=0.05)


def test_a_score_does_not_depend_on_what_was_asked_before(rocky):
    scenario, site, views = rocky
    prior = Gaussian.around(se2.compose(scenario.drive.planar[10], views[1].viewpoint), 0.05, 0.03)
    fresh, used = (BIRDSEYE.measurements(site, 0.6)[0] for _ in range(2))
    for view in (views[2].mirrored(), views[1]):
        asked = used.observe(view)
        for effort in range(3):
            asked.search(Region(0, 0, *site.frame.size), effort)
        asked.match(prior.widened(12))
    first, later = fresh.observe(views[1]).match(prior), asked.match(prior)
    assert first.ratio == later.ratio > 30
    assert np.array_equal(first.pose.mean, later.pose.mean)


@pytest.mark.parametrize("ground", ["rocks", "grass", "pattern"])
def test_over_random_poses_the_exponential_of_the_score_averages_at_most_one(ground, rocky, rng):
    """On a map that does not hold the true place. Narrow priors stand for poses, and wide ones try far more."""
    scenario, site, views = {
        "rocks": lambda: rocky,
        "grass": lambda: meadow(frames=14, panorama=False),
        "pattern": rutted,
    }[ground]()
    height = scenario.mount.height
    observation = BIRDSEYE.measurements(site, height)[0].observe(views[-1].mirrored())
    for sigmas in ((0.01 * height, 0.003), (0.3 * height, 0.1)):
        ratios = [observation.match(Gaussian.around(pose, *sigmas)).ratio for pose in site.frame.random_poses(150, rng)]
        assert np.exp(ratios).mean() <= 1


@pytest.mark.parametrize("seed", range(3))
def test_along_ruts_rows_and_ripples_a_view_leaves_the_pose_as_loose_as_it_was(seed):
    scenario, site, views = rutted(seed)
    prior = Gaussian.around(se2.compose(scenario.drive.planar[0], views[0].viewpoint), 0.06, 0.02)
    match = BIRDSEYE.measurements(site, 0.6)[0].observe(views[0]).match(prior)
    assert match.ratio <= 0
    assert match.pose.sigma > 0.98 * prior.sigma


def test_a_passer_by_costs_only_the_ground_that_he_hides(rocky, rng):
    scenario, site, views = rocky
    image = views[1].image.copy()
    image[60:, 380:520] = rng.integers(0, 255, (30, 14, 3)).repeat(10, axis=0).repeat(10, axis=1)
    (_, whole), (error, hidden) = (
        fitted(scenario, site, view, 1) for view in (views[1], replace(views[1], image=image))
    )
    assert error < 0.03
    assert hidden > 0.4 * whole > 10


@pytest.mark.parametrize("degrees", [-2, 2])
def test_the_grounds_tilt_is_fitted_with_the_pose(degrees, rocky):
    scenario, site, views = rocky
    tilted = replace(views[1], mount=replace(scenario.mount, pitch=scenario.mount.pitch + np.radians(degrees)))
    (_, level), (error, ratio) = (fitted(scenario, site, view, 1) for view in (views[1], tilted))
    assert error < 0.05
    assert ratio > 0.6 * level


def test_an_elevation_model_sharpens_the_match_on_hills():
    scenario, site, views = meadow(frames=4, slope=0.12)
    level, draped = (
        sum(fitted(scenario, replace(site, elevation=elevation), view, n)[1] for n, view in enumerate(views))
        for elevation in (None, scenario.elevation)
    )
    assert draped > level + 4


def test_a_map_that_is_overwritten_while_open_leaves_no_tiles_in_the_old_ones_name(rng, tmp_path):
    old, new = rng.integers(0, 255, (2, 200, 200, 3), np.uint8)
    path, frame = tmp_path / "map.yaml", MapFrame(200, 200, 0.02)
    path.write_text("image: map.tif\nresolution: 0.02\norigin: [0, 0, 0]\n")
    Image.fromarray(old).save(tmp_path / "map.tif")
    opened = Atlas(read_map(path), BIRDSEYE.embedder, [1])
    Image.fromarray(new).save(tmp_path / "map.tif")
    opened.prepare()
    Image.fromarray(old).save(tmp_path / "map.tif")
    back, fresh = (Atlas(each, BIRDSEYE.embedder, [1]) for each in (read_map(path), AerialMap.from_image(old, frame)))
    assert np.array_equal(back.window(0, 0, 60, 0, 60), fresh.window(0, 0, 60, 0, 60))


def test_tiles_join_without_a_seam_and_are_embedded_once(rng, monkeypatch):
    image = rng.integers(0, 255, (150, 250, 3), np.uint8).repeat(2, axis=0).repeat(2, axis=1)

    def atlas(picture):
        return Atlas(AerialMap.from_image(picture, MapFrame(*picture.shape[1::-1], 0.02)), BIRDSEYE.embedder, [1])

    across_a_seam = atlas(image).window(0, 100, 132, TILE - 16, TILE + 16)
    within_a_tile = atlas(image[:, 100:].copy()).window(0, 100, 132, TILE - 116, TILE - 84)
    assert np.abs(across_a_seam - within_a_tile).max() < 0.1 * np.abs(across_a_seam).max()
    monkeypatch.setattr(BIRDSEYE.embedder, "aerial", None)
    assert np.array_equal(atlas(image).window(0, 100, 132, TILE - 16, TILE + 16), across_a_seam)
