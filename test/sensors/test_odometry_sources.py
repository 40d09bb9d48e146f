import numpy as np
import pytest
from numpy.testing import assert_allclose

from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.trajectory import Trajectory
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
    assert verdicts == ["next", "next", "late", "next", "late", "late", "rewound", "next"]


def test_odometry_is_interpolated_at_the_images_stamp():
    assert stream([0, 0.1, 0.2]).at(0.13).pose[0] == pytest.approx(0.13)


@pytest.mark.parametrize(
    ("xs", "restarted"),
    [
        ([0.3, 0.32, 0.34, 0, 0.02], True),
        ([1, 1.1, 1.2, 9, 9.1], True),
        ([0.06, 0.04, 0.02, 0, -0.02], False),
        ([0, 0, 0, 0.15, 0.3], False),
    ],
)
def test_a_restart_is_not_motion_and_driving_through_zero_is(xs, restarted):
    odometry = stream(xs)
    assert (odometry.at(0.1).epoch != odometry.at(0.4).epoch) == restarted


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
