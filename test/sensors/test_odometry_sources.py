import numpy as np
import pytest
from numpy.testing import assert_allclose

from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.motion.odometry import OdometryModel
from crossview_localiser.sensors.odometry import OdometryStream, SlamOdometry
from crossview_localiser.sensors.timeline import Chronology
from support import yard


def stream(xs):
    odometry = OdometryStream()
    for tick, x in enumerate(xs):
        odometry.add(tick / 10, np.array([x, 0, 0]))
    return odometry


def test_one_late_stamp_is_dropped_and_two_mean_that_time_went_back():
    chronology = Chronology()
    verdicts = [chronology.judge(stamp) for stamp in (10, 11, 3, 12, 12, 1, 2, 3)]
    assert verdicts == ["next", "next", "stray", "next", "stray", "stray", "rewound", "next"]


def test_odometry_is_interpolated_at_the_images_stamp():
    assert stream([0, 0.1, 0.2]).at(0.13).pose[0] == pytest.approx(0.13)


@pytest.mark.parametrize(
    ("xs", "driven"),
    [
        ([0.3, 0.32, 0.34, 0, 0.02], 0.08),
        ([1, 1.1, 1.2, 9, 9.1], 0.4),
        ([1, 1.1, 1.2, 9, 1.4], 0.3),
        ([0.06, 0.04, 0.02, 0, -0.02], -0.08),
        ([0, 0, 0, 0.15, 0.3], 0.3),
    ],
)
def test_a_restart_is_not_motion_and_driving_through_zero_is(xs, driven):
    odometry = stream(xs)
    start, end = odometry.at(0), odometry.at(0.4)
    assert start.epoch == end.epoch
    assert_allclose(se2.between(start.pose, end.pose), [driven, 0, 0], atol=1e-9)
    assert [odometry.published_at(stamp)[0] for stamp in (0.1, 0.4)] == pytest.approx([xs[1], xs[4]])


def test_the_way_driven_during_a_slow_restart_is_unknown():
    odometry = stream([5, 5.1, 5.2])
    odometry.add(1.0, np.zeros(3))
    assert odometry.at(0.2).epoch != odometry.at(1.0).epoch


def test_history_is_bounded():
    assert len(stream(np.zeros(3000)).timeline.stamps) < 800


@pytest.mark.parametrize("optical", [True, False])
def test_a_slam_trajectory_in_any_frame_becomes_planar_motion(optical):
    drive, mount = yard().drive, Mount(0.6, 0.3, yaw=1.0)
    poses = (
        se3.transform(se3.rotation(1, 2, 3), [4, 5, 6])
        @ drive.truth
        @ (mount.base_from_optical if optical else np.eye(4))
    )
    poses[:, :3, 3] *= 7
    slam = SlamOdometry(Trajectory(drive.stamps, poses), mount)
    step = se2.between(slam.at(drive.stamps[10]).pose, slam.at(drive.stamps[90]).pose)
    assert_allclose(step / (7, 7, 1), se2.between(drive.planar[10], drive.planar[90]), atol=0.06)


@pytest.mark.parametrize(("height", "way"), [(1.0, 0.0), (50.0, 6.0)])
def test_what_is_a_jump_for_a_rover_is_motion_for_a_helicopter(height, way):
    odometry = stream([0, 0, 6])
    odometry.height = height
    assert odometry.at(0.2).pose[0] == pytest.approx(way)


def test_a_variance_that_the_odometry_reports_widens_its_steps_unless_it_is_the_usual_one():
    odometry, model = OdometryStream(), OdometryModel(1.0)
    for tick in range(131):
        odometry.add(tick / 10, np.array([tick / 10, 0, 0]), np.array([0, 0, 0.05 if tick <= 120 else 1.0, 0]))
    for second in range(11):
        fixes = (Gaussian.around([x, 0, 0], 0.01, 0.003) for x in (second, second + 1))
        model.learn(odometry.at(second), odometry.at(second + 1), *fixes)
    usual, slipping = (model.motion(odometry.at(second), odometry.at(second + 1)).sigma for second in (11, 12))
    assert usual < 0.05 < 0.25 < slipping
