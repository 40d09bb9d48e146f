import array
import signal
import subprocess
import sys

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from std_srvs.srv import Empty

from crossview_localiser.geometry import se2, se3
from crossview_localiser.io.image_messages import message_pixels
from crossview_localiser.io.images import read_mask, to_rgb
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import RockMap
from crossview_localiser.ros import messages
from crossview_localiser.sensors.timeline import seconds
from support import distance
from support.ros import DRIVE, HINT, LATCHED, planar, recorded, truth, wait_for, worst


def test_a_bag_gives_the_true_pose_and_transform(launch, rover, drive):
    for topic in ("rock_mask", "overlay"):
        rover.listen(Image, f"/crossview/{topic}")
    launch(map=drive / "map.yaml", initial_pose=HINT)
    for topic in ("rock_map", "obstacle_map"):
        rover.listen(OccupancyGrid, f"/crossview/{topic}", LATCHED)
        wait_for(lambda name=topic: rover.heard[f"/crossview/{name}"], topic)
    rover.wait_for_state("waiting")
    assert not rover.transforms("odom")
    rover.play(recorded(drive / "bag"))
    wait_for(lambda: DRIVE.stamps[150] in rover.poses(), "the last frame's pose")

    poses = rover.poses()
    assert len(poses) >= 15
    assert set(poses) <= set(DRIVE.stamps)
    assert np.median([distance(pose, truth(stamp)) for stamp, pose in poses.items()]) < 0.03
    assert worst(poses) < 0.1
    last = rover.heard["/crossview/pose"][-1]
    assert last.header.frame_id == "map"
    assert 0 < last.pose.covariance[0] < 0.01
    assert 0 < last.pose.covariance[35] < 0.001

    wait_for(lambda: rover.transforms("odom")[-1][0] > DRIVE.stamps[-1] + 0.99, "a post-dated transform between frames")
    assert distance(se2.compose(rover.transforms("odom")[-1][1], DRIVE.odometry[150]), DRIVE.planar[150]) < 0.06
    assert not rover.transforms("base_link")

    mask, grid = rover.heard["/crossview/rock_mask"][-1], rover.heard["/crossview/rock_map"][-1]
    assert (mask.encoding, mask.width, mask.header.frame_id) == ("mono8", 640, "camera_optical")
    rocks, true_rocks = (
        np.reshape(grid.data, (grid.info.height, -1))[::-1] == 100,
        read_mask(drive / "truth" / "map_rocks.png"),
    )
    assert (rocks & true_rocks).sum() / (rocks | true_rocks).sum() > 0.6
    obstacles = rover.heard["/crossview/obstacle_map"][-1]
    assert 0.5 < obstacles.data.count(100) * obstacles.info.resolution**2 / (rocks.sum() * grid.info.resolution**2) < 2
    red, _, blue = message_pixels(rover.heard["/crossview/overlay"][-1]).astype(int).T
    assert (blue - red > 100).sum() > 50  # the map's rocks, outlined in anti-aliased cyan
    assert len(rover.heard["/crossview/particle_cloud"][-1].poses) >= 100
    wait_for(lambda: rover.diagnosis("/crossview/localiser")["state"] == "tracking", "diagnostics")
    for topic in ("/odom", "/imu/data", "/tf"):  # so that one lost sample holds back no others
        (ours,) = [each for each in rover.node.get_subscriptions_info_by_topic(topic) if each.node_name == "localiser"]
        assert ours.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT


