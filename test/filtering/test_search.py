"""How much of the search a frame runs, and that the map is covered all the same."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crossview_localiser.filtering.belief import Belief, Hypothesis
from crossview_localiser.filtering.channel import Channel
from crossview_localiser.filtering.localiser import Localiser
from crossview_localiser.filtering.particles import Particles
from crossview_localiser.filtering.regions import Regions
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.measurement.measurement import Review
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import BeliefSettings, Settings

QUICK, PASSES, START = 4, 6, np.array([3.0, 5.0, 0.0])


@dataclass
class Beacon:
    """A measurement that fits at the rover's place by `score`, where only one of its passes finds it."""

    score: float
    found_by: int | None
    search_side: float = 10.0
    convergence_radius, is_quick = 0.3, True
    run: list = field(default_factory=list)

    def observe(self, view, brief=False):
        self.peak = Gaussian.around(START + np.array([view.stamp / 2, 0, 0]), 0.02, 0.005)
        return self

    def log_likelihood(self, poses):
        return np.maximum(self.score - self.peak.mahalanobis(poses) / 2, -8)

    def propose(self, prior):
        return [self.peak] * prior.overlaps(self.peak, 4)

    def passes(self, region, depth):
        def one(number):
            self.run.append((region.left, region.right, number))
            return [self.peak] * bool(number == self.found_by and region.left <= self.peak.mean[0] < region.right)

        numbers = {"survey": ["survey"] * (self.search_side > 10), "quick": range(QUICK), "deep": range(QUICK, PASSES)}
        return [partial(one, number) for number in numbers[depth]]

    def look_alikes(self, pose, region):
        self.run.append((region.left, region.right, "alike"))
        return []

    def review(self, pose):
        return Review((0.01, 0.001))

    def distortion(self, pose):
        return None


def drive(beacon, regions, frames, hint=False, **belief):
    """Each frame's state and the passes that it ran."""
    settings, rng = Settings(belief=BeliefSettings(**belief)), np.random.default_rng(0)
    measurements = [Beacon(0, None)] * (beacon.search_side > 10) + [beacon]
    localiser = Localiser(settings, MapFrame(100 * regions, 100, 0.1), {0: Channel(settings, measurements, 1.0)})
    localiser.start(localiser.hint(START) if hint else None)
    states, runs = [], []
    for stamp in range(frames):
        view, beacon.run = View(stamp, rng.random((64, 64)) > 0.5, Camera.ideal(64, 64, 1.5), Mount(1.0)), []
        states.append(localiser.step(view, Odometry(np.array([stamp / 2, 0, 0]))).state)
        runs.append(beacon.run)
    return states, runs


def test_a_search_in_vain_goes_on_with_one_quick_pass_a_frame_and_comes_to_each():
    _, runs = drive(Beacon(0, None), 1, 2 + QUICK, eager_laps=2)
    assert [len(run) for run in runs] == [PASSES] * 2 + [1] * QUICK
    assert sorted(number for run in runs[2:] for *_, number in run) == list(range(QUICK))


def test_a_long_search_in_vain_is_thorough_again_ever_more_seldom():
    _, runs = drive(Beacon(0, None), 1, 85, eager_laps=2)
    thorough = [frame for frame, run in enumerate(runs) if len(run) > 1]
    assert thorough == [0, 1, 19, 20, 38, 39, 77, 78]  # the frame that ends lap 20, 40 or 80 goes on to the next


def test_ground_that_needs_a_deep_pass_is_found_after_the_first_laps_were_in_vain():
    beacon = Beacon(60, PASSES - 1)
    beacon.passes = lambda *what: [
        lambda one=one: one() * bool(beacon.peak.mean[0] > 4) for one in Beacon.passes(beacon, *what)
    ]
    assert drive(beacon, 1, 12, eager_laps=1)[0] == ["searching"] * 9 + ["tracking"] * 3


