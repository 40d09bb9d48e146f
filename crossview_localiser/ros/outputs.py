"""What a rover drives on: the state, the pose and its transform."""

import math
import threading
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.duration import Duration
from rclpy.time import Time
from sensor_msgs.msg import NavSatFix
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.gate import PLACED, Estimate, State
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.io.geography import Geography
from crossview_localiser.ros import amcl, messages
from crossview_localiser.ros.node import LATCHED, CrossviewNode
from crossview_localiser.ros.sensor_input import Moment
from crossview_localiser.sensors.base_motion import Root


class Outputs:
    """Silent while the node is not active.

    The newest frame stays open to what the search finds in it, until the state is set from outside.
    """

    def __init__(self, node: CrossviewNode) -> None:
        self._node = node
        topics = zip(amcl.names(node, "pose", "amcl_pose"), (10, LATCHED), strict=False)
        self._poses = [node.create_publisher(PoseWithCovarianceStamped, topic, qos) for topic, qos in topics]
        self._fix = node.create_publisher(NavSatFix, "fix", 10)
        self._state = node.create_publisher(String, "state", LATCHED)
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self.geography: Geography | None = None
        self.state: State | None = None
        self.reason = ""
        self._lock = threading.RLock()  # the worker publishes and a timer withdraws: no transform may follow `lost`
        self._correction: tuple[str, Array, Any] | None = None  # odom, its pose, and its stamps' lead over the clock
        self._last_sent, self._newest = -1, (0, -math.inf)  # the latter is the last pose's camera and stamp
        self._open: Moment | None = None
        self._posed: Moment | None = None  # the last frame to have given a pose
        self._holds = 0
        node.every(0.05, self._send_correction)

    @property
    def has_open_frame(self) -> bool:
        return self._open is not None

    def set_state(self, state: State, reason: str = "") -> None:
        with self._lock:
            self._open = None
            self._say(state, reason)

    def withdraw(self) -> None:
        """The node can take no frame. Only the latched topic says `waiting`, so that it does not go on saying more."""
        with self._lock:
            self.state, self.reason, self._correction, self._open = None, "", None, None
            self._state.publish(String(data="waiting"))

    def hold(self, fault: str = "") -> None:
        """Until `release`, pass over every estimate: the worker has yet to hear of something that outdates them.

        A `fault` also loses the pose at once.
        """
        with self._lock:
            self._holds, self._open = self._holds + 1, None
            if fault and self.state in PLACED:
                self._say("lost", fault)

    def release(self) -> None:
        with self._lock:
            self._holds -= 1

    def publish(self, moment: Moment, estimate: Estimate) -> None:
        with self._lock:
            if self._node.is_active and not self._holds:
                self._open = moment
                self.revise(estimate)

    def revise(self, estimate: Estimate) -> None:
        """Another estimate of the open frame may give it a pose. One of an earlier frame can only take that away."""
        with self._lock:
            if not (moment := self._open) or estimate.state == "waiting":
                return
            is_newest = estimate.stamp == moment.view.stamp
            if is_newest or not estimate.pose:
                self._say(estimate.state, estimate.reason)
            if is_newest and estimate.guess and estimate.state in PLACED:
                self._send(moment, estimate, estimate.guess)

    def _say(self, state: State, reason: str) -> None:
        if not self._node.is_active:
            return
        if state not in PLACED:
            self._correction = None
        if state != self.state:
            self._state.publish(String(data=state))
            self._node.get_logger().info(f"state: {state}" + (f" ({reason})" if reason else ""))
        self.state, self.reason = state, reason

    def _send(self, moment: Moment, estimate: Estimate, place: Gaussian) -> None:
        """Stamps only go forwards: a frame gives one pose at most, and none if another camera's has overtaken it."""
        settings, (source, stamp) = self._node.settings, self._newest
        if source != moment.view.source and 0 <= stamp - estimate.stamp < settings.health.silent_after:
            return
        header = Header(stamp=moment.header.stamp, frame_id=settings.global_frame_id)
        if estimate.pose and moment is not self._posed:
            self._posed, self._newest = moment, (moment.view.source, estimate.stamp)
            message = messages.from_estimate(header, place, estimate.lift)
            for publisher in self._poses:
                publisher.publish(message)
            if self.geography and self._fix.get_subscription_count():
                of_base = Header(stamp=header.stamp, frame_id=settings.base_frame_id)
                self._fix.publish(messages.from_fix(of_base, place, estimate.lift, self.geography))
        if settings.tf_broadcast:
            lift = None if settings.two_d_mode else estimate.lift
            self._place(moment.root, moment.root.in_map(place.mean, lift), header)

    def _place(self, root: Root, rigid: Array, header: Any) -> None:
        if root.is_fixed:
            # Stamps follow the images' own clock, whether or not the node was told to use it.
            lead = Time.from_msg(header.stamp).nanoseconds - self._node.get_clock().now().nanoseconds
            self._correction = root.frame, rigid, lead if abs(lead) > 30e9 else max(lead, 0)
            self._send_correction()
        else:
            self._correction = None
            self._send_transform(Time.from_msg(header.stamp), root.frame, rigid)

    def _send_correction(self) -> None:
        """Post-dated, and repeated on its own timer, so that a slow frame starves no one of transforms."""
        with self._lock:
            if self._correction is None:
                return
            (odom, correction, lead), settings = self._correction, self._node.settings
            stamp = self._node.get_clock().now() + Duration(
                nanoseconds=lead + round(settings.transform_tolerance * 1e9)
            )
            self._send_transform(stamp, odom, correction)

    def _send_transform(self, stamp: Time, child: str, rigid: Array) -> None:
        if stamp.nanoseconds != self._last_sent:  # tf2 complains of repeated stamps, as while a bag is paused
            self._last_sent, parent = stamp.nanoseconds, self._node.settings.global_frame_id
            self._tf.publish(messages.from_transform(stamp.to_msg(), parent, child, rigid))
