"""Writing a rover's topics as a rosbag2 of version 8, which Jazzy plays and Humble reads."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.io.bag_files import uri_safe
from crossview_localiser.io.files import cannot_write
from crossview_localiser.io.images import encode
from crossview_localiser.io.outputs import new_folder

_NEVER = QosTime(9223372036, 854775807)
_LATCHED = Qos(
    QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL,
    _NEVER, _NEVER, QosLiveliness.AUTOMATIC, _NEVER, False,
)  # fmt: skip
_TWIST_DOUBT = np.eye(6).ravel() * 0.05**2
ODOM, BASE = "odom", "base_link"


class BagWriter:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._store = writer, get_typestore(Stores.ROS2_JAZZY)
        self._connections: dict[str, Any] = {}

    def mount(self, stamp: float, mount: Mount, **others: Mount) -> None:
        """In one message, as a latched topic keeps only its last."""
        mounts = {"camera": mount, **others}
        edges = [self._edge(stamp, BASE, f"{name}_optical", each.base_from_optical) for name, each in mounts.items()]
        self._write("/tf_static", stamp, self._make("tf2_msgs/TFMessage", edges))

    def transform(self, stamp: float, parent: str, child: str, rigid: Array, topic: str = "/tf") -> None:
        self._write(topic, stamp, self._make("tf2_msgs/TFMessage", [self._edge(stamp, parent, child, rigid)]))

    def odometry(self, stamp: float, pose: Array, velocity: Array) -> None:
        """`velocity` is ahead, to the left and in yaw."""
        rigid, (ahead, left, spin) = se3.from_planar(pose), velocity
        point = self._make("geometry_msgs/Point", *rigid[:3, 3])
        place = self._make("geometry_msgs/Pose", point, self._quaternion(rigid))
        where = self._make("geometry_msgs/PoseWithCovariance", place, np.zeros(36))
        rates = (self._make("geometry_msgs/Vector3", *axes) for axes in ((ahead, left, 0.0), (0.0, 0.0, spin)))
        twist = self._make("geometry_msgs/TwistWithCovariance", self._make("geometry_msgs/Twist", *rates), _TWIST_DOUBT)
        self._write("/odom", stamp, self._make("nav_msgs/Odometry", self._header(stamp, ODOM), BASE, where, twist))

    def imu(self, stamp: float, roll: float, pitch: float) -> None:
        """An attitude alone: a covariance of -1 marks the rates and accelerations as absent."""
        nothing = (self._make("geometry_msgs/Vector3", 0.0, 0.0, 0.0), np.array([-1.0] + [0.0] * 8))
        attitude = (self._quaternion(se3.rotation(roll, pitch, 0.0)), np.diag([2.5e-5, 2.5e-5, 1e3]).ravel())
        self._write(
            "/imu/data", stamp, self._make("sensor_msgs/Imu", self._header(stamp, BASE), *attitude, *nothing, *nothing)
        )

    def camera_info(self, stamp: float, camera: Camera, name: str = "camera") -> None:
        lens = (camera.model, np.array(camera.distortion or [0.0] * 5), camera.matrix.ravel(), np.eye(3).ravel())
        projection = np.column_stack([camera.matrix, np.zeros(3)]).ravel()
        whole = self._make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = (self._header(stamp, f"{name}_optical"), camera.height, camera.width, *lens, projection, 0, 0, whole)
        self._write(f"/{name}/camera_info", stamp, self._make("sensor_msgs/CameraInfo", *fields))

    def image(self, stamp: float, image: Array, form: str = "jpeg", name: str = "camera") -> None:
        """RGB or mono, as `jpeg`, `png` or `raw`."""
        header, (height, width) = self._header(stamp, f"{name}_optical"), image.shape[:2]
        if form == "raw":
            encoding = "rgb8" if image.ndim == 3 else f"mono{8 * image.itemsize}"
            data = np.frombuffer(image.tobytes(), np.uint8)
            message = self._make("sensor_msgs/Image", header, height, width, encoding, 0, len(data) // height, data)
            self._write(f"/{name}/image_raw", stamp, message)
        else:
            data = np.frombuffer(encode(image, ".jpg" if form == "jpeg" else ".png"), np.uint8)
            self._write(
                f"/{name}/image_raw/compressed", stamp, self._make("sensor_msgs/CompressedImage", header, form, data)
            )

    def _edge(self, stamp: float, parent: str, child: str, rigid: Array) -> Any:
        shift = self._make("geometry_msgs/Vector3", *rigid[:3, 3])
        transform = self._make("geometry_msgs/Transform", shift, self._quaternion(rigid))
        return self._make("geometry_msgs/TransformStamped", self._header(stamp, parent), child, transform)

    def _make(self, kind: str, *fields: Any) -> Any:
        return self._store.types[kind.replace("/", "/msg/")](*fields)

    def _header(self, stamp: float, frame: str) -> Any:
        return self._make(
            "std_msgs/Header", self._make("builtin_interfaces/Time", *divmod(_nanoseconds(stamp), 10**9)), frame
        )

    def _quaternion(self, rigid: Array) -> Any:
        return self._make("geometry_msgs/Quaternion", *se3.to_quaternion(rigid[:3, :3]))

    def _write(self, topic: str, stamp: float, message: Any) -> None:
        kind = message.__msgtype__
        if topic not in self._connections:
            offered = [_LATCHED] if topic == "/tf_static" else []
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=self._store, offered_qos_profiles=offered
            )
        self._writer.write(self._connections[topic], _nanoseconds(stamp), self._store.serialize_cdr(message, kind))


def _nanoseconds(stamp: float) -> int:
    return round(stamp * 1e6) * 1000


@contextmanager
def write_bag(path: Path, storage: str = "mcap") -> Iterator[BagWriter]:
    """The bag appears only once it is whole, and never in place of an existing one."""
    with new_folder(path) as folder, tempfile.TemporaryDirectory() as plain:
        (link := Path(plain) / "scratch").symlink_to(folder.parent.resolve())  # the folders above may not be URI-safe
        name = uri_safe(folder.name)
        try:
            with Writer(link / name, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
                yield BagWriter(writer)
        except sqlite3.Error as error:
            raise cannot_write(path, error) from error
        folder.with_name(name).rename(folder)