def test_a_best_effort_raw_camera_with_no_odometry_and_a_map_from_a_helicopter(
    launch, rover, drive, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    camera = rover.publisher(Image, "/camera/image_raw", qos_profile_sensor_data)
    launch()

    def raw(topic, message):
        if isinstance(message, CompressedImage):
            small = to_rgb(message_pixels(message))[..., 1]  # mono: best effort would lose larger images
            return "/camera/image_raw", messages.from_image(message.header, small)
        return None if topic in ("/odom", "/tf", "/imu/data") else (topic, message)

    rover.send_map(1, np.zeros(3))
    rover.wait_for_map()
    wait_for(lambda: camera.get_subscription_count() == 2, "both nodes to match the camera's QoS")
    rover.play(recorded(drive / "bag", 0, 8), raw)
    assert len(rover.poses()) >= 6
    assert worst(rover.poses()) < 0.1
    assert worst(dict(rover.transforms("base_link"))) < 0.1
    wait_for(lambda: rover.diagnosis("/crossview/localiser").get("motion") == "visual", "visual odometry")

    rover.send_map(2, moved := np.array([4e5, 3e6, 1.0]))
    rover.wait_for_state("searching")
    rover.play(recorded(drive / "bag", 8, 12), raw)
    wait_for(lambda: DRIVE.stamps[110] in rover.poses(), "a pose on the new map")
    assert distance(rover.poses()[DRIVE.stamps[110]], se2.compose(moved, DRIVE.planar[110])) < 0.1


def test_odometry_of_a_pitched_sensor_under_another_name_gives_one_tree_and_home_stays_clean(
    launch, rover, drive, tmp_path, monkeypatch
):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CACHE_HOME", "ORT_DISABLE_TELEMETRY", "MPLCONFIGDIR", "CUDA_CACHE_PATH", "ROS_HOME"):
        monkeypatch.delenv(name, raising=False)
    sensor = se3.transform(se3.rotation(0, 0.44, 0), [0.2, 0.1, 1.0])

    def through_the_sensor(topic, message):
        if topic == "/tf_static":
            stamp = message.transforms[0].header.stamp
            message.transforms += messages.from_transform(stamp, "zed", "base_link", np.linalg.inv(sensor)).transforms
        if topic == "/tf":
            (old,) = message.transforms
            base = se3.from_planar(planar(old.transform.translation, old.transform.rotation))
            message = messages.from_transform(old.header.stamp, "zed_odom", "zed", base @ sensor)
        return None if topic == "/odom" else (topic, message)

    launch(map=drive / "map.yaml", initial_pose=HINT)
    rover.play(recorded(drive / "bag", 0, 5), through_the_sensor)
    wait_for(lambda: DRIVE.stamps[40] in rover.poses(), "the last frame's pose")
    wait_for(lambda: rover.transforms("zed_odom")[-1][0] > DRIVE.stamps[48] + 0.99, "a post-dated transform")
    assert distance(se2.compose(rover.transforms("zed_odom")[-1][1], DRIVE.odometry[40]), DRIVE.planar[40]) < 0.06
    assert not rover.transforms("odom") + rover.transforms("base_link")
    made = {"/".join(path.relative_to(home).parts[:2]) for path in home.rglob("*")}
    assert made == {".cache", ".cache/crossview_localiser", ".ros", ".ros/log"}


def test_faults_while_driving(launch, start, rover, drive):
    nodes = launch(map=drive / "map.yaml", initial_pose=HINT, launch_id="run")
    bag = drive / "bag"

    def damage(topic, message):
        second = not topic.startswith("/tf") and message.header.stamp.sec - DRIVE.stamps[0]
        if second == 2 and isinstance(message, CompressedImage):
            message.data = array.array("B", b"not a picture")
        if second == 3 and topic == "/odom":
            message.pose.pose.position.x = float("nan")
        return topic, message

    def blind(topic, message):
        return None if "image" in topic else (topic, message)

    def reports_since(stamp):
        reports = [each for each in list(rover.heard["/diagnostics"]) if each.status[0].name.endswith("localiser")]
        return sum(seconds(each.header.stamp) >= stamp for each in reports)

    rover.play(recorded(bag, 0, 6), damage)
    wait_for(lambda: DRIVE.stamps[50] in rover.poses(), "the last frame's pose")
    assert [stamp - DRIVE.stamps[0] for stamp in rover.poses()] == [0, 1, 3, 4, 5]
    assert rover.diagnosis("/crossview/segmentation")["skipped"] == "1"

    # The camera stalls: the state and TF must say so.
    rover.play(recorded(bag, 6, 14), blind)
    rover.wait_for_state("lost")
    wait_for(lambda: rover.diagnosis("/crossview/localiser")["level"] == DiagnosticStatus.ERROR, "an error")
    wait_for(lambda: "fit" not in rover.diagnosis("/crossview/localiser"), "stale figures to go")
    rover.play(recorded(bag, 14, 14.5), blind)
    wait_for(lambda: reports_since(DRIVE.stamps[142]) >= 2, "the localiser to run for a second at the later time")
    assert rover.transforms("odom")[-1][0] < DRIVE.stamps[140] + 1  # they are post-dated by a second
    rover.play(recorded(bag, 15))
    rover.wait_for_state("tracking")
    assert worst(rover.poses()) < 0.1

    # The bag loops.
    rover.heard["/crossview/pose"].clear()
    rover.play(recorded(bag, 0, 6))
    wait_for(lambda: DRIVE.stamps[50] in rover.poses(), "the last frame's pose")
    assert len(rover.poses()) >= 4
    assert "out of step" in rover.diagnosis("/crossview/localiser")["last fault"]

    # AMCL's services, and a hint from RViz.
    rover.call(Empty, "/crossview/reinitialize_global_localization")
    rover.wait_for_state("searching")
    rover.call(Empty, "/crossview/request_nomotion_update")
    rover.play(recorded(bag, 6, 8))
    rover.wait_for_state("tracking")
    hint = PoseWithCovarianceStamped(header=Header(frame_id="map"))
    hint.pose.pose = messages.from_pose(DRIVE.planar[80])
    rover.send("/initialpose", hint)
    rover.wait_for_state("searching")
    rover.play(recorded(bag, 8, 10))
    rover.wait_for_state("tracking")

    # The localiser is killed and respawned.
    nodes["localiser"].stop(signal.SIGKILL)
    again = start("localiser", map=drive / "map.yaml", initial_pose=HINT, launch_id="run", use_sim_time="true")
    wait_for(lambda: "taking the last pose" in again.log, lambda: again.log)
    rover.wait_for_state("waiting")
    rover.connect()
    rover.play(recorded(bag, 10, 14))
    wait_for(lambda: DRIVE.stamps[130] in rover.poses(), "the new node's pose")
    assert worst(rover.poses()) < 0.1


def test_two_rovers_side_by_side_keep_their_own_settings(start, rover, drive):
    rover.watch("second")
    for namespace, changes in (("crossview", {}), ("second", {"global_frame_id": "site", "measurement": "birdseye"})):
        for name in ("segmentation", "map", "localiser"):
            start(name, namespace=namespace, map=drive / "map.yaml", initial_pose=HINT, **changes)
    rover.connect()
    rover.wait_for_map()
    rover.play(recorded(drive / "bag", 0, 10))
    wait_for(lambda: rover.poses("second"), "the second rover's pose")
    assert [rover.heard[f"/{ns}/pose"][-1].header.frame_id for ns in ("crossview", "second")] == ["map", "site"]
    assert worst(rover.poses("second")) < 0.3
    assert abs(rover.transforms("odom")[-1][0] - DRIVE.stamps[90]) < 30  # on the images' clock, without use_sim_time


def test_silence_names_the_topic_and_a_polarisation_camera_gets_its_planes(start, rover):
    start("segmentation", camera__polarisation="unpolarised")
    complaint = wait_for(lambda: rover.diagnosis("/crossview/segmentation"), "diagnostics")["message"]
    assert "/camera/image_raw (0 publishers)" in complaint
    rover.listen(Image, "/crossview/polarisation/angle")
    mosaic = messages.from_image(Header(), np.tile(np.array([[100, 180], [20, 100]], np.uint8), (32, 32)))
    angle = wait_for(
        lambda: rover.send("/camera/image_raw", mosaic) or rover.heard["/crossview/polarisation/angle"], "it"
    )[0]
    assert (angle.encoding, angle.width) == ("32FC1", 32)
    assert np.frombuffer(angle.data, np.float32) == pytest.approx(np.pi / 4)


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("map", {"map": "/nowhere/map.yaml"}, "cannot read the map /nowhere/map.yaml"),
        ("segmentation", {"compact__model": "/nowhere"}, "/nowhere/model.json"),
        ("segmentation", {"runtime": "tensorrt"}, "TensorrtExecutionProvider"),
        ("localiser", {"max_particle": 5}, "did you mean 'max_particles'"),
        ("localiser", {"initial_pose": "'1 2'"}, "X Y YAW"),
        ("localiser", {"initial_fix": "'18.4 77.4'"}, "needs a map with a coordinate system"),
        ("localiser", {"gnss_topic": "/gps"}, "needs a map with a coordinate system"),
    ],
)
def test_a_node_that_cannot_run_says_why_in_one_line(name, parameters, cause, start):
    node = start(name, **parameters)
    assert node.popen.wait(60) == 2
    (line,) = [line for line in node.log.splitlines() if "[INFO]" not in line]
    assert cause in line


