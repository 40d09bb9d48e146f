import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.particles import Particles
from crossview_localiser.measurement.sampling import Review, Sampled, Sampling
from crossview_localiser.motion.steps import ConstantVelocityStep


@given(st.lists(st.floats(-2000, 2000), min_size=2, max_size=30), st.integers(0, 99))
def test_resampling_gives_each_particle_its_share_however_extreme_the_weights(logs, seed):
    particles = Particles.weighed(np.arange(len(logs))[:, None] * np.ones(3), np.array(logs))
    copies = np.bincount(
        particles.resampled(100, np.random.default_rng(seed)).poses[:, 0].astype(int), minlength=len(logs)
    )
    assert np.abs(copies - 100 * particles.weights).max() < 1 + 1e-6


def test_the_heading_and_its_variance_are_right_across_the_half_turn(rng):
    estimate = Particles.even(Gaussian.around([4e6, 5e6, np.pi], 0.01, 0.05).sample(2000, rng)).estimate(0.3)
    assert_allclose(se2.difference(estimate.mean, np.array([4e6, 5e6, np.pi])), 0, atol=1e-6)
    assert estimate.yaw_sigma == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize("other", [(3, 0, 0), (0.8, 0, 0), (0, 0, 3)])
def test_the_estimate_lies_in_the_heavier_cluster_and_owns_up_to_the_other(other, rng):
    clusters = [
        Gaussian.around(pose, 0.03, 0.02).sample(count, rng) for pose, count in ((other, 400), ((0, 0, 0), 600))
    ]
    estimate = Particles.even(np.concatenate(clusters)).estimate(0.3)
    assert_allclose(estimate.mean, 0, atol=0.02)
    assert estimate.mahalanobis(np.array(other, float)) < 4


def test_the_papers_motion_turns_and_then_goes_straight(rng):
    x, y, turn = ConstantVelocityStep.of(0.25, 0.1, np.radians(15)).sample(5000, rng).T
    assert_allclose(y * np.cos(turn), x * np.sin(turn), atol=1e-12)
    assert_allclose(
        [(x / np.cos(turn)).mean(), (x / np.cos(turn)).std(), np.degrees(turn.std())], [0.25, 0.1, 15], rtol=0.05
    )


class Peak(Sampled):
    """A view whose likelihood is a Gaussian, for which the answer is known in closed form."""

    sampling = Sampling(600, 2000)

    def __init__(self, gaussian):
        self.gaussian = gaussian

    def log_likelihood(self, poses):
        return self.gaussian.log_density(poses)

    def propose(self, _):
        return [self.gaussian]

    def places(self, *_):
        return [self.gaussian]

    def review(self, _):
        return Review((0.0, 0.0))


@pytest.mark.parametrize("sharpness", [0.002, 0.03, 0.2])
def test_weighing_matches_a_kalman_update_even_for_a_view_sharper_than_the_particles(sharpness):
    prior, seen = Gaussian.around([1, 2, 0.5], 0.1, 0.1), Gaussian.around([1.08, 1.95, 0.55], sharpness, sharpness)
    result, gain = Peak(seen).match(prior), 0.01 / (0.01 + sharpness**2)
    expected = Gaussian(prior.mean + gain * (seen.mean - prior.mean), (1 - gain) * prior.covariance)
    assert expected.mahalanobis(result.pose.mean) < 0.1
    assert_allclose(np.diag(result.pose.covariance), np.diag(expected.covariance), rtol=0.3)
    assert result.ratio == pytest.approx(
        Gaussian(prior.mean, prior.covariance + seen.covariance).log_density(seen.mean), abs=0.25
    )


def test_a_peak_whose_headings_wrap_around_cannot_invent_evidence():
    swing = np.array([6.0, 0, 2.5])
    indifferent = Peak(Gaussian(np.zeros(3), np.outer(swing, swing) + 1e-4 * np.eye(3)))
    indifferent.log_likelihood = lambda poses: np.zeros(len(poses))
    assert indifferent.search(None, 0) == []
    assert indifferent.match(Gaussian.around(np.zeros(3), 1.0, 0.5)).ratio <= 1e-9


@given(st.lists(st.floats(-3, 3), min_size=3, max_size=3))
def test_the_way_back_has_the_spread_of_the_motions_reversed(mean):
    motion = Gaussian(np.array(mean), np.diag([0.02, 0.01, 0.015]) ** 2)
    back = se2.inverse(motion.sample(2000, np.random.default_rng(0)))
    assert motion.inverse().mahalanobis(back).mean() == pytest.approx(3, rel=0.1)
