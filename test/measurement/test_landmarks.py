from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import Elevation, RockMap
from crossview_localiser.measurement.landmarks import catalogue
from crossview_localiser.measurement.landmarks.blobs import find_blobs
from crossview_localiser.measurement.landmarks.catalogue import build_catalogue
from crossview_localiser.measurement.landmarks.likelihood import LandmarkObservation, Landmarks
from crossview_localiser.measurement.sampling import Sampling
from crossview_localiser.sensors.view import View
from crossview_localiser.tools.simulation.damaged import DamagedMasks
from crossview_localiser.tools.simulation.scenario import Scenario
from support import YARD, distance, sketched


def discs(shape, *circles):
    mask = np.zeros(shape, np.uint8)
    for u, v, radius in circles:
        cv2.circle(mask, (u, v), radius, 1, -1)
    return mask.view(bool)


def blobs_of(*circles):
    return find_blobs(View(0, discs((361, 641), *circles), Camera.ideal(641, 361, np.pi / 2), Mount(1.0)))


def test_a_blob_gives_a_bearing_a_width_and_a_foot():
    blobs = blobs_of((320, 250, 10))
    assert_allclose([blobs.bearing[0], blobs.half_width[0], blobs.drop[0]], [0, 10.5 / 320, 80.5 / 320], atol=0.002)
    assert blobs_of((100, 250, 10)).bearing[0] == pytest.approx(np.arctan(220 / 320), abs=0.002)


def test_rocks_that_touch_are_split_and_hidden_edges_are_marked():
    merged = blobs_of((300, 250, 20), (332, 240, 16))
    assert merged.cut[np.argsort(-merged.bearing)].tolist() == [[False, True], [True, False]]
    assert blobs_of((3, 250, 20)).cut.tolist() == [[True, False]]
    assert blobs_of((320, 355, 20)).footless.all()


def test_pebbles_too_small_for_the_map_do_not_crowd_out_a_distant_rock():
    pebbles = [(u, v, 5) for u in range(40, 600, 20) for v in (320, 340)]
    view = View(0, discs((361, 641), (320, 205, 5), *pebbles), Camera.ideal(641, 361, np.pi / 2), Mount(1.0))
    assert find_blobs(view).drop.min() > 0.3
    assert find_blobs(view, smallest=0.06).drop == pytest.approx([30.5 / 320], abs=0.002)


def test_a_rock_across_two_bands_is_catalogued_once():
    rocks = RockMap.from_mask(discs((2100, 60), (30, 1020, 12), (20, 5, 4)), MapFrame(60, 2100, 0.01))
    catalogue = build_catalogue(rocks, 1.0)
    assert_allclose(catalogue.xy, [[0.305, 10.795], [0.205, 20.945]], atol=1e-6)
    assert_allclose(catalogue.radius, [0.12, 0.04], atol=0.005)


def observed(masks, tick, elevation=None):
    view = masks.view(tick)
    truth = se2.compose(masks.scenario.drive.planar[tick], view.viewpoint)
    return Landmarks(masks.site.rocks, view.mount.height, elevation, Sampling()).observe(view), truth


def test_the_true_pose_fits_far_better_than_chance_and_is_proposed_from_afar(rng):
    observation, truth = observed(sketched(), 20)
    assert observation.log_likelihood(truth[None])[0] > 20
    assert np.median(observation.log_likelihood(sketched().site.frame.random_poses(300, rng))) < -3
    peak = observation.propose(Gaussian.around(truth + np.array([0.3, -0.3, 0.25]), 0.4, 0.3))[0]
    assert distance(peak.mean, truth) < 0.04
    assert abs(se2.wrap(peak.mean[2] - truth[2])) < 0.01


def test_by_chance_a_blob_scores_no_better_than_even(rng):
    """This is what lets a sum of scores be read as odds against a coincidence."""
    observation, _ = observed(sketched(), 20)
    blobs, poses = observation.blobs, sketched().site.frame.random_poses(20_000, rng)
    singles = [
        blobs._make([*(part[i : i + 1] for part in blobs[:-1]), blobs.pixel]) for i in range(0, len(blobs.drop), 3)
    ]
    means = [
        logsumexp(LandmarkObservation(observation.source, observation.view, one).log_likelihood(poses))
        for one in singles
    ]
    assert 0.6 < np.mean(np.exp(means)) / len(poses) < 1.05


def test_false_blobs_cost_the_same_wherever_they_come_in_the_order():
    observation, truth = observed(sketched(), 20)
    false, clean = blobs_of(*((60 + 85 * n, 300 + 6 * n, 16) for n in range(7))), observation.blobs

    def score(*groups):
        blobs = clean._make(
            [*(np.concatenate(part) for part in zip(*(each[:-1] for each in groups), strict=True)), clean.pixel]
        )
        return LandmarkObservation(observation.source, observation.view, blobs).log_likelihood(truth[None])[0]

    # `find_blobs` gives them in one order. In another, rocks are paired a little differently, and no more.
    assert score(false, clean) == pytest.approx(score(clean, false), rel=0.05)
    assert min(score(false, clean), score(clean, false)) > score(clean) - 14


def test_an_elevation_model_explains_rough_ground():
    masks = DamagedMasks(Scenario.random("mars", 2, 12, replace(YARD, slope=0.13)))
    frame = masks.site.frame.coarsened(0.1)
    xy = frame.to_xy(np.dstack(np.meshgrid(range(frame.width), range(frame.height))))
    fits = []
    for elevation in (None, Elevation(masks.scenario.renderer.site.terrain.height(xy), frame)):
        views = (observed(masks, tick, elevation) for tick in range(0, 120, 15))
        fits.append(np.mean([observation.log_likelihood(truth[None])[0] for observation, truth in views]))
    assert fits[1] > fits[0] + 3


def test_a_large_maps_rocks_are_traced_once_and_again_when_they_change(rng, monkeypatch):
    mask = (rng.random((210, 210)) > 0.99).repeat(10, axis=0).repeat(10, axis=1)
    rocks, mirrored = (RockMap.from_mask(each, MapFrame(2100, 2100, 0.02)) for each in (mask, mask[::-1]))
    first = catalogue.build_catalogue(rocks, 1.0)
    assert np.allclose(np.sort(42 - catalogue.build_catalogue(mirrored, 1.0).xy[:, 1]), np.sort(first.xy[:, 1]))
    monkeypatch.setattr(catalogue, "_outlines", None)
    assert np.array_equal(catalogue.build_catalogue(rocks, 1.0).reach, first.reach)
