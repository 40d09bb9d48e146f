"""The search beside the pose's path, and what narrows it."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rasterio.warp import transform
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import NavSatFix
from std_srvs.srv import Empty

from crossview_localiser.maps.frame import MapFrame
from support import yard
from support.ros import DRIVE, held_up, recorded, wait_for, worst
from support.survey import CORNER, CRS, write_project

FAILING = """
import runpy, sys
from crossview_localiser import CrossviewError
from crossview_localiser.filtering.workers import Threaded
def fail():
    raise CrossviewError('the GPU is full')
start = Threaded.start
Threaded.start = lambda worker, job: start(worker, fail)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def alone(start, rover, drive):
    """Starts a localiser that needs neither of the other nodes."""

    def localiser(**parameters):
        defaults = {"map": drive / "map.yaml", "measurement": "birdseye", "use_sim_time": "true"}
        node = start("localiser", **defaults | parameters)
        rover.connect(["localiser"])
        rover.wait_for_map()
        return node

    return localiser


def send_a_frame(rover, drive, second=0):
    for record in recorded(drive / "bag", second, second + 0.5):
        rover.play([record])


def is_searching(rover):
    return rover.diagnosis("/crossview/localiser").get("search") == "running"


@pytest.mark.parametrize("event", ["nothing", "silence", "restart", "deactivation"])
def test_what_the_search_finds_gives_the_newest_frame_a_pose_unless_that_is_out_of_date(
    event, alone, rover, drive, tmp_path
):
    def change(label):
        assert rover.call(ChangeState, "/crossview/localiser/change_state", transition=Transition(label=label)).success

    def reason():
        return rover.diagnosis("/crossview/localiser").get("reason", "")

    alone(through=held_up("crossview_localiser.filtering.workers", "give_way", tmp_path / "go"))
    send_a_frame(rover, drive)
    wait_for(lambda: is_searching(rover) and reason().startswith("still searching"), "the frame's own report")
    if event == "silence":
        (clock := Clock()).clock.sec = int(DRIVE.stamps[0]) + 10
        rover.send("/clock", clock)
        wait_for(lambda: reason() == "camera silent", "the watchdog")
    elif event == "restart":
        rover.call(Empty, "/crossview/reinitialize_global_localization")
    elif event == "deactivation":
        change("deactivate")
        change("activate")
    (tmp_path / "go").touch()
    if event == "restart":  # the job's result stays where it is until a frame comes
        send_a_frame(rover, drive, 1)
    wait_for(lambda: not is_searching(rover), "the search to end")
    expected = {"nothing": [DRIVE.stamps[0]], "restart": [DRIVE.stamps[10]]}.get(event, [])
    wait_for(lambda: len(rover.poses()) >= len(expected), "the pose")
    assert list(rover.poses()) == expected
    assert len(rover.heard["/crossview/pose"]) == len(expected)
    assert bool(rover.transforms("odom")) == bool(expected)
    change("deactivate")
    change("cleanup")


def test_a_signal_ends_a_node_whose_search_takes_an_hour(alone, rover, drive):
    node = alone(through=held_up("crossview_localiser.filtering.workers", "give_way", 3600))
    send_a_frame(rover, drive)
    wait_for(lambda: "held up" in node.log, "the search")
    assert node.stop() == 0


def test_an_error_in_the_search_ends_the_node(alone, rover, drive):
    node = alone(through=[sys.executable, "-c", FAILING])
    send_a_frame(rover, drive)
    assert node.popen.wait(60) == 2
    assert "the GPU is full" in node.log


@pytest.mark.parametrize("clue", ["gnss", "yaw"])
def test_a_fix_or_a_heading_tells_the_yard_from_its_copy(clue, alone, rover, drive, tmp_path):
    image, frame = yard().aerial.image, yard().frame
    both = np.hstack([image, image if clue == "gnss" else image[::-1, ::-1]])
    wide = MapFrame(2 * frame.width, frame.height, frame.resolution)
    (tmp_path / "flight").mkdir()
    site = SimpleNamespace(aerial=SimpleNamespace(image=both), frame=wide, elevation=yard().elevation)
    twins = write_project(tmp_path / "flight", site) / "odm_orthophoto" / "odm_orthophoto.tif"
    fix = NavSatFix(position_covariance=np.eye(3).ravel() / 4, position_covariance_type=2)
    fix.header.stamp.sec, fix.status.status = int(DRIVE.stamps[0]), 0
    (fix.longitude,), (fix.latitude,) = transform(CRS, "EPSG:4326", *(CORNER + DRIVE.planar[0, :2])[:, None])
    rover.publisher(NavSatFix, "/gps")
    given = {"gnss_topic": "/gps"} if clue == "gnss" else {"initial_yaw": DRIVE.planar[0, 2]}
    alone(map=twins, datum="'{} {}'".format(*CORNER), **given)
    if clue == "gnss":
        rover.send("/gps", fix)
    rover.play(recorded(drive / "bag", 0, 4))
    wait_for(lambda: DRIVE.stamps[30] in rover.poses(), "a pose")
    assert worst(rover.poses()) < 0.1
