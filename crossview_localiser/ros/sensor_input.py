"""The localiser's subscriptions to the rover's sensors, and the views that come of them."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry as OdometryMessage
from rclpy.duration import Duration
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Imu, NavSatFix
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.resizing import resize, shrink
from crossview_localiser.io.image_messages import message_pixels
from crossview_localiser.ros.frames import Frame, FrameQueue, numbered
from crossview_localiser.ros.inputs import ImageInput, Input, static_transforms
from crossview_localiser.ros.mask_input import MaskInput
from crossview_localiser.ros.node import Role
from crossview_localiser.sensors.base_motion import Root
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.rig import Rig
from crossview_localiser.sensors.timeline import seconds
from crossview_localiser.sensors.view import View

_WAIT = 0.2  # seconds that a mask waits for its image, and a frame for the odometry of its time


@dataclass(frozen=True, eq=False)
class Moment:
    header: Any  # the image's, on the odometry's clock
    view: View
    odometry: Odometry | None
    root: Root
    has_mask: bool


class SensorInput:
    """Calls back, on the worker, for each frame that comes while the node is active."""

    def __init__(
        self,
        role: Role,
        callback: Callable[[Moment], None],
        wants_masks: Callable[[int], bool],
        needs_masks: Callable[[int], bool],
    ) -> None:
        """A camera's frames always wait for masks that it needs, and for those that it wants only while they come."""
        self._role, self._callback, node = role, callback, role.node
        self._wants_masks, self._needs_masks = wants_masks, needs_masks
        sources = range(node.parameters.inputs["cameras"])
        self.rig = rig = Rig(node.settings, [node.resolve_topic_name(numbered("image", n)) for n in sources])
        self.queues, self._changed = [FrameQueue() for _ in sources], threading.Condition()
        self._cameras = [ImageInput(node, numbered("image", n), partial(self._on_image, n), 4) for n in sources]
        self.masks = [
            MaskInput(node, numbered("rock_mask", n), partial(self._on_mask, n), partial(self._has_use_for_masks, n))
            for n in sources
        ]
        for n in sources:
            Input(node, CameraInfo, numbered("camera_info", n), self._feed(rig.lenses[n].add_info), 5)
        Input(node, OdometryMessage, "odom", self._feed(rig.add_odometry), 100, stream=True)
        Input(node, Imu, "imu", self._feed(rig.add_imu), 100, stream=True)
        Input(node, TFMessage, "/tf", self._feed(partial(rig.add_transforms, static=False)), 100, stream=True)
        static_transforms(node, self._feed(partial(rig.add_transforms, static=True)))
        if topic := node.parameters.gnss_topic:
            if node.resolve_topic_name(topic) == node.resolve_topic_name("fix"):
                raise CrossviewError(f"gnss_topic is {topic}, which is the localiser's own fix: name the receiver's")
            Input(node, NavSatFix, topic, self._feed(rig.gnss.add), 10, stream=True)

    @property
    def silences(self) -> list[str]:
        """For each camera that gives no frames, what it lacks."""
        return [
            f"no masks on {masks}" if camera.is_live else f"no images on {camera} and no masks on {masks}"
            for source, (camera, masks) in enumerate(zip(self._cameras, self.masks, strict=True))
            if not masks.is_live and (self._waits(source) or not camera.is_live)
        ]

    def _has_use_for_masks(self, source: int) -> bool:
        """Where no images come, the masks are the frames."""
        return self._wants_masks(source) or self._needs_masks(source) or not self._cameras[source].is_live

    def _waits(self, source: int) -> bool:
        return self._needs_masks(source) or (self._wants_masks(source) and self.masks[source].is_coming)

    def _feed(self, add: Callable[[Any], None]) -> Callable[[Any], None]:
        def callback(message: Any) -> None:
            with self._changed:
                add(message)
                self._changed.notify()

        return callback

    def _on_image(self, source: int, image: Any) -> None:
        period = self._role.node.settings.belief.check_period
        self._on_frame(source, partial(self.queues[source].add_image, period=period), image)

    def _on_mask(self, source: int, mask: Any) -> None:
        self._on_frame(source, self.queues[source].add_mask, mask)

    def _on_frame(self, source: int, add: Callable[[Any], None], message: Any) -> None:
        if self._role.node.is_active:
            self._feed(add)(message)
            self._role.worker.offer(source, partial(self._advance, source))

    def _advance(self, source: int) -> None:
        queue = self.queues[source]
        with self._changed:
            self._changed.wait_for(lambda: not (queue.mask_is_early and self._cameras[source].is_published), _WAIT)
            frame = queue.take(self._waits(source))
        if frame is None:
            return
        self._role.worker.offer(source, partial(self._advance, source))
        try:
            moment = self._moment(source, frame)
        except CrossviewError as error:
            self._role.skip(error)
        else:
            self._callback(moment)

    def _moment(self, source: int, taken: Frame) -> Moment:
        image, mask, is_due = taken
        rig, given = self.rig, (mask or image).header
        time = Time.from_msg(given.stamp) if seconds(given.stamp) else self._role.node.get_clock().now()
        offset = Duration(seconds=rig.settings.cameras[source].time_offset)
        header = Header(stamp=(time + offset).to_msg(), frame_id=given.frame_id)
        stamp, frame = seconds(header.stamp), header.frame_id.lstrip("/")
        picture, rocks = self._pixels(source, image, mask)
        with self._changed:
            self._changed.wait_for(lambda: not rig.is_behind(stamp, frame), _WAIT)
            view = replace(rig.view(stamp, frame, rocks, picture, source), is_glance=not is_due)
            return Moment(header, view, rig.odometry(stamp), rig.motion.root(stamp), mask is not None)

    def _pixels(self, source: int, image: Any, mask: Any) -> tuple[Array | None, Array]:
        """The working image, if there is one, and the mask at its size."""
        if mask is None:
            alone = self._role.factory.working_image(message_pixels(image), source)
            return alone, np.zeros(alone.shape[:2], bool)
        picture, rocks = None, message_pixels(mask)
        if rocks.ndim != 2:
            raise CrossviewError(f"a rock mask must be mono8, not {mask.encoding}")
        with suppress(CrossviewError):  # the segmentation node reports bad images
            picture = image and self._role.factory.working_image(message_pixels(image), source)
        if picture is None:
            return None, shrink(rocks, self.rig.settings.cameras[source].working_size) > 127
        return picture, resize(rocks, picture.shape[1], len(picture)) > 127
