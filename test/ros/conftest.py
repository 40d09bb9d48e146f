import itertools
import os
import sys

import pytest

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
os.environ["ROS_DOMAIN_ID"] = str(77 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))
os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)


@pytest.fixture(autouse=True)
def _own_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))


@pytest.fixture
def rover():
    from support.ros import Rover

    rover = Rover()
    yield rover
    rover.close()


@pytest.fixture
def start(tmp_path):
    """Starts a node. Any that is still running at the end must stop cleanly."""
    from support.ros import Process

    started, numbers = [], itertools.count()

    def start_node(name, **parameters):
        started.append(Process.node(name, tmp_path / f"{name}-{next(numbers)}.log", **parameters))
        return started[-1]

    yield start_node
    statuses = [process.stop() for process in started if process.popen.poll() is None]
    logs = "\n".join(process.log for process in started)
    print(logs)
    assert not any(statuses)
    assert "Traceback" not in logs


@pytest.fixture
def launch(start, rover):
    def all_three(**parameters):
        parameters = {"use_sim_time": "true", **parameters}
        nodes = {name: start(name, **parameters) for name in ("segmentation", "map", "localiser")}
        rover.connect()
        if "map" in parameters:
            rover.wait_for_map()
        return nodes

    return all_three
