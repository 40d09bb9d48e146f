"""Topics for people. Each is made only while it has a subscriber, and at most five times a second."""

import math
from collections import deque
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray, PoseStamped
from nav_msgs.msg import Path
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.pipeline import pictures
from crossview_localiser.pipeline.session import Session
from crossview_localiser.ros import messages
from crossview_localiser.ros.frames import Schedule, numbered
from crossview_localiser.ros.node import CrossviewNode
from crossview_localiser.ros.sensor_input import Moment

_PERIOD, _PATH_POSES, _PIXELS = 0.2, 2000, 480
_PATH_STEP, _REACH = 0.2, 10.0  # camera heights: between the path's poses, and from the rover to the picture's edge


class Watching:
    def __init__(self, node: CrossviewNode, session: Session) -> None:
        self._node, self._session = node, session
        sources = range(node.parameters.inputs["cameras"])
        self._schedules = [Schedule() for _ in sources]
        self._particles = node.create_publisher(PoseArray, "particle_cloud", 1)
        self._path = node.create_publisher(Path, "path", 1)
        self._aerial = node.create_publisher(Image, "aerial_view", 1)
        self._overlays = [node.create_publisher(Image, numbered("overlay", n), 1) for n in sources]
        self._jpegs = [
            node.create_publisher(CompressedImage, f"{numbered('overlay', n)}/compressed", 1) for n in sources
        ]
        self.clear()

    def clear(self) -> None:
        self._poses: deque[Any] = deque(maxlen=_PATH_POSES)
        self._last = np.full(2, np.inf)

    def shows_masks(self, source: int) -> bool:
        return any(each[source].get_subscription_count() for each in (self._overlays, self._jpegs))

    def publish(self, moment: Moment, estimate: Estimate) -> None:
        view, site, session = moment.view, self._session.site, self._session
        if not (site and self._node.is_active and self._schedules[view.source].is_due(view.stamp, _PERIOD)):
            return
        header = Header(stamp=moment.header.stamp, frame_id=self._node.settings.global_frame_id)
        if (pose := estimate.pose) and math.dist(pose.mean[:2], self._last) > _PATH_STEP * view.mount.height:
            self._last = pose.mean[:2]
            self._poses.append(PoseStamped(header=header, pose=messages.from_rigid(estimate.lift.rigid(pose.mean))))
        if self._path.get_subscription_count():
            self._path.publish(Path(header=header, poses=list(self._poses)))
        if self._aerial.get_subscription_count():
            places = [pose.mean] if pose else [place for place, _ in session.rivals()]
            near = pose and pictures.around(pose.mean, _REACH * view.mount.height, _PIXELS)
            picture = pictures.aerial_view(site, places, near or pictures.whole_map(site.frame, places, _PIXELS))
            self._aerial.publish(messages.from_image(header, picture))
        overlays = (self._overlays[view.source], messages.from_image), (self._jpegs[view.source], messages.as_jpeg)
        if wanted := [(publisher, encode) for publisher, encode in overlays if publisher.get_subscription_count()]:
            picture = pictures.overlay(view, estimate, site.rocks_at_hand)
            for publisher, encode in wanted:
                publisher.publish(encode(moment.header, picture))
        if self._particles.get_subscription_count():
            self._particles.publish(messages.from_poses(header, session.particles()))
