from types import SimpleNamespace as Message

import numpy as np
import pytest
from numpy.testing import assert_allclose

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.io.images import write_image
from crossview_localiser.sensors.rig import Rig
from crossview_localiser.settings import Settings, read_parameters
from support import ROOT
from support.messages import MASK, OPTICAL, fields, header, info, rig_with, tf


def test_a_pan_tilt_mast_is_read_at_the_images_time():
    rig = rig_with(("/head", "optical", OPTICAL))
    for stamp, yaw in ((10, 0.2), (11, 0.6)):
        rig.add_transforms(
            tf("base_link", "head", se3.transform(se3.rotation(0, 0.3, yaw), [0.1, 0, 1.2]), stamp), static=False
        )
    mount = rig.mount("optical", 10.5)
    assert_allclose([mount.height, mount.pitch, mount.yaw, mount.x], [1.2, 0.3, 0.4, 0.1], atol=1e-6)
    assert rig.is_behind(11.1, "optical")


def test_a_header_that_names_the_body_frame_is_refused_until_the_pitch_is_given():
    body = ("base_link", "camera_link", se3.transform(se3.rotation(0, 0.26, 0), [0, 0, 0.5]))
    with pytest.raises(CrossviewError, match=r"implausible \(height 0.500 m, pitch.*body frame"):
        rig_with(body).mount("camera_link", 0)
    assert rig_with(body, camera__pitch_deg=15).mount("camera_link", 0).roll == pytest.approx(0)


def test_a_base_above_the_ground_is_refused_unless_its_footprint_is_known():
    camera = ("base_link", "optical", Mount(-0.02, 0.2).base_from_optical)
    with pytest.raises(CrossviewError, match="not at ground level"):
        rig_with(camera).mount("optical", 0)
    footprint = ("base_footprint", "base_link", se3.transform(np.eye(3), [0, 0, 0.2]))
    assert rig_with(camera, footprint).mount("optical", 0).height == pytest.approx(0.18)
    assert rig_with(camera, camera__height=0.3).mount("optical", 0).pitch == pytest.approx(0.2)


def test_no_mount_and_no_calibration_each_say_what_to_give():
    with pytest.raises(CrossviewError, match=r"no transform.*camera\.height"):
        rig_with().view(0, "optical", MASK)
    rig = Rig(Settings().changed({"camera.height": 1}))
    rig.lenses[0].add_info(info(0))
    with pytest.raises(CrossviewError, match=r"not calibrated.*--camera"):
        rig.view(0, "", MASK)
    for focal in (320, 0):
        rig.lenses[0].add_info(info(focal))
    assert rig.view(0, "", MASK).camera.fx == 32
    with pytest.raises(CrossviewError, match="another shape"):
        rig.view(0, "", MASK.T)


def test_odometry_on_tf_alone_through_a_footprint():
    rig = rig_with(("base_footprint", "base_link", se3.transform(np.eye(3), [0.1, 0, 0.2])))
    for stamp in (5.0, 5.5):
        rig.add_transforms(tf("odom", "base_footprint", se3.from_planar([stamp, 0, np.pi / 2]), stamp), static=False)
        rig.add_transforms(tf("odom", "dock", se3.from_planar([9, 9, 0]), stamp + 0.01), static=False)
    assert_allclose(rig.odometry(5.25).pose, [5.25, 0.1, np.pi / 2])
    assert rig.odometry(9) is None
    assert_allclose(se3.to_planar(rig.motion.root(9).base), [5.5, 0.1, np.pi / 2])


def test_an_imu_is_read_through_its_own_mount():
    turned = se3.rotation(np.pi, 0, 1.0)
    rig = rig_with(("base_link", "imu", se3.transform(turned, np.zeros(3))), camera__height=1)
    for stamp, frame, variance in ((0.5, "imu", 0.0), (1, "imu", 0.0), (2, "imu", -1.0), (3, "base_link", 0.0)):
        orientation = fields(se3.to_quaternion(se3.rotation(0.05 * min(stamp, 1), -0.1, 2.0) @ turned))
        rig.add_imu(Message(header=header(stamp, frame), orientation=orientation, orientation_covariance=[variance]))
    assert_allclose(rig.view(1, "", MASK).attitude, [0.05, -0.1], atol=1e-9)
    assert rig.view(2, "", MASK).attitude is None  # it has no orientation
    assert rig.view(3, "", MASK).attitude is None  # it says that the rover is upside down


def test_an_imu_that_never_tilts_gives_a_heading_only_if_asked_and_no_attitude():
    rig = rig_with(camera__height=1)
    for stamp in (0.5, 1):
        orientation = fields(se3.to_quaternion(se3.rotation(0, 0, stamp)))
        rig.add_imu(Message(header=header(stamp, "base_link"), orientation=orientation, orientation_covariance=[0]))
    view = rig.view(1, "", MASK)
    assert (view.attitude, view.heading, view.has_level_imu) == (None, None, True)
    rig.settings = rig.settings.changed({"imu.absolute_heading": True})
    assert rig.view(1, "", MASK).heading == pytest.approx(1)


def test_the_rovers_body_and_the_crop_are_not_visible(tmp_path):
    write_image(tmp_path / "body.png", np.tile(np.arange(360)[:, None] >= 300, (1, 640)))
    rig = rig_with(camera__height=1, camera__ignore_mask=str(tmp_path / "body.png"), camera__crop_deg=53.2)
    assert rig.view(0, "", MASK).visible.sum() == 30 * 32


def test_a_leo_rovers_frames_under_its_shipped_settings():
    rig = rig_with(
        ("base_footprint", "base_link", se3.transform(np.eye(3), [0, 0, 0.198])),
        ("base_link", "camera_frame", se3.transform(se3.rotation(0, 0.209, 0), [0.097, 0, -0.043])),
        ("camera_frame", "camera_optical_frame", OPTICAL),
        **read_parameters(ROOT / "config" / "leo_rover.yaml"),
    )
    mount = rig.mount("camera_optical_frame", 0)
    assert_allclose([mount.height, mount.pitch, mount.x], [0.155, 0.209, 0.097])
