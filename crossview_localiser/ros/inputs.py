"""Subscriptions that match whatever QoS their publishers offer, and can say why nothing arrives."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from nav_msgs.msg import MapMetaData
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image
from tf2_msgs.msg import TFMessage

from crossview_localiser.errors import CrossviewError
from crossview_localiser.maps.layers import AerialMap
from crossview_localiser.ros import messages
from crossview_localiser.ros.node import CrossviewNode, Role
from crossview_localiser.ros.worker import Worker

_POLL = 0.25


class Input:
    """Reliable where every publisher is, since best effort loses large images; latched where every one is.

    A `stream` of samples is always taken best effort. Were it reliable, one lost sample would hold back all that
    follow until it is sent again, which takes Fast DDS up to 3 s.
    """

    def __init__(
        self,
        node: CrossviewNode,
        kind: type,
        topic: str,
        callback: Callable[[Any], None],
        depth: int,
        stream: bool = False,
    ) -> None:
        self._node, self._kind, self._callback, self._depth = node, kind, callback, depth
        self.topic, self.wanted = node.resolve_topic_name(topic), True
        self.publishers = 0
        self._arrivals: deque[float] = deque(maxlen=30)
        self._subscription: Any = None
        self._stream, self._offer = stream, (not stream, False)
        self.match()
        node.every(_POLL, self.match)

    @property
    def rate(self) -> float:
        """Messages a second; 0 before the second, and once they have stopped."""
        return 1 / period if self.is_live and (period := self._period) else 0.0

    @property
    def is_live(self) -> bool:
        return bool(self._arrivals) and time.monotonic() - self._arrivals[-1] < 3 + 3 * self._period

    @property
    def _period(self) -> float:
        times = list(self._arrivals)
        return (times[-1] - times[0]) / max(len(times) - 1, 1)

    @property
    def has_delivered(self) -> bool:
        return bool(self._arrivals and self.publishers)

    def __str__(self) -> str:
        return f"{self.topic} ({self.publishers} publishers)"

    def match(self) -> None:
        offers = [info.qos_profile for info in self._node.get_publishers_info_by_topic(self.topic)]
        self.publishers, offer = len(offers), self._offer
        if offers and not self._stream:
            reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
            offer = reliable, all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
        if self._subscription and (offer != self._offer or not self.wanted):
            self._node.destroy_subscription(self._subscription)
            self._subscription = None
        self._offer = reliable, latched = offer
        if self.wanted and not self._subscription:
            qos = QoSProfile(
                depth=self._depth,
                reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
            )
            self._subscription = self._node.create_subscription(self._kind, self.topic, self._receive, qos)

    def _receive(self, message: Any) -> None:
        self._arrivals.append(time.monotonic())
        self._callback(message)


def static_transforms(node: CrossviewNode, callback: Callable[[Any], None]) -> None:
    """Also without the latch, which bags converted from ROS 1 lose."""
    for durability in (DurabilityPolicy.TRANSIENT_LOCAL, DurabilityPolicy.VOLATILE):
        node.create_subscription(TFMessage, "/tf_static", callback, QoSProfile(depth=100, durability=durability))


class ImageInput:
    """A raw topic or its `/compressed` twin. Where both are published, raw is kept: it costs no coding."""

    def __init__(self, node: CrossviewNode, topic: str, callback: Callable[[Any], None], depth: int = 1) -> None:
        self.topic = node.resolve_topic_name(topic)
        self._callback, self._last = callback, None
        named_compressed = self.topic.endswith("/compressed")
        self._raw = None if named_compressed else Input(node, Image, self.topic, self._receive, depth)
        twin = self.topic if named_compressed else f"{self.topic}/compressed"
        self._compressed = Input(node, CompressedImage, twin, self._receive, depth)
        node.every(_POLL, self._choose)

    @property
    def rate(self) -> float:
        return max(self._compressed.rate, self._raw.rate if self._raw else 0.0)

    @property
    def is_live(self) -> bool:
        return any(each.is_live for each in (self._raw, self._compressed) if each)

    @property
    def is_published(self) -> bool:
        return any(each.publishers for each in (self._raw, self._compressed) if each)

    def __str__(self) -> str:
        return " or ".join(str(each) for each in (self._raw, self._compressed) if each)

    def _choose(self) -> None:
        self._compressed.wanted = not (self._raw and self._raw.has_delivered)

    def _receive(self, message: Any) -> None:
        stamp = message.header.stamp
        if stamp != self._last or not (stamp.sec or stamp.nanosec):
            self._last = stamp
            self._callback(message)


class AerialInput:
    """Pairs each aerial image with the metadata whose `map_load_time` is its stamp, whichever comes first."""

    def __init__(self, role: Role, callback: Callable[[AerialMap], None], worker: Worker) -> None:
        self._worker = worker
        self._role, self._callback, node = role, callback, role.node
        self._image: Any = None
        self._infos: deque[Any] = deque(maxlen=16)
        self._inputs = (
            ImageInput(node, "aerial_image", self._on_image),
            Input(node, MapMetaData, "aerial_info", self._on_info, 5),
        )

    def __str__(self) -> str:
        if self._image and self._infos:
            return f"{self._inputs[1].topic} with the map_load_time of the aerial image's stamp"
        return " and ".join(map(str, self._inputs))

    def _on_image(self, message: Any) -> None:
        self._image = message
        self._pair()

    def _on_info(self, message: Any) -> None:
        self._infos.append(message)
        self._pair()

    def _pair(self) -> None:
        image = self._image
        info = next(
            (info for info in reversed(self._infos) if image and info.map_load_time == image.header.stamp), None
        )
        if info is not None:
            self._image = None
            self._worker.queue(lambda: self._deliver(image, info))

    def _deliver(self, image: Any, info: Any) -> None:
        try:
            self._callback(messages.to_aerial(image, info))
        except CrossviewError as error:  # the last good map stays in use
            self._role.skip(error)
