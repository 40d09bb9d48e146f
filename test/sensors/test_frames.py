"""Frames as real rovers have them: composed in 3-D, and paired by whose they are."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace as Message

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer as McapWriter
from numpy.testing import assert_allclose
from rosbags.rosbag2 import Reader, Writer
from rosbags.typesys import Stores, get_typestore

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.io.bag_writer import write_bag
from crossview_localiser.io.bags import Bag
from crossview_localiser.sensors.mounting import seen_upright
from crossview_localiser.sensors.recording import Recording
from crossview_localiser.sensors.topics import Topics
from crossview_localiser.settings import Settings
from support.messages import MASK, OPTICAL, fields, header, rig_with, tf

MOUNT = Mount(0.5, 0.3, x=0.1)
CAMERA = ("base_link", "optical", MOUNT.base_from_optical)
TRACK = {1.0: np.array([2.0, 1.0, 0.4]), 1.5: np.array([2.3, 1.2, 0.9])}
POSE = np.array([40.0, -7.0, 2.0])


def rigid(position=(0, 0, 0), roll=0.0, pitch=0.0, yaw=0.0):
    return se3.transform(se3.rotation(roll, pitch, yaw), position)


def odometry(parent, child, pose, stamp):
    place = Message(position=fields(pose[:3, 3]), orientation=fields(se3.to_quaternion(pose[:3, :3])))
    pose, twist = Message(pose=place, covariance=np.zeros(36)), Message(covariance=np.zeros(36))
    return Message(header=header(stamp, parent), child_frame_id=child, pose=pose, twist=twist)


@pytest.mark.parametrize("on_tf", [False, True])
@pytest.mark.parametrize(
    ("world", "sensor"),
    [
        (rigid(), rigid((0.3, 0.1, 1.1), pitch=0.44)),
        (rigid(roll=np.pi, yaw=1.57), rigid((0, 0.2, 0), roll=np.pi)),
        (np.linalg.inv(MOUNT.base_from_optical), MOUNT.base_from_optical),
    ],
    ids=["pitched-mast", "north-east-down", "first-view"],
)
def test_odometry_of_any_frame_in_any_world_moves_the_base(world, sensor, on_tf):
    rig = rig_with(("sensor", "base_link", np.linalg.inv(sensor)))
    for stamp, pose in TRACK.items():
        reported = world @ se3.from_planar(pose) @ sensor
        if on_tf:
            rig.add_transforms(tf("odom", "sensor", reported, stamp), static=False)
        else:
            rig.add_odometry(odometry("odom", "sensor", reported, stamp))
    assert_allclose(se2.between(rig.odometry(1).pose, rig.odometry(1.5).pose), se2.between(*TRACK.values()), atol=1e-9)
    root = rig.motion.root(1.5)
    base_in_map = root.in_map(POSE) @ reported @ np.linalg.inv(sensor)
    assert (root.frame, root.is_fixed) == ("odom", True)
    assert_allclose([*se3.to_planar(base_in_map), base_in_map[2, 2]], [*POSE, 1], atol=1e-9)


@pytest.mark.parametrize(
    ("static", "moving", "top", "is_fixed"),
    [
        ([], None, "base_link", False),
        ([("r2/base_footprint", "base_link")], None, "r2/base_footprint", False),
        ([], ("base_footprint", "base_link"), "base_footprint", False),
        ([("base_footprint", "base_link")], ("odom_combined", "base_footprint"), "odom_combined", True),
        ([("world", "odom")], ("odom", "base_link"), "world", True),
    ],
)
def test_the_map_becomes_the_parent_of_the_trees_top(static, moving, top, is_fixed):
    step = rigid((0.2, 0.1, 0.1), yaw=0.3)
    rig = rig_with(*((*edge, step) for edge in static))
    if moving:
        rig.add_transforms(tf(*moving, step, 1), static=False)
    root = rig.motion.root(1)
    assert (root.frame, root.is_fixed) == (top, is_fixed)
    assert_allclose(se3.to_planar(root.in_map(POSE) @ np.linalg.matrix_power(step, len(static) + bool(moving))), POSE)


def test_odometry_of_a_frame_that_tf_lacks_is_named_and_not_used(caplog):
    rig = rig_with()
    for stamp in range(1, 6):
        rig.add_odometry(odometry("odom", "t265_pose", rigid(), stamp))
    assert rig.odometry(3) is None
    assert caplog.text.count("'t265_pose'") == 1


def test_an_imu_that_reports_north_east_down():
    rig = rig_with(("base_link", "frd", rigid(roll=np.pi)), camera__height=1)
    turn = se3.rotation(np.pi, 0, np.pi / 2) @ se3.rotation(0.05, -0.1, 2.0) @ se3.rotation(np.pi, 0, 0)
    rig.settings = rig.settings.changed({"imu.absolute_heading": True})
    for stamp, each in ((0.5, np.eye(3)), (1, turn)):
        orientation = fields(se3.to_quaternion(each))
        rig.add_imu(Message(header=header(stamp, "frd"), orientation=orientation, orientation_covariance=[0]))
    assert_allclose(rig.view(1, "", MASK).attitude, [0.05, -0.1], atol=1e-9)
    assert rig.view(1, "", MASK).heading == pytest.approx(2.0, abs=0.01)


def test_the_height_is_above_this_rovers_own_footprint():
    rig = rig_with(
        ("site", "a_base_footprint", rigid((0, 0, -5))),
        ("site", "b_base_footprint", rigid()),
        ("b_base_footprint", "b_chassis", rigid((0, 0, 0.2))),
        ("b_chassis", "optical", MOUNT.base_from_optical),
        base_frame_id="b_chassis",
    )
    assert rig.mount("optical", 0).height == pytest.approx(0.7)


@pytest.mark.parametrize("quarters", [-1, 1, 2])
def test_a_camera_on_its_side_is_accepted_and_segmented_upright(quarters):
    turned = MOUNT.base_from_optical @ rigid(yaw=quarters * np.pi / 2)
    mount = rig_with(("base_link", "optical", turned)).mount("optical", 0)
    upright = np.arange(36 * 64).reshape(36, 64)
    seen = seen_upright(lambda image: image == upright, np.rot90(upright, quarters), mount)
    assert (mount.pitch, seen.shape, seen.all()) == (pytest.approx(0.3), np.rot90(upright, quarters).shape, True)


def test_a_camera_that_looks_at_the_sky_is_not_blamed_on_its_frame():
    with pytest.raises(CrossviewError, match="too far up") as refusal:
        rig_with(("base_link", "optical", rigid(pitch=-0.9) @ OPTICAL)).mount("optical", 0)
    assert "body frame" not in str(refusal.value)


def test_a_frame_that_may_be_an_upturned_body_frame_is_taken_to_look_down_and_that_is_said(caplog):
    mount = rig_with(("base_link", "upturned", rigid((0, 0, 1), np.pi, 0.3))).mount("upturned", 0)
    assert mount.is_steep
    assert "'upturned' is taken as an optical frame" in caplog.text


@pytest.mark.parametrize("degrees", [80, 90, 105])
def test_a_camera_may_look_straight_down_or_past_it_from_500_m(degrees, caplog):
    true = Mount(500.0, np.radians(degrees), 0.1)
    by_tf = rig_with(("base_link", "optical", true.base_from_optical)).mount("optical", 0)
    by_settings = rig_with(camera__height=500, camera__pitch_deg=degrees, camera__roll_deg=np.degrees(0.1)).mount("", 0)
    for mount in (by_tf, by_settings):
        assert_allclose(mount.base_from_optical, true.base_from_optical, atol=1e-6)
    assert not caplog.text


def test_a_pitch_that_is_set_does_not_turn_a_camera_that_looks_straight_down():
    true = Mount(30.0, np.pi / 2)
    mount = rig_with(("base_link", "optical", true.base_from_optical), camera__pitch_deg=85).mount("optical", 0)
    assert_allclose(mount.base_from_optical, Mount(30.0, np.radians(85)).base_from_optical, atol=1e-6)


def one_rover(path, y=0.0, storage="mcap"):
    with write_bag(path, storage) as bag:
        bag.mount(1, Mount(0.5, 0.3, y=y))
        bag.odometry(1, np.array([y, 0, 0]), np.zeros(3))
        bag.camera_info(1, Camera.ideal(16, 16, 1.5))
        bag.image(1, np.zeros((16, 16), np.uint8), "raw")
    return path


def fleet(folder, *rovers):
    """Each rover is a prefix for its camera, TF and odometry, or `None` to leave that out. Rover n has y = n."""
    store = get_typestore(Stores.ROS2_JAZZY)
    with Writer(folder / "fleet", version=8) as writer:
        for number, prefixes in enumerate(rovers):
            with Reader(one_rover(folder / str(number), number)) as reader:
                for old, stamp, raw in reader.messages():
                    if (prefix := prefixes[["/ca", "/tf", "/od"].index(old.topic[:3])]) is not None:
                        writer.write(
                            writer.add_connection(prefix + old.topic, old.msgtype, typestore=store), stamp, raw
                        )
    return folder / "fleet"


def whose(path, **topics):
    """The numbers of the rovers whose mount and odometry are used."""
    with Bag(path) as bag:
        recording = Recording(bag, Settings(), Topics(**topics))
        (frame,) = recording.frames()
        moved = recording.rig.odometry(1)
        return round(recording.rig.mount(frame.frame_id, 1).y), moved and round(moved.pose[0])


@pytest.mark.parametrize(
    ("rovers", "expected"),
    [
        ([(None, "/zulu", "/zulu"), ("/alpha",) * 3], (1, 1)),
        ([("",) * 3, (None, "/scout", "/scout")], (0, 0)),
        ([(None, "", ""), ("/scout", "/scout", None)], (1, None)),
        ([("/r1", "", None), (None, None, "/r2")], (0, None)),
        ([("", "/robot", "/wheels")], (0, 0)),
    ],
)
def test_a_camera_is_paired_with_its_own_rovers_topics(rovers, expected, tmp_path):
    assert whose(fleet(tmp_path, *rovers)) == expected


def test_what_cannot_be_paired_is_asked_about(tmp_path):
    bag = fleet(tmp_path, ("", "/a", "/a"), (None, "/b", "/b"))
    with pytest.raises(CrossviewError, match=r"/a, /b.*--tf-namespace"):
        whose(bag)
    assert whose(bag, tf_namespace="b") == (1, 1)


@pytest.mark.parametrize(
    ("encoding", "definition"), [("unknown", ""), ("ros2msg", "no such ! syntax"), ("protobuf", "")]
)
def test_a_strangers_type_does_not_cost_the_bag(encoding, definition, tmp_path):
    bag = one_rover(tmp_path / "sqlite", storage="sqlite3")
    with closing(sqlite3.connect(file := next(bag.glob("*.db3")))) as database, database:
        database.execute("INSERT INTO topics VALUES (9, '/arm', 'arm/msg/Image', 'cdr', '', '')")
        database.execute(
            "INSERT INTO message_definitions VALUES (9, 'arm/msg/Image', ?, ?, '')", [encoding, definition]
        )
    with next(one_rover(tmp_path / "mcap").glob("*.mcap")).open("rb") as old, (tmp_path / "a.mcap").open("wb") as new:
        (writer := McapWriter(new)).start("ros2")
        stranger = Message(name="arm/msg/Image", encoding=encoding, data=definition.encode()), Message(topic="/arm")
        for schema, channel, message in [*make_reader(old).iter_messages(), (*stranger, Message(data=b"?"))]:
            kind = writer.register_schema(schema.name, schema.encoding, schema.data)
            writer.add_message(writer.register_channel(channel.topic, "cdr", kind), 10**9, message.data, 10**9)
        writer.finish()
    assert whose(bag) == whose(file) == whose(tmp_path / "a.mcap") == (0, 0)
