"""The three nodes, as processes, behind a simulated camera at 30 Hz: alone, and beside two busy processes."""

import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image, Imu
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2, se3
from crossview_localiser.io.files import write_atomically
from crossview_localiser.io.maps import write_map
from crossview_localiser.ros import messages
from crossview_localiser.ros.node import LATCHED
from crossview_localiser.sensors.timeline import seconds
from crossview_localiser.settings import Settings
from crossview_localiser.tools.benchmarks.speed import field_scenario
from crossview_localiser.tools.benchmarks.timing import in_passes
from crossview_localiser.tools.simulation.drive import TICKS
from crossview_localiser.tools.simulation.scenario import Scenario

_RATE, _RENDERED = 30, 240  # frames a second; and at most so many, along which the rover drives to and fro
_PATIENCE = 300.0  # seconds for the first pose, in which the kernels may have to be compiled
_CAMERA = "camera_optical"


@dataclass(frozen=True, eq=False)
class _Shot:
    image: Array
    odometry: Array
    attitude: Array


class _Rover:
    """Publishes in a namespace of its own, and notes when each pose comes."""

    def __init__(self, namespace: str, scenario: Scenario, settings: Settings) -> None:
        self._node, self._camera, self._settings = (
            rclpy.create_node("rover", namespace=namespace),
            scenario.camera,
            settings,
        )
        kinds = {"image": Image, "camera_info": CameraInfo, "odom": Odometry, "imu": Imu, "tf": TFMessage}
        self._out = {topic: self._node.create_publisher(kind, topic, 5) for topic, kind in kinds.items()}
        mount = messages.from_transform(
            Header().stamp, settings.base_frame_id, _CAMERA, scenario.mount.base_from_optical
        )
        self._node.create_publisher(TFMessage, "tf_static", LATCHED).publish(mount)
        self.latencies: dict[float, float] = {}  # by stamp
        self._node.create_subscription(PoseWithCovarianceStamped, "pose", self._on_pose, 100)
        self._executor, self._sent = SingleThreadedExecutor(), 0
        self._executor.add_node(self._node)
        self._thread = threading.Thread(target=self._executor.spin)
        self._thread.start()

    def close(self) -> None:
        self._executor.shutdown()
        self._thread.join()
        self._node.destroy_node()

    def drive(self, shots: Sequence[_Shot]) -> list[float]:
        """Returns the images' stamps."""
        started, stamps = time.monotonic(), []
        for number, shot in enumerate(shots, 1):
            stamps.append(self._send(shot))
            time.sleep(max(0.0, started + number / _RATE - time.monotonic()))
        return stamps

    def _send(self, shot: _Shot) -> float:
        camera, odom, base = self._camera, self._settings.odom_frame_id, self._settings.base_frame_id
        self._sent += 1
        shot.image[0, 0] = list(self._sent.to_bytes(3, "little"))  # the same pixels again would be a frozen camera
        image, stamp = messages.from_image(Header(), shot.image), self._node.get_clock().now().to_msg()
        image.header = Header(stamp=stamp, frame_id=_CAMERA)
        odometry = Odometry(header=Header(stamp=stamp, frame_id=odom), child_frame_id=base)
        odometry.pose.pose = messages.from_pose(shot.odometry)
        lean = messages.from_rigid(
            se3.transform(se3.rotation(shot.attitude[0], shot.attitude[1], 0.0), np.zeros(3))
        ).orientation
        out = {
            "odom": odometry,
            "tf": messages.from_transform(stamp, odom, base, se3.from_planar(shot.odometry)),
            "imu": Imu(header=Header(stamp=stamp, frame_id=base), orientation=lean),
            "camera_info": CameraInfo(
                header=image.header, width=camera.width, height=camera.height, k=camera.matrix.ravel()
            ),
            "image": image,
        }
        for topic, message in out.items():
            self._out[topic].publish(message)
        return seconds(stamp)

    def _on_pose(self, message: Any) -> None:
        stamp = seconds(message.header.stamp)
        self.latencies[stamp] = time.time() - stamp


