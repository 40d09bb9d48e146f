import os
import subprocess
import sys

import pytest
from tf2_msgs.msg import TFMessage

from support import ROOT, distance, yard
from support.ros import LATCHED, Process, Rover, recorded, wait_for

pytest.importorskip("launch_ros", reason="launch_ros comes with a ROS install and has no wheel")


@pytest.fixture(scope="module", autouse=True)
def _installed(tmp_path_factory):
    space = tmp_path_factory.mktemp("colcon")
    folders = ["--build-base", space / "build", "--install-base", space / "install"]
    subprocess.run(
        [sys.executable, "-m", "colcon", "--log-base", space, "build", "--paths", ROOT, *folders], check=True
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMENT_PREFIX_PATH", str(space / "install" / "crossview_localiser"), prepend=os.pathsep)
        yield


def launch(log, *arguments):
    return Process(["ros2", "launch", "-n", "crossview_localiser", "rover.launch.py", *arguments], log)


def test_the_launch_file_localises_a_bag_and_ends_cleanly(rover, drive, tmp_path):
    process = launch(tmp_path / "log", f"map:={drive / 'map.yaml'}", "use_sim_time:=true")
    try:
        rover.connect()
        rover.wait_for_map()
        rover.play(recorded(drive / "bag", 0, 6))
        wait_for(lambda: yard().drive.stamps[50] in rover.poses(), lambda: process.log)
    finally:
        assert process.stop() == 0
    assert distance(rover.poses()[yard().drive.stamps[50]], yard().drive.planar[50]) < 0.06
    assert process.log.count("process has finished cleanly") == 3


@pytest.mark.parametrize("namespace", ["rover1", "rover1/crossview"])
def test_in_a_namespace_the_transform_comes_where_nav2_listens(namespace, drive, tmp_path):
    process, rover = launch(tmp_path / "log", f"map:={drive / 'map.yaml'}", f"namespace:={namespace}"), Rover(namespace)
    try:
        rover.listen(TFMessage, "/rover1/tf")
        rover.publisher(TFMessage, "/rover1/tf_static", LATCHED)
        rover.connect()
        rover.wait_for_map()
        assert rover.node.count_subscribers("/rover1/initialpose") == 1
        rover.play(recorded(drive / "bag", 0, 6), lambda topic, message: (topic.replace("/tf", "/rover1/tf"), message))
        wait_for(lambda: rover.transforms("odom", "/rover1/tf"), lambda: process.log)
        assert not rover.heard["/tf"]
    finally:
        rover.close()
        assert process.stop() == 0


def test_a_missing_map_stops_the_launch_rather_than_respawning(tmp_path):
    process = launch(tmp_path / "log", "map:=/nowhere.yaml")
    try:
        assert process.popen.wait(60) != 0
    finally:
        process.stop()
    assert "cannot read the map /nowhere.yaml" in process.log
