"""Everything that the localiser node publishes."""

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
        self._correction: tuple[str, Array, Any] | None = None  # odom, its pose, and its stamps' lead over the clock
        self._last_sent = -1
        self.set_state("waiting")
        node.every(0.05, self._send_correction)

    @property
    def wants_image(self) -> bool:
        return bool(self._overlay.get_subscription_count())

    def set_state(self, state: State) -> None:
        if state != "tracking":
            self._correction = None
        if state != self.state:
            self.state = state
            self._state.publish(String(data=state))
            self._node.get_logger().info(f"state: {state}")

    def publish(self, source: Any, view: View, estimate: Estimate, root: Root, session: Session) -> None:
        """`source` is the header of the image."""
        settings = self._settings
        header = Header(stamp=source.stamp, frame_id=settings.global_frame_id)
        self.set_state(estimate.state)
        if pose := estimate.pose:
            self._pose.publish(messages.from_estimate(header, pose))
            rigid = root.in_map(pose.mean)
            if settings.tf_broadcast and not root.is_fixed:
                self._correction = None
                self._tf.publish(messages.from_transform(source.stamp, header.frame_id, root.frame, rigid))
            elif settings.tf_broadcast:
                # Stamps follow the images' own clock, whether or not the node was told to use it.
                lead = Time.from_msg(source.stamp).nanoseconds - self._node.get_clock().now().nanoseconds
                self._correction = root.frame, rigid, lead if abs(lead) > 30e9 else max(lead, 0)
                self._send_correction()
        if session.localiser and self._particles.get_subscription_count():
            self._particles.publish(messages.from_poses(header, session.particles()))
        if session.site and self.wants_image:
            self._overlay.publish(messages.from_image(source, overlay(view, estimate, session.site.rocks)))

    def _send_correction(self) -> None:
        """Post-dated, and repeated on its own timer, so that a slow frame starves no one of transforms."""
        if (latest := self._correction) is None:
            return
        (odom, correction, lead), settings = latest, self._settings
        stamp = self._node.get_clock().now() + Duration(nanoseconds=lead + round(settings.transform_tolerance * 1e9))
        if stamp.nanoseconds != self._last_sent:  # tf2 complains of repeated stamps while a bag is paused
            self._last_sent = stamp.nanoseconds
            self._tf.publish(messages.from_transform(stamp.to_msg(), settings.global_frame_id, odom, correction))
