"""Real nodes as processes, and a rover made of a bag to talk to them."""

import array
import dataclasses
import importlib
import re
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray, PoseWithCovarianceStamped
from nav_msgs.msg import MapMetaData, Odometry
from rcl_interfaces.srv import ListParameters, SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Imu
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage

from crossview_localiser.io.bags import Bag
from crossview_localiser.ros import messages
from crossview_localiser.sensors.timeline import seconds
from crossview_localiser.sensors.transforms import pose_values, to_planar
from support import ROOT, distance, yard

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
TOPICS = {"image": "/camera/image_raw", "camera_info": "/camera/camera_info", "odom": "/odom", "imu": "/imu/data"}
SENSORS = {
    "/clock": Clock,
    "/tf_static": TFMessage,
    "/tf": TFMessage,
    "/odom": Odometry,
    "/imu/data": Imu,
    "/camera/camera_info": CameraInfo,
    "/camera/image_raw/compressed": CompressedImage,
}


class Process:
    def __init__(self, command, log):
        self._log = log
        with log.open("w") as stream:
            self.popen = subprocess.Popen([str(word) for word in command], stdout=stream, stderr=subprocess.STDOUT)

    @classmethod
    def node(cls, name, log, namespace="crossview", topics=TOPICS, through=(), **parameters):
        """Double underscores in a parameter's name stand for dots. `through` is a command that runs the node's."""
        command = [*through, Path(sys.executable).with_name(f"{name}_node"), "--ros-args", "-r", f"__ns:=/{namespace}"]
        command += ["--params-file", ROOT / "config" / "params.yaml"]
        command += [word for topic, target in topics.items() for word in ("-r", f"{topic}:={target}")]
        command += [word for key, value in parameters.items() for word in ("-p", f"{key.replace('__', '.')}:={value}")]
        return cls(command, log)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def shared_memory(self):
        """The files of Fast DDS's segments that the process owns. It maps its peers' too, but locks only its own."""
        opened = ""
        for descriptor in Path(f"/proc/{self.popen.pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # closed since it was listed
                opened += f"{descriptor.readlink()}\n"
        return {Path(name) for name in re.findall(r"(/dev/shm/fast\w+_[0-9a-f]{16})_el$", opened, re.MULTILINE)}

    def stop(self, *signals):
        for number in signals or [signal.SIGINT]:
            self.popen.send_signal(number)
            time.sleep(0.02)
        return self.popen.wait(20)


def held_up(owner, method, until):
    """For `Process.node`'s `through`."""
    return [sys.executable, ROOT / "test" / "support" / "held_up.py", owner, method, until]


def wait_for(condition, what, timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.01)
    return result


def native(message):
    """A message of rosbags as the same message of rclpy."""
    if isinstance(message, list):
        return [native(item) for item in message]
    if isinstance(message, np.ndarray):
        return array.array("B", message.tobytes()) if message.dtype == np.uint8 else message.tolist()
    if not dataclasses.is_dataclass(message):
        return message
    package, _, name = message.__msgtype__.split("/")
    kind = getattr(importlib.import_module(f"{package}.msg"), name)
    return kind(**{field: native(getattr(message, field)) for field in kind.get_fields_and_field_types()})


def planar(position, orientation):
    return to_planar(pose_values(position, orientation))


class Rover:
    """Publishes what a rover would, and keeps all that it hears."""

    def __init__(self, namespace="crossview"):
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        self.node, self.heard, self._publishers = rclpy.create_node("rover"), defaultdict(list), {}
        self._namespaces, self._clients = [], {}
        for topic, kind in SENSORS.items():
            self.publisher(kind, topic)
        self.listen(DiagnosticArray, "/diagnostics")
        self.listen(TFMessage, "/tf")
        self.watch(namespace)
        self._executor, self._running = SingleThreadedExecutor(), True
        self._executor.add_node(self.node)
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()

    def _spin(self):
        while self._running:
            self._executor.spin_once(timeout_sec=0.05)

    def close(self):
        self._running = False
        self._thread.join()
        self.node.destroy_node()
        rclpy.shutdown()

    def watch(self, namespace):
        self._namespaces.append(namespace)
        self.listen(PoseArray, f"/{namespace}/particle_cloud")
        self.listen(PoseWithCovarianceStamped, f"/{namespace}/pose")
        self.listen(String, f"/{namespace}/state", QoSProfile(depth=20, durability=DurabilityPolicy.TRANSIENT_LOCAL))

    def listen(self, kind, topic, qos=100):
        self.node.create_subscription(kind, topic, self.heard[topic].append, qos)

    def publisher(self, kind, topic, qos=100):
        if topic not in self._publishers:
            self._publishers[topic] = self.node.create_publisher(kind, topic, LATCHED if topic == "/tf_static" else qos)
        return self._publishers[topic]

    def send(self, topic, message, qos=100):
        publisher = self.publisher(type(message), topic, qos)
        wait_for(publisher.get_subscription_count, f"a subscriber to {topic}")
        publisher.publish(message)

    def send_map(self, second, origin):
        """The yard, as a helicopter would."""
        image = messages.from_image(Header(), yard().aerial.image)
        image.header.stamp.sec = second
        info = MapMetaData(width=image.width, height=image.height, resolution=yard().frame.resolution)
        info.map_load_time, info.origin = image.header.stamp, messages.from_pose(origin)
        self.send("/crossview/aerial_info", info, LATCHED)
        self.send("/crossview/aerial_image", image, LATCHED)

    def call(self, kind, name, patience=5, **request):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, name)
        client = self._clients[name]
        return wait_for(lambda: client.service_is_ready() and client.call(kind.Request(**request), patience), name)

    def set(self, node, **values):
        """The reason why it was refused, or nothing."""
        changes = [Parameter(name.replace("__", "."), value=value).to_parameter_msg() for name, value in values.items()]
        service = f"/crossview/{node}/set_parameters_atomically"
        result = self.call(SetParametersAtomically, service, parameters=changes).result
        assert result.successful != bool(result.reason)
        return result.reason

    def connect(self, nodes=("segmentation", "localiser")):
        """Wait until the rover and the nodes have all found each other.

        DDS introduces them pair by pair, seconds apart, and what one sends before it has met another is lost.
        """
        for namespace in self._namespaces:
            for node in nodes:  # a node that answers has met this client, and so all that the rover made before it
                self.call(ListParameters, f"/{namespace}/{node}/list_parameters")
            if "segmentation" not in nodes:
                continue
            wait_for(
                lambda ns=namespace: (
                    self.diagnosis(f"/{ns}/segmentation").get("mask subscribers")
                    == str(self.node.count_subscribers(f"/{ns}/rock_mask"))
                    != "0"
                ),
                "the masks' publisher to meet every subscriber",
            )

    def wait_for_state(self, state):
        wait_for(lambda: self.state == state, lambda: f"the state {state}, not {self.state}")

    def wait_for_map(self):
        for namespace in self._namespaces:
            wait_for(
                lambda ns=namespace: self.diagnosis(f"/{ns}/localiser").get("message", "").startswith("camera silent"),
                "the map",
            )

    @property
    def state(self):
        return self.heard["/crossview/state"][-1].data if self.heard["/crossview/state"] else None

    def poses(self, namespace="crossview"):
        heard = list(self.heard[f"/{namespace}/pose"])
        return {seconds(m.header.stamp): planar(m.pose.pose.position, m.pose.pose.orientation) for m in heard}

    def transforms(self, child, topic="/tf"):
        stamped = [each for message in list(self.heard[topic]) for each in message.transforms]
        ours = [each for each in stamped if (each.header.frame_id, each.child_frame_id) == ("map", child)]
        return [(seconds(t.header.stamp), planar(t.transform.translation, t.transform.rotation)) for t in ours]

    def diagnosis(self, node, since=0):
        statuses = [
            each for message in self.heard["/diagnostics"][since:] for each in message.status if each.name == node
        ]
        return (
            {
                "message": statuses[-1].message,
                "level": statuses[-1].level,
                **{v.key: v.value for v in statuses[-1].values},
            }
            if statuses
            else {}
        )

    def play(self, records, change=lambda topic, message: (topic, message), image_qos=10):
        """After each image and the odometry that follows it, wait for the nodes: no test depends on speed."""
        pending, skipped = None, None
        for record in records:
            topic, message = change(record.topic, native(record.message)) or (None, None)
            clock = Clock()
            clock.clock.sec, clock.clock.nanosec = divmod(round(record.received * 1e6) * 1000, 10**9)
            if pending and record.received > pending + 0.15:
                self._wait_for_frame(pending, skipped)
                pending = None
            self.publisher(Clock, "/clock").publish(clock)
            if topic:
                is_image = "image_raw" in topic or "rock_mask" in topic
                if is_image:
                    pending, skipped = seconds(message.header.stamp), self._skipped()
                self.send(topic, message, image_qos if is_image else 100)

    def _wait_for_frame(self, stamp, skipped):
        """A frame ends in particles, with or without a pose, or is counted as skipped. Best effort may also lose it."""
        clouds = [self.heard[f"/{namespace}/particle_cloud"] for namespace in self._namespaces]
        deadline = time.monotonic() + 20
        wait_for(
            lambda: (
                all(heard and seconds(heard[-1].header.stamp) == stamp for heard in clouds)
                or self._skipped() > skipped
                or time.monotonic() > deadline
            ),
            "a frame",
        )
        for namespace, heard in zip(self._namespaces, clouds, strict=True):
            if heard and seconds(heard[-1].header.stamp) == stamp:
                self.wait_for_search(stamp, namespace)

    def wait_for_search(self, stamp, namespace="crossview"):
        """Until a frame that has been taken has its pose, or a new report says that the search rests."""
        node, since = f"/{namespace}/localiser", len(self.heard["/diagnostics"])
        wait_for(
            lambda: stamp in self.poses(namespace) or self.diagnosis(node, since).get("search") == "resting",
            "the search",
        )

    def _skipped(self):
        nodes = [f"/{namespace}/{node}" for namespace in self._namespaces for node in ("segmentation", "localiser")]
        return sum(int(self.diagnosis(node).get("skipped", 0)) for node in nodes)


def recorded(path, start=0, stop=np.inf):
    """A bag's records between two times from its start, after its static transforms."""
    with Bag(path) as bag:
        records = list(bag.read(bag.topics))
    first = records[0].received
    kept = [r for r in records if start - 0.01 <= r.received - first < stop - 0.01 and r.topic != "/tf_static"]
    static = [dataclasses.replace(r, received=kept[0].received) for r in records if r.topic == "/tf_static"]
    return static + kept


DRIVE = yard().drive
HINT = "'{:.3f} {:.3f} {:.3f}'".format(*(DRIVE.planar[0] + np.array([0.07, -0.07, 0.12])))


def truth(stamp):
    return DRIVE.planar[round(10 * (stamp - DRIVE.stamps[0]))]


def worst(poses):
    return max(distance(pose, truth(stamp)) for stamp, pose in poses.items())
