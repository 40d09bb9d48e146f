import numpy as np
import pytest

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.tools.evaluation.mask_scores import summarise
from crossview_localiser.tools.evaluation.retrieval import retrieval_scores
from crossview_localiser.tools.evaluation.trajectory_errors import compare


def loop(times, aside=0.0):
    """A lopsided loop, twice round in 100 s, moved `aside` metres to its left."""
    angle = times / 100 * 4 * np.pi
    path = (6 + 1.5 * np.cos(2 * angle) + np.sin(3 * angle + 1)) * np.exp(1j * angle)
    ahead = np.gradient(path)
    path = path + 1j * ahead / np.abs(ahead) * aside
    return Trajectory.from_planar(times, np.column_stack([path.real, path.imag, np.angle(ahead)]))


def disguised(trajectory, scale, angles, delay=0.0):
    poses = se3.transform(se3.rotation(*angles), [50, -20, 3]) @ trajectory.poses
    poses[:, :3, 3] *= scale
    return Trajectory(trajectory.stamps + delay, poses)


TRUTH = loop(np.linspace(0, 100, 2001))


def test_without_alignment_an_offset_shows_and_with_it_it_does_not():
    shifted = Trajectory(TRUTH.stamps, se3.from_planar([0.3, 0.4, 0]) @ TRUTH.poses)
    scores = compare(shifted, TRUTH).summary()
    assert (scores["median_m"], scores["max_m"]) == pytest.approx((0.5, 0.5))
    assert scores["percent_of_length"] == pytest.approx(50 / scores["length_m"])
    assert compare(shifted, TRUTH, "se3").metres.max() < 1e-9


def test_the_truth_is_interpolated_and_only_sim3_finds_a_scale():
    estimate = disguised(loop(np.linspace(0.02, 99, 700)), 0.2, (1, 0.3, 2))
    assert compare(estimate, TRUTH, "se3").metres.min() > 1
    errors = compare(estimate, TRUTH, "sim3")
    assert (errors.metres.max(), errors.scale) == pytest.approx((0, 5), abs=0.002)
    assert np.median(errors.radians) < 0.01


@pytest.mark.parametrize(("scale", "angles"), [(0.03, (0, 0, 2.5)), (17.0, (np.pi, 0.4, -1)), (1.0, (1.5, 1.0, 0.3))])
def test_icp_recovers_a_known_error_from_a_scaled_turned_resampled_copy(scale, angles, rng):
    times = np.sort(rng.uniform(12, 112, 600))
    estimate = disguised(loop(times, 0.05 * np.sqrt(2) * np.sin(1.9 * times)), scale, angles, delay=1e6)
    scores = compare(estimate, TRUTH, "icp").summary()
    assert scores["rmse_m"] == pytest.approx(0.05, rel=0.2)
    assert scores["scale"] == pytest.approx(1 / scale, rel=0.01)
    with pytest.raises(CrossviewError, match="share no time"):
        compare(estimate, TRUTH)


@pytest.mark.parametrize(
    ("stamps", "share"),
    [
        (np.arange(100.0), 1),
        (np.arange(0, 100, 12.5), 1),  # a slow camera
        (np.sort(np.r_[0:100, 0.05:100]), 1),  # two cameras that expose nearly together
        (np.arange(28.0), 0.28),
        (np.r_[0:20:0.1, 20.5:60:0.1, 90:100:0.1], 0.695),
        (np.array([3.0, 4, 5, 20, 21, 50, 70, 71, 99]), 0.09),
        (np.array([0.0, 99]), 0.02),
    ],
)
def test_coverage_is_the_share_of_the_truths_time_that_has_a_pose(stamps, share):
    scores = compare(Trajectory(stamps, TRUTH.at(stamps)[0]), TRUTH).summary()
    assert (scores["coverage"], scores["max_m"]) == pytest.approx((share, 0), abs=0.001)


def test_mask_scores_are_a_mean_over_images_and_a_pooled_iou():
    scores = summarise([(8, 10, 16), (1, 1, 1), (0, 0, 3)])
    assert (scores["precision_mean"], scores["precision_std"]) == pytest.approx((0.9, 0.1))
    assert (scores["recall_mean"], scores["pooled_iou"]) == pytest.approx((0.5, 9 / 22))


def test_retrieval_counts_ranks_and_gives_no_credit_for_ties():
    aerial = np.eye(10)
    ground = aerial.copy()
    ground[0] = 0.6 * aerial[0] + 0.8 * aerial[1]
    scores = retrieval_scores(ground, aerial)
    assert (scores["top_1"], scores["top_20_percent"]) == (90, 100)
    assert retrieval_scores(np.ones((10, 1)), np.ones((10, 1)))["top_5"] == 0


@pytest.mark.parametrize("roll", [np.pi / 2, -np.pi / 2])
@pytest.mark.parametrize("track", [TRUTH, Trajectory.from_planar(np.arange(9.0), np.outer(np.arange(9), [0, 1, 0]))])
def test_errors_are_horizontal_where_y_points_up_or_down(track, roll):
    world = se3.transform(se3.rotation(roll, 0, 0), np.zeros(3))
    wrong = se3.transform(np.eye(3), [0, 0.2, 5]) @ track.poses @ se3.from_planar([0, 0, 0.1])
    errors = compare(*(Trajectory(track.stamps, world @ poses @ world.T) for poses in (wrong, track.poses)))
    assert (errors.metres.max(), errors.radians.max()) == pytest.approx((0.2, 0.1))


def test_a_straight_climb_keeps_z_up():
    climb = Trajectory.from_parts(np.arange(9.0), np.outer(np.arange(9), [1, 0, 0.3]), np.eye(3))
    aside = Trajectory(climb.stamps, se3.from_planar([0, 0.2, 0]) @ climb.poses)
    assert compare(aside, climb).metres == pytest.approx(0.2)
