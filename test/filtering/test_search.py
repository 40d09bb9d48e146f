"""How much of the search a frame runs, and that the map is covered all the same."""

from dataclasses import dataclass, field, replace

import numpy as np

from crossview_localiser.filtering.belief import Belief, Hypothesis
from crossview_localiser.filtering.channel import Channel
from crossview_localiser.filtering.fusion import Update
from crossview_localiser.filtering.localiser import Localiser
from crossview_localiser.filtering.particles import Particles
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.measurement.measurement import Review
from crossview_localiser.motion.odometry import Odometry
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import BeliefSettings, Settings

PASSES, START = 4, np.array([3.0, 5.0, 0.0])


@dataclass
class Beacon:
    """A measurement that fits at the rover's place by `score`, where only one of its passes finds it."""

    score: float
    found_by: int | None
    convergence_radius, search_side, is_quick = 0.3, 10.0, True
    run: list = field(default_factory=list)

    def observe(self, view, brief=False):
        self.peak = Gaussian.around(START + np.array([view.stamp / 2, 0, 0]), 0.02, 0.005)
        return self

    def log_likelihood(self, poses):
        return np.maximum(self.score - self.peak.mahalanobis(poses) / 2, -8)

    def propose(self, prior):
        return [self.peak] * prior.overlaps(self.peak, 4)

    def passes(self, region):
        def one(number):
            self.run.append((region.left, number))
            return [self.peak] * bool(number == self.found_by and region.left <= self.peak.mean[0] < region.right)

        return [lambda number=number: one(number) for number in range(PASSES)]

    def look_alikes(self, pose, region):
        return []

    def review(self, pose):
        return Review((0.01, 0.001))

    def distortion(self, pose):
        return None


def drive(beacon, regions, frames, hint=False, **belief):
    """Each frame's state and the passes that it ran."""
    settings, rng = Settings(belief=BeliefSettings(**belief)), np.random.default_rng(0)
    localiser = Localiser(settings, MapFrame(100 * regions, 100, 0.1), {0: Channel(settings, [beacon], 1.0)})
    localiser.start(localiser.hint(START) if hint else None)
    states, runs = [], []
    for stamp in range(frames):
        view, beacon.run = View(stamp, rng.random((64, 64)) > 0.5, Camera.ideal(64, 64, 1.5), Mount(1.0)), []
        states.append(localiser.step(view, Odometry(np.array([stamp / 2, 0, 0]))).state)
        runs.append(beacon.run)
    return states, runs


def test_a_search_in_vain_goes_on_with_one_pass_a_frame_and_comes_to_each():
    _, runs = drive(Beacon(0, None), 1, 2 + PASSES, eager_laps=2)
    assert [len(run) for run in runs] == [PASSES] * 2 + [1] * PASSES
    assert sorted(number for run in runs[2:] for _, number in run) == list(range(PASSES))


def test_a_place_that_only_a_late_pass_finds_is_found_in_its_turn():
    assert drive(Beacon(60, 3), 1, 5, eager_laps=0)[0] == ["searching"] * 3 + ["tracking"] * 2


def test_an_ample_fit_spares_the_other_passes_but_no_region():
    states, runs = drive(Beacon(60, 0), 3, 4)
    assert runs == [[(0, 0)], [(10, 0)], [(20, 0)], []]
    assert states == ["searching"] * 2 + ["tracking"] * 2


def test_behind_a_tracked_pose_each_frame_runs_one_pass_until_all_have_run_everywhere():
    states, runs = drive(Beacon(20, None), 3, 2 * PASSES + 2, hint=True)
    assert set(states) == {"tracking"}
    assert [len(run) for run in runs] == [PASSES] + [1] * 2 * PASSES + [0]
    assert len({each for run in runs for each in run}) == 3 * PASSES


def test_look_alikes_stay_tied_when_only_one_of_them_fitted_the_last_view_poorly():
    def fitted(x, ratio):
        return Update(Particles.even(np.array([[x, 0.0, 0]] * 2)), ratio, ratio, {}, {}, np.zeros(3), 0.0, None)

    twins = [Hypothesis((last := fitted(x, ratio)).particles, 8.0, 0.3, last) for x, ratio in ((0, 3.0), (20, 1.0))]
    belief = Belief(BeliefSettings(), tuple(twins))
    for _ in range(2):
        posteriors = [(each.particles, replace(each.last, ratio=40.0)) for each in belief.hypotheses]
        belief = belief.updated(posteriors, 0.3, True)
        assert belief.hypotheses[0].log_odds == belief.hypotheses[1].log_odds
