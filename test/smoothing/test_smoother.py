"""Drives whose odometry has wrong gains and noise, and whose fixes share most of their error."""

from dataclasses import replace

import numpy as np
import pytest

from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.stretch import Stretch
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.smoothing.smoother import smooth

START, SIGMAS = np.array([500_000.0, 4_000_000.0, 3.0]), np.array([0.03, 0.03, 0.005])


def driven(start, metres, turns):
    yaws = start[2] + np.cumsum(turns)
    xy = np.cumsum(metres * np.exp(1j * (yaws - turns / 2)))
    return np.column_stack([start[0] + xy.real, start[1] + xy.imag, se2.wrap(yaws)])


def drive(seed=0, frames=60, lost=(), step=0.7, reason="camera frozen"):
    """The truth, the estimates and the odometry of a camera 1 m high, at one frame a second."""
    rng = np.random.default_rng(seed)
    turns = 0.1 * step * np.sin(np.arange(frames) * step / 7 + rng.uniform(0, 6))
    truth, noise = driven(START, step, turns), np.sqrt(step) * rng.normal(0, (0.02, 0.005), (frames, 2)).T
    felt = driven((0, 0, 0), step * rng.normal(1, 0.04) + noise[0], turns + step * rng.normal(0, 0.005) + noise[1])
    fixes = truth + SIGMAS * (0.85 * rng.normal(size=3) + 0.5 * rng.normal(size=(frames, 3)))
    estimates = [
        Estimate(n, "lost", reason)
        if n in lost
        else Estimate(n, "tracking", "", Gaussian(fix, np.diag(SIGMAS**2)), 30.0)
        for n, fix in enumerate(fixes)
    ]
    return truth, estimates, [Odometry(pose) for pose in felt]


def metres(poses, truth):
    return np.array([np.hypot(*(p.mean - true)[:2]) if p else np.nan for p, true in zip(poses, truth, strict=True)])


def squared_sigmas(poses, truth):
    return np.array([pose.mahalanobis(true) for pose, true in zip(poses, truth, strict=True)])


def unplaced(smoothed):
    return [n for n, pose in enumerate(smoothed.poses) if pose is None]


def test_every_frame_is_placed_and_its_ellipse_is_honest_at_fixes_in_gaps_and_at_either_end():
    parts = {"start": range(6), "fixes": range(10, 18), "gap": range(25, 42), "end": range(54, 60)}
    errors, distances = [], []
    for seed in range(60):
        truth, estimates, odometry = drive(seed, lost={*parts["start"], *parts["gap"], *parts["end"]})
        smoothed = smooth(estimates, odometry, 1.0)
        assert len(set(smoothed.legs)) == 1
        errors.append(metres(smoothed.poses, truth))
        distances.append(squared_sigmas(smoothed.poses, truth))
    assert np.max(errors) < 0.5
    for name, frames in parts.items():
        assert np.mean(np.array(distances)[:, frames] < 7.81) > 0.9, name
        assert np.mean(np.array(distances)[:, frames]) > 0.2, name  # nor is it uselessly wide


def test_many_fixes_of_one_place_are_no_surer_than_the_map():
    _, estimates, odometry = drive(frames=500, step=0.001)
    assert min(pose.sigma for pose in smooth(estimates, odometry, 1.0).poses) > 0.85 * SIGMAS[0]


def test_predictions_between_keyframes_are_not_taken_for_fixes():
    _, estimates, odometry = drive(step=0.1)
    predicted = [each if n % 6 == 0 else replace(each, ratio=np.nan) for n, each in enumerate(estimates)]
    silent = [each if n % 6 == 0 else Estimate(n, "lost", "camera frozen") for n, each in enumerate(estimates)]
    for one, other in zip(*(smooth(each, odometry, 1.0).poses for each in (predicted, silent)), strict=True):
        assert np.array_equal(one.mean, other.mean)
        assert np.array_equal(one.covariance, other.covariance)


