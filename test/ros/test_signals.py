"""Whatever a node is doing, a signal ends it with status 0, and it frees its shared memory."""

import signal

import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState

from support.ros import held_up, wait_for

FACTORY = "crossview_localiser.pipeline.factory:Factory"


def assert_clean_end(node, moment, signals=(signal.SIGINT, signal.SIGINT)):
    wait_for(lambda: moment in node.log, moment)
    (segment,) = node.shared_memory
    assert segment.exists()
    assert node.stop(*signals) == 0
    assert not segment.exists()


@pytest.mark.parametrize("signals", [[signal.SIGINT, signal.SIGINT], [signal.SIGTERM]])
@pytest.mark.parametrize(("name", "moment"), [("segmentation", "ready"), ("localiser", "ground runs on")])
def test_a_node_that_runs_or_is_starting(name, moment, signals, start):
    assert_clean_end(start(name), moment, signals)


@pytest.mark.parametrize("call", [("rclpy.executors:Executor", "add_node"), ("rclpy.publisher:Publisher", "__init__")])
def test_a_node_that_rclpy_has_half_made(call, start):
    assert_clean_end(start("segmentation", through=held_up(*call, 1)), "held up")


def test_a_node_whose_kernels_take_an_hour_to_compile(start):
    assert_clean_end(start("localiser", through=held_up(FACTORY, "warm_up", 3600)), "held up")


def test_a_node_that_a_manager_is_configuring(start, rover):
    node = start("localiser", through=held_up(FACTORY, "warm_up", 3600), autostart="false")
    client = rover.node.create_client(ChangeState, "/crossview/localiser/change_state")
    wait_for(client.service_is_ready, "the service")
    request = ChangeState.Request(transition=Transition(label="configure"))
    wait_for(lambda: client.call_async(request) and "held up" in node.log, "the request to arrive")
    assert_clean_end(node, "held up")


def test_a_node_whose_worker_is_busy_for_an_hour(start, drive):
    assert_clean_end(start("map", through=held_up(FACTORY, "rock_map", 3600), map=drive / "map.yaml"), "held up")