def run(settings: Settings, frames: int) -> dict[str, Any]:
    os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    scenario = field_scenario(_RENDERED // _RATE + 1)
    shots, namespace = _shots(scenario, min(2 * frames, _RENDERED)), f"/crossview_bench_{os.getpid()}"
    route, figures, times = itertools.cycle([*shots, *shots[-2:0:-1]]), dict[str, Any](), dict[str, float]()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_map(folder / "map.yaml", scenario.aerial.image, scenario.frame)
        write_atomically(folder / "params.yaml", settings.to_yaml())
        nodes = [
            stack.enter_context(_node(name, namespace, folder)) for name in ("segmentation", "rock_map", "localiser")
        ]
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        stack.callback((rover := _Rover(namespace, scenario, settings)).close)
        _wait_for_a_pose(rover, shots[0], nodes, folder / "log")
        for name, count in (("alone", 0), ("beside_two_busy", 2)):
            with ExitStack() as busy:
                for _ in range(count):
                    busy.enter_context(_process(["-c", "while True: pass"]))
                started, used = time.monotonic(), _cpu_seconds(nodes)
                stamps = rover.drive(list(itertools.islice(route, frames)))
                cores = (_cpu_seconds(nodes) - used) / (time.monotonic() - started)
                rover.drive(list(itertools.islice(route, _RATE)))  # while the last poses come
            if not (latencies := [rover.latencies[each] for each in stamps if each in rover.latencies]):
                raise CrossviewError(f"no frame had a pose {name.replace('_', ' ')}")
            median, worst = np.quantile(latencies, [0.5, 0.99]).tolist()
            share = len(latencies) / frames
            figures[name] = {"median_ms": 1000 * median, "p99_ms": 1000 * worst, "cores": cores, "with_a_pose": share}
            times |= {f"{name}_median": median, f"{name}_p99": worst}
    return figures | in_passes(times, settings.threads)


def _shots(scenario: Scenario, count: int) -> list[_Shot]:
    """The drive's ticks are so close together that the poses between them lie on straight lines."""
    drive, renderer, shots = scenario.drive, replace(scenario.renderer, samples=1), []
    for number in range(count):
        tick, share = int(at := number * TICKS / _RATE), at % 1
        base, attitude = ((1 - share) * each[tick] + share * each[tick + 1] for each in (drive.truth, drive.attitudes))
        odometry = drive.odometry[tick] + share * se2.difference(drive.odometry[tick + 1], drive.odometry[tick])
        picture = renderer.ground(scenario.camera, base @ scenario.mount.base_from_optical, scenario.light)
        shots.append(_Shot(picture.image, odometry, attitude))
    return shots


def _wait_for_a_pose(rover: _Rover, shot: _Shot, nodes: Sequence["subprocess.Popen[bytes]"], log: Path) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not rover.latencies:
        if time.monotonic() > deadline or any(each.poll() is not None for each in nodes):
            raise CrossviewError(f"the nodes gave no pose: {log.read_text()[-400:]}")
        rover.drive([shot] * _RATE)
    rover.drive([shot] * 4 * _RATE)  # until the search and the segmenter have come to rest


@contextmanager
def _node(name: str, namespace: str, folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    script = f"from crossview_localiser.ros.main import {name}; {name}()"
    moves = [
        f"__ns:={namespace}",
        *(f"/{it}:={namespace}/{it}" for it in ("tf", "tf_static", "initialpose", "diagnostics")),
    ]
    inputs = ["--params-file", str(folder / "params.yaml"), "-p", f"map:={folder / 'map.yaml'}"]
    words = ["-c", script, "--ros-args", *inputs, *(word for move in moves for word in ("-r", move))]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "ROS_LOG_DIR": str(folder)}
    with (folder / "log").open("a") as log, _process(words, stdout=log, stderr=log, env=environment) as process:
        yield process


@contextmanager
def _process(words: list[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen([sys.executable, *words], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def _cpu_seconds(processes: Sequence["subprocess.Popen[bytes]"]) -> float:
    rows = (Path(f"/proc/{each.pid}/stat").read_text().rpartition(")")[2].split() for each in processes)
    return sum(int(row[11]) + int(row[12]) for row in rows) / os.sysconf("SC_CLK_TCK")
