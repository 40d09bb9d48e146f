"""Lifecycle, parameters and Nav2's handshake."""

import os

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nav_msgs.msg import OccupancyGrid
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters
from std_msgs.msg import Header
from std_srvs.srv import Empty

from crossview_localiser.geometry import se2
from crossview_localiser.io.maps import write_map
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.settings import NODE_PARAMETERS, Settings
from support import distance, yard
from support.ros import DRIVE, HINT, LATCHED, recorded, wait_for, worst

NODES = ("segmentation", "map", "localiser")


def change(rover, node, label="", number=0):
    request = Transition(id=number, label=label)
    return rover.call(ChangeState, f"{node}/change_state", patience=90, transition=request).success


def stage(rover, node):
    return rover.call(GetState, f"{node}/get_state").current_state.label


def endpoints(rover, name):
    """Its topics and services, beyond those that every managed node has."""
    node = rover.node
    wait_for(lambda: (name, "/crossview") in node.get_node_names_and_namespaces(), "the node")
    kinds = (
        node.get_publisher_names_and_types_by_node,
        node.get_subscriber_names_and_types_by_node,
        node.get_service_names_and_types_by_node,
    )
    lasting = (f"/crossview/{name}/", "/diagnostics", "/rosout", "/parameter_events")
    return {topic for kind in kinds for topic, _ in kind(name, "/crossview") if not topic.startswith(lasting)}


def threads(process):
    return len(os.listdir(f"/proc/{process.popen.pid}/task"))


@pytest.mark.parametrize("name", NODES)
def test_every_transition_works_and_cleaning_up_leaves_nothing(name, start, rover, drive):
    process, node = start(name, autostart="false", map=drive / "map.yaml"), f"/crossview/{name}"
    assert stage(rover, node) == "unconfigured"
    wait_for(lambda: rover.diagnosis(node).get("message") == "unconfigured", "diagnostics")
    counts = []
    assert not change(rover, node, number=Transition.TRANSITION_ACTIVATE)
    for _ in range(2):
        for label, then in (("configure", "inactive"), ("activate", "active"), ("deactivate", "inactive")):
            assert change(rover, node, label)
            assert stage(rover, node) == then
        wait_for(lambda: endpoints(rover, name), "its topics")
        assert change(rover, node, "cleanup")
        wait_for(lambda: not endpoints(rover, name), lambda: endpoints(rover, name))
        counts.append(threads(process))
    assert counts[1] <= counts[0]
    for label in ("configure", "activate")[: NODES.index(name)]:  # so that each state is shut down from
        assert change(rover, node, label)
    assert change(rover, node, "shutdown")
    assert stage(rover, node) == "finalized"
    wait_for(lambda: not endpoints(rover, name), lambda: endpoints(rover, name))


def test_a_failed_configuration_can_be_mended_and_tried_again(start, rover, drive):
    process, node = start("map", autostart="false", map="/nowhere.yaml"), "/crossview/map"
    assert stage(rover, node) == "unconfigured"
    assert not change(rover, node, "configure")
    assert "cannot read the map /nowhere.yaml" in process.log
    assert not rover.set("map", map=str(drive / "map.yaml"))
    assert change(rover, node, "configure")


