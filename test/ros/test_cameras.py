"""Several cameras, camera rate, height and geography, in the nodes."""

import copy

import numpy as np
import pytest
from geometry_msgs.msg import Point
from nav_msgs.msg import Path
from rasterio.warp import transform
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, NavSatFix
from std_msgs.msg import Header

from crossview_localiser.geometry import se3
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.io.geography import Geography
from crossview_localiser.io.image_messages import message_pixels
from crossview_localiser.ros.frames import FrameQueue
from crossview_localiser.ros.messages import from_fix
from crossview_localiser.sensors.timeline import seconds
from support.ros import DRIVE, HINT, TOPICS, native, recorded, wait_for, worst
from support.survey import CORNER, CRS, GROUND


def test_two_cameras_on_a_drone_survey_give_height_a_fix_and_pictures(launch, rover, two_cameras, project):
    topics = TOPICS | {"image2": "/rear/image_raw", "camera_info2": "/rear/camera_info"}
    rover.publisher(CompressedImage, "/rear/image_raw/compressed")
    rover.publisher(CameraInfo, "/rear/camera_info")
    for kind, name in (
        (NavSatFix, "fix"),
        (Path, "path"),
        (Image, "aerial_view"),
        (CompressedImage, "overlay/compressed"),
    ):
        rover.listen(kind, f"/crossview/{name}")
    (longitude,), (latitude,) = transform(CRS, "EPSG:4326", *(CORNER + DRIVE.planar[0, :2])[:, None])
    places = {"datum": "'{} {}'".format(*CORNER), "initial_fix": f"'{latitude} {longitude}'"}
    launch(map=project, cameras=2, two_d_mode="false", topics=topics, **places)
    rover.play(recorded(two_cameras / "bag", 0, 6))
    wait_for(lambda: DRIVE.stamps[54] in rover.poses(), "the rear camera's pose")
    assert DRIVE.stamps[40] in rover.poses() or DRIVE.stamps[50] in rover.poses()
    assert worst(rover.poses()) < 0.1
    stamps = [seconds(each.header.stamp) for each in rover.heard["/crossview/pose"]]
    assert stamps == sorted(set(stamps))

    pose = rover.heard["/crossview/pose"][-1]
    assert abs(pose.pose.pose.position.z - GROUND - DRIVE.truth[54, 2, 3]) < 0.05
    assert 0 < pose.pose.covariance[14] < 0.01
    fix = wait_for(lambda: [f for f in rover.heard["/crossview/fix"] if f.header.stamp == pose.header.stamp], "a fix")[
        0
    ]
    (x,), (y,) = transform("EPSG:4326", CRS, [fix.longitude], [fix.latitude])
    assert _gap(pose.pose.pose.position, Point(x=x - CORNER[0], y=y - CORNER[1], z=fix.altitude)) < 0.001
    assert len(rover.heard["/crossview/path"][-1].poses) >= 3
    assert message_pixels(rover.heard["/crossview/aerial_view"][-1]).std() > 10
    assert message_pixels(rover.heard["/crossview/overlay/compressed"][-1]).shape == (360, 640, 3)


@pytest.mark.parametrize("lift", [se3.Lift(), se3.Lift(np.array([212.0, 0, 0]), np.full(3, 1e-4))])
def test_a_fix_has_an_altitude_and_claims_nothing_of_its_datum(lift, project):
    fix = from_fix(Header(), Gaussian(np.zeros(3), np.eye(3)), lift, Geography.of(project, tuple(CORNER)))
    assert fix.altitude == lift.values[0]
    assert fix.position_covariance[8] > 30**2


def _gap(a, b):
    return np.linalg.norm([a.x - b.x, a.y - b.y, a.z - b.z])


def test_frames_between_masks_get_poses_in_order(launch, rover, drive):
    """With a period of two seconds, every other frame of this bag comes between masks."""
    rover.listen(Image, "/crossview/rock_mask")
    launch(map=drive / "map.yaml", initial_pose=HINT, belief__check_period=2.0)
    for record in recorded(drive / "bag", 0, 9):
        rover.play([record])
        if "image_raw" in record.topic:
            stamp = seconds(native(record.message).header.stamp)
            wait_for(lambda at=stamp: at in rover.poses() or at == DRIVE.stamps[0], "each frame's pose")
    wait_for(lambda: len(rover.heard["/crossview/rock_mask"]) == 5, "a mask for every other frame")
    assert list(rover.poses()) == sorted(rover.poses())
    assert worst(rover.poses()) < 0.1


def _queue_of(count):
    """At 30 Hz, so that every third is due."""
    queue, images = FrameQueue(), [Image() for _ in range(count)]
    for number, image in enumerate(images):
        image.header.stamp.sec, image.header.stamp.nanosec = 5, number * 33_333_333
        queue.add_image(image, 0.1)
    return queue, images


def test_an_image_whose_mask_never_comes_holds_the_queue_only_until_the_next_mask():
    queue, images = _queue_of(7)
    assert queue.take(waits=True) is None
    queue.add_mask(mask := copy.deepcopy(images[3]))
    taken = [queue.take(waits=True) for _ in range(4)]
    assert taken == [(images[3], mask, True), (images[4], None, False), (images[5], None, False), None]


def test_without_masks_no_image_is_held_back_and_a_mask_that_comes_after_its_image_is_dropped():
    queue, images = _queue_of(5)
    assert [queue.take(waits=False) for _ in images] == [(image, None, n % 3 == 0) for n, image in enumerate(images)]
    queue.add_mask(copy.deepcopy(images[3]))
    assert queue.take(waits=False) is None


def test_a_localiser_that_has_fallen_behind_goes_on_with_the_newest_image_that_is_due():
    queue, images = _queue_of(29)
    assert queue.take(waits=False) == (images[27], None, True)
