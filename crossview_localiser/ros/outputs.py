"""Everything that the localiser node publishes."""

import threading
from typing import Any

from geometry_msgs.msg import PoseArray, PoseWithCovarianceStamped
from rclpy.duration import Duration
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.gate import Estimate, State
from crossview_localiser.pipeline.overlay import overlay
from crossview_localiser.pipeline.session import Session
from crossview_localiser.ros import messages
from crossview_localiser.ros.node import LATCHED, CrossviewNode
from crossview_localiser.sensors.base_motion import Root
from crossview_localiser.sensors.view import View


class Outputs:
    def __init__(self, node: CrossviewNode) -> None:
        self._node, self._settings = node, node.settings
        self._pose = node.create_publisher(PoseWithCovarianceStamped, "pose", 10)
        self._state = node.create_publisher(String, "state", LATCHED)
        self._particles = node.create_publisher(PoseArray, "particle_cloud", 1)
        self._overlay = node.create_publisher(Image, "overlay", 1)
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self.state: State | None = None
        self.reason = ""
        self._lock = threading.RLock()  # the worker publishes and a timer withdraws: no transform may follow `lost`
        self._correction: tuple[str, Array, Any] | None = None  # odom, its pose, and its stamps' lead over the clock
        self._last_sent = -1
        self.set_state("waiting")
        node.every(0.05, self._send_correction)

    def set_state(self, state: State, reason: str = "") -> None:
        with self._lock:
            if state != "tracking":
                self._correction = None
            if state != self.state:
                self._state.publish(String(data=state))
                self._node.get_logger().info(f"state: {state}" + (f" ({reason})" if reason else ""))
            self.state, self.reason = state, reason

    def publish(self, source: Any, view: View, estimate: Estimate, root: Root, session: Session) -> None:
        """`source` is the header of the image."""
        header = Header(stamp=source.stamp, frame_id=self._settings.global_frame_id)
        with self._lock:
            self.set_state(estimate.state, estimate.reason)
            if pose := estimate.pose:
                self._pose.publish(messages.from_estimate(header, pose))
                if self._settings.tf_broadcast:
                    self._place(root, pose.mean, header)
        if session.localiser and self._particles.get_subscription_count():
            self._particles.publish(messages.from_poses(header, session.particles()))
        if session.site and self._overlay.get_subscription_count():
            self._overlay.publish(messages.from_image(source, overlay(view, estimate, session.site.rocks)))

    def _place(self, root: Root, pose: Array, header: Any) -> None:
        if root.is_fixed:
            # Stamps follow the images' own clock, whether or not the node was told to use it.
            lead = Time.from_msg(header.stamp).nanoseconds - self._node.get_clock().now().nanoseconds
            self._correction = root.frame, root.in_map(pose), lead if abs(lead) > 30e9 else max(lead, 0)
            self._send_correction()
        else:
            self._correction = None
            self._tf.publish(messages.from_transform(header.stamp, header.frame_id, root.frame, root.in_map(pose)))

    def _send_correction(self) -> None:
        """Post-dated, and repeated on its own timer, so that a slow frame starves no one of transforms."""
        with self._lock:
            if self._correction is None:
                return
            (odom, correction, lead), settings = self._correction, self._settings
            stamp = self._node.get_clock().now() + Duration(
                nanoseconds=lead + round(settings.transform_tolerance * 1e9)
            )
            if stamp.nanoseconds != self._last_sent:  # tf2 complains of repeated stamps while a bag is paused
                self._last_sent = stamp.nanoseconds
                self._tf.publish(messages.from_transform(stamp.to_msg(), settings.global_frame_id, odom, correction))