def test_a_large_rock_map_is_coarsened_in_place_and_a_small_one_survives_whole():
    frame, rock = MapFrame(4000, 3001, 0.04, (5e5, 4e6, 0.3)), np.zeros((3001, 4000), bool)
    rock[100:110, 3000:3010] = True
    grid = messages.from_rock_map(Header(), RockMap.from_mask(rock, frame))
    coarse = messages.to_rock_map(grid)
    assert len(grid.data) <= messages.MAX_CELLS
    centre = coarse.frame.to_xy(np.argwhere(coarse.rock(0, 9999)).mean(axis=0)[::-1])
    assert distance(centre, frame.to_xy(np.array([3004.5, 104.5]))) < 0.01
    assert np.array_equal(messages.to_rock_map(messages.from_rock_map(Header(), coarse)).rock_bits, coarse.rock_bits)


def test_every_1080p_frame_of_a_reliable_camera_arrives_and_the_rate_is_reported(start, rover):
    start("segmentation")
    frame = messages.from_image(Header(), np.zeros((1080, 1920, 3), np.uint8))
    assert isinstance(frame.data, array.array)
    rover.listen(Image, "/crossview/rock_mask")
    rover.publisher(Image, "/camera/image_raw")
    rover.connect(["segmentation"])
    for second in range(1, 16):
        frame.header.stamp.sec = second
        rover.send("/camera/image_raw", frame)
        wait_for(lambda count=second: len(rover.heard["/crossview/rock_mask"]) == count, "each mask", 20)
    assert rover.heard["/crossview/rock_mask"][-1].height == 1080
    wait_for(lambda: float(rover.diagnosis("/crossview/segmentation").get("received Hz", 0)) > 0, "a rate")


def test_a_node_that_lacks_a_package_names_its_interpreter():
    script = "import sys; sys.modules['numba'] = None; from crossview_localiser.ros.main import localiser; localiser()"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert result.stderr.startswith(f"{sys.executable} cannot import numba")