def test_laps_beside_a_likely_place_are_not_in_vain():
    beacon = Beacon(20, None)
    beacon.log_likelihood = lambda poses: Beacon.log_likelihood(beacon, poses) - 100 * (beacon.peak.mean[0] > 4.9)
    states, runs = drive(beacon, 3, 6, hint=True, eager_laps=1)
    assert states == ["tracking"] * 4 + ["lost"] * 2
    assert len(runs[4]) > 1


def test_a_place_that_only_a_late_pass_finds_is_found_in_its_turn():
    assert drive(Beacon(60, 3), 1, 5, eager_laps=0)[0] == ["searching"] * 3 + ["tracking"] * 2


def test_an_ample_fit_spares_the_other_passes_but_no_region():
    states, runs = drive(Beacon(60, 0), 6, 3)
    alike = [(left, left + 10, "alike") for left in range(0, 60, 10)]
    assert runs == [[(0, 10, 0), *alike[:3]], alike[3:], []]
    assert states == ["searching"] + ["tracking"] * 2


def test_a_large_map_is_surveyed_in_blocks_and_so_are_the_look_alikes_of_what_stands_out():
    states, runs = drive(Beacon(60, "survey", search_side=20), 6, 2)
    assert runs == [[(0, 20, "survey"), (0, 20, "alike"), (20, 40, "alike"), (40, 60, "alike")], []]
    assert states == ["tracking"] * 2


def test_what_a_survey_misses_is_sought_in_each_region():
    states, runs = drive(Beacon(60, 0, search_side=20), 4, 2)
    assert runs[0] == [(0, 20, "survey"), (20, 40, "survey"), (0, 10, 0), (0, 10, "alike")]
    assert runs[1] == [(10, 20, "alike"), (20, 40, "alike")]
    assert states == ["searching", "tracking"]


def test_a_last_region_after_a_whole_block_is_still_searched():
    place = Hypothesis(Particles.even(np.zeros((2, 3))), 30.0, 0.3, unsearched=5 / 12)
    belief = Belief(BeliefSettings(), (place,)).with_places([], 4 / 12)
    assert not belief.is_sure
    assert belief.with_places([], 1 / 12).is_settled(-1)


def test_behind_a_weakly_tracked_pose_each_frame_runs_one_pass_until_the_quick_ones_have_run_everywhere():
    states, runs = drive(Beacon(20, None), 3, 2 * QUICK + 2, hint=True)
    passes = [[each for each in run if each[2] != "alike"] for run in runs]
    assert set(states) == {"tracking"}
    assert [len(run) for run in passes] == [PASSES] + [1] * 2 * QUICK + [0]
    assert len({each for run in passes for each in run}) == PASSES + 2 * QUICK


def test_behind_an_amply_tracked_pose_each_frame_only_seeks_look_alikes_in_one_region():
    states, runs = drive(Beacon(60, None), 7, 5, hint=True)
    assert set(states) == {"tracking"}
    assert runs[1:] == [[(left, left + 10, "alike")] for left in (40, 50, 60)] + [[]]


@given(st.tuples(*[st.floats(1, 300)] * 2), st.floats(20, 60), st.floats(1, 3), st.tuples(*[st.floats(-50, 350)] * 2))
def test_regions_and_blocks_each_cover_the_map_once_from_wherever_they_start(extent, side, factor, start):
    regions = Regions(np.array(extent), side, factor * side)
    regions.start_near(np.array(start))
    for step, longest in ((1, side), (regions.per_block, factor * side)):
        boxes = np.array([regions.bounds(regions.from_number(n, step > 1)) for n in range(0, len(regions), step)])
        sizes = boxes[:, 2:] - boxes[:, :2]
        assert sizes.max() < longest + 1e-6
        assert np.isclose(sizes.prod(axis=1).sum(), np.prod(extent))
        assert len(np.unique(boxes.round(6), axis=0)) == len(boxes)
        assert np.allclose(np.clip(start, boxes[0, :2], boxes[0, 2:]), np.clip(start, 0, extent), atol=1e-6)