def test_the_frame_rate_does_not_change_how_sure_a_gap_is():
    _, estimates, odometry = drive(frames=600, lost={n for n in range(600) if n % 10 or 200 < n < 400}, step=0.07)
    fast, slow = (smooth(estimates[::n], odometry[::n], 1.0).poses[300 // n] for n in (1, 10))
    assert fast.sigma == pytest.approx(slow.sigma, rel=0.15)


@pytest.mark.parametrize("lost", [range(0), range(28, 33)])
@pytest.mark.parametrize("has_odometry", [True, False])
@pytest.mark.parametrize("carried", [(8, 3, 0), (0, -9, 2)])
def test_a_kidnap_is_not_bridged(lost, has_odometry, carried):
    truth, estimates, odometry = drive(lost=lost)
    shift = se2.compose(se2.compose(truth[30], np.array(carried, float)), se2.inverse(truth[30]))
    truth[30:] = se2.compose(shift, truth[30:])
    estimates[30:] = [replace(each, guess=each.guess and each.guess.placed(shift)) for each in estimates[30:]]
    smoothed = smooth(estimates, odometry if has_odometry else [None] * 60, 1.0)
    assert unplaced(smoothed) == list(lost)
    assert np.nanmax(metres(smoothed.poses, truth)) < 0.15
    assert smoothed.legs[0] == smoothed.legs[27] != smoothed.legs[33] == smoothed.legs[59]


def test_each_side_of_a_restart_is_placed_by_its_own_fixes_and_a_part_with_none_is_not():
    truth, estimates, odometry = drive(lost=range(20, 40))
    for epoch, start in enumerate((26, 34), 1):
        odometry[start:] = [Odometry(se2.between(odometry[start].pose, each.pose), epoch) for each in odometry[start:]]
    smoothed = smooth(estimates, odometry, 1.0)
    assert unplaced(smoothed) == list(range(26, 34))
    assert np.nanmax(metres(smoothed.poses, truth)) < 0.5


def test_a_wrong_fix_at_the_edge_of_changed_ground_leaves_the_track_inside_its_ellipse():
    truth, estimates, odometry = drive(lost=range(20, 36), reason="nothing fits")
    estimates[36] = replace(estimates[36], guess=estimates[36].guess.moved(np.array([0.1, 0.3, 0.02])))
    assert squared_sigmas(smooth(estimates, odometry, 1.0).poses, truth)[20:39].max() < 7.81


def test_with_no_odometry_only_short_gaps_are_filled():
    truth, estimates, _ = drive(lost={0, 10, 11, 12, *range(25, 45)})
    smoothed = smooth(estimates, [None] * 60, 1.0)
    assert unplaced(smoothed) == [0, *range(25, 45)]
    assert np.nanmax(metres(smoothed.poses, truth)) < 0.3
    assert squared_sigmas(smoothed.poses[10:13], truth[10:13]).max() < 7.81


def test_an_unreadable_image_which_has_no_odometry_is_placed_all_the_same():
    truth, estimates, odometry = drive(lost=range(20, 30))
    odometry[25] = None
    smoothed = smooth(estimates, odometry, 1.0)
    assert len(set(smoothed.legs)) == 1
    assert metres(smoothed.poses, truth).max() < 0.3


def test_odometry_of_unknown_scale_serves_once_two_fixes_have_shown_it():
    truth, estimates, odometry = drive(lost=range(20, 36))
    scaled = [Odometry(each.pose * (0.13, 0.13, 1), lever=np.zeros(3)) for each in odometry]
    assert metres(smooth(estimates, scaled, 1.0).poses, truth).max() < 0.5
    assert unplaced(smooth(estimates[19:30], scaled[19:30], 1.0)) == list(range(1, 11))


def test_a_stretched_map_gives_the_same_track_in_its_own_coordinates():
    _, estimates, odometry = drive(lost=range(20, 36))
    stretch = Stretch(np.diag([0.85, 1.0]), START[:2])
    on_map = [replace(each, guess=each.guess and stretch.inverse.gaussian(each.guess)) for each in estimates]
    plain, stretched = smooth(estimates, odometry, 1.0).poses, smooth(on_map, odometry, 1.0, stretch).poses
    assert metres(plain, [stretch.poses(pose.mean) for pose in stretched]).max() < 1e-4


@pytest.mark.parametrize("frames", [1, 5])
def test_with_no_fix_nothing_is_placed_and_one_fix_is_enough(frames):
    assert len(unplaced(smooth(*drive(frames=frames, lost=range(frames))[1:], 1.0))) == frames
    assert unplaced(smooth(*drive(frames=frames, lost=range(frames - 1))[1:], 1.0)) == []


def test_a_long_drive_is_smoothed_until_dead_reckoning_has_lost_its_heading():
    truth, estimates, odometry = drive(frames=10_000, lost=range(9000, 10_000))
    smoothed = smooth(estimates, odometry, 1.0)
    assert metres(smoothed.poses, truth)[:9000].max() < 0.2
    assert 9020 < unplaced(smoothed)[0] < 9200
    assert len(unplaced(smoothed)) == 10_000 - unplaced(smoothed)[0]