def test_parameters_are_described_and_the_map_the_mount_and_thresholds_change_while_driving(
    launch, rover, drive, tmp_path
):
    nodes, bag = launch(map=drive / "map.yaml", initial_pose=HINT, camera__pitch_deg=60), drive / "bag"
    names = [*NODE_PARAMETERS, *Settings().flat()]
    assert set(names) <= set(rover.call(ListParameters, "/crossview/localiser/list_parameters").result.names)
    described = rover.call(DescribeParameters, "/crossview/localiser/describe_parameters", names=names).descriptors
    assert all(each.description for each in described)
    assert described[names.index("max_particles")].integer_range[0].to_value == 100_000
    assert described[names.index("belief.max_risk")].floating_point_range[0].to_value == 0.5
    assert "read-only" in rover.set("localiser", segmenter="dinov2")
    assert "camera.height" in rover.set("localiser", camera__height=-1)
    assert "/nowhere.yaml" in rover.set("localiser", map="/nowhere.yaml")

    rover.play(recorded(bag, 0, 3))
    assert not rover.poses()
    assert not rover.set("localiser", camera__pitch_deg=float(np.degrees(yard().mount.pitch)))
    rover.play(recorded(bag, 3, 7))
    wait_for(lambda: DRIVE.stamps[60] in rover.poses(), "a pose with the new mount")
    assert worst(rover.poses()) < 0.1

    assert not rover.set("localiser", gate__max_yaw_sigma_deg=0.001)
    rover.play(recorded(bag, 7, 9))
    rover.wait_for_state("coasting")
    assert max(rover.poses()) == DRIVE.stamps[60]

    frame, moved = yard().frame, (40.0, 30.0, 1.0)
    write_map(tmp_path / "new.yaml", yard().aerial.image, MapFrame(frame.width, frame.height, frame.resolution, moved))
    assert not rover.set("localiser", map=str(tmp_path / "new.yaml"), gate__max_yaw_sigma_deg=8)
    wait_for(lambda: rover.diagnosis("/crossview/map")["maps"] == "2", "the map node to follow")
    rover.play(recorded(bag, 9, 13))
    wait_for(lambda: DRIVE.stamps[120] in rover.poses(), lambda: nodes["localiser"].log)
    assert distance(rover.poses()[DRIVE.stamps[120]], se2.compose(np.array(moved), DRIVE.planar[120])) < 0.1
    (pitch,) = rover.call(GetParameters, "/crossview/segmentation/get_parameters", names=["camera.pitch_deg"]).values
    assert pitch.double_value == pytest.approx(np.degrees(yard().mount.pitch))


@pytest.mark.parametrize("namespace", ["rover1", "rover1/crossview"])
def test_the_obstacles_come_where_a_namespaced_costmap_listens(namespace, start, rover, drive):
    rover.listen(OccupancyGrid, "/rover1/map", LATCHED)
    start("map", namespace=namespace, nav2="true", map=drive / "map.yaml", map_rocks=drive / "truth" / "map_rocks.png")
    assert max(wait_for(lambda: rover.heard["/rover1/map"], "the obstacles")[0].data) == 100


def test_nav2s_commander_gets_its_handshake_and_an_inactive_localiser_is_silent(launch, rover, drive):
    """As `waitUntilNav2Active`: ask amcl's state, then repeat an initial pose at the origin until a pose comes."""
    nodes, bag = launch(map=drive / "map.yaml", nav2="true"), drive / "bag"
    assert stage(rover, "/amcl") == "active"
    for second in range(4):
        rover.send("/initialpose", PoseWithCovarianceStamped(header=Header(frame_id="map")))
        rover.play(recorded(bag, second, second + 1))
    rover.play(recorded(bag, 4, 7))
    wait_for(lambda: DRIVE.stamps[60] in rover.poses(), "a pose")
    rover.listen(PoseWithCovarianceStamped, "/amcl_pose", LATCHED)
    assert wait_for(lambda: rover.heard["/amcl_pose"], "the latched pose")[-1] == rover.heard["/crossview/pose"][-1]
    assert "taking the hint x 0.000, y 0.000" in nodes["localiser"].log
    assert worst(rover.poses()) < 0.1

    assert change(rover, "/amcl", "deactivate")
    rover.wait_for_state("waiting")
    for record in recorded(bag, 7, 9):
        rover.play([record])
    wait_for(lambda: rover.diagnosis("/crossview/localiser")["message"] == "inactive", "diagnostics")
    assert max(rover.poses()) == DRIVE.stamps[60]
    assert rover.transforms("odom")[-1][0] < DRIVE.stamps[70] + 1
    assert change(rover, "/amcl", "activate")
    rover.play(recorded(bag, 9, 12))
    rover.wait_for_state("tracking")
    rover.call(Empty, "/reinitialize_global_localization")
    rover.wait_for_state("searching")
