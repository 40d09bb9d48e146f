"""Camera images in, rock masks out. It segments only while a mask has a subscriber."""

import time
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sensor_msgs.msg import Image

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.io import polarisation
from crossview_localiser.io.image_messages import message_pixels
from crossview_localiser.ros import messages
from crossview_localiser.ros.diagnostics import Health
from crossview_localiser.ros.frames import Schedule, numbered
from crossview_localiser.ros.inputs import ImageInput, static_transforms
from crossview_localiser.ros.node import CrossviewNode, Role
from crossview_localiser.sensors.mounting import find_mount, seen_upright
from crossview_localiser.sensors.timeline import seconds
from crossview_localiser.sensors.transforms import TransformTree, edges


def make_node() -> CrossviewNode:
    return CrossviewNode("segmentation", Segmenting)


class Segmenting(Role):
    def __init__(self, node: CrossviewNode) -> None:
        super().__init__(node)
        if self.factory.needs_rocks:
            node.get_logger().info(f"preparing the segmenter {node.settings.segmenter}")
            node.wait_for(lambda: self.factory.segmenter)
        sources = range(node.parameters.inputs["cameras"])
        self._milliseconds, self._tree, self._schedules = 0.0, TransformTree(), [Schedule() for _ in sources]
        self._masks = [node.create_publisher(Image, numbered("rock_mask", n), 2) for n in sources]
        self._polarisation = {
            n: [
                node.create_publisher(Image, f"{numbered('polarisation', n)}/{name}", 1) for name in ("degree", "angle")
            ]
            for n in sources
            if node.settings.cameras[n].polarisation != "none"
        }
        static_transforms(node, self._add_transforms)
        self._cameras = [ImageInput(node, numbered("image", n), partial(self._on_image, n)) for n in sources]

    def activate(self) -> None:
        self.node.get_logger().info(f"ready for images on {' and '.join(each.topic for each in self._cameras)}")

    def health(self) -> Health:
        silent = [str(each) for each in self._cameras if not each.is_live]
        figures: dict[str, object] = {
            "segmenter": self.node.settings.segmenter,
            "received Hz": " ".join(f"{each.rate:.1f}" for each in self._cameras),
            "mask subscribers": min(each.get_subscription_count() for each in self._masks),
        }
        if len(silent) < len(self._cameras):
            figures["segment ms"] = f"{self._milliseconds:.1f}"
        return Health(f"no images on {', nor on '.join(silent)}" if silent else "", figures)

    def _add_transforms(self, message: Any) -> None:
        for parent, child, _, values in edges(message):
            self.worker.queue(partial(self._tree.add, parent, child, None, values))

    def _on_image(self, source: int, message: Any) -> None:
        period = self.node.settings.belief.check_period
        is_due = self._schedules[source].is_due(seconds(message.header.stamp), period)
        if (
            is_due
            and self.node.is_active
            and _have_subscribers(self._masks[source], *self._polarisation.get(source, ()))
        ):
            self.worker.offer(source, partial(self._process, source, message))

    def _mount(self, source: int, header: Any) -> Mount | None:
        """As far as the settings and the static transforms tell it. The localiser reports what is wrong with it."""
        with suppress(CrossviewError):
            return find_mount(self.node.settings, self._tree, header.frame_id, 0.0, source=source)
        return None

    def _process(self, source: int, message: Any) -> None:
        try:
            pixels = message_pixels(message)
            if _have_subscribers(self._masks[source]):
                self._segment(source, message.header, pixels)
        except CrossviewError as error:
            self.skip(error)
            return
        if self.node.is_active and _have_subscribers(*(publishers := self._polarisation.get(source, []))):
            planes = polarisation.degree_and_angle(np.atleast_3d(pixels)[..., 0])
            for publisher, plane in zip(publishers, planes, strict=True):
                publisher.publish(messages.from_image(message.header, plane.astype(np.float32)))

    def _segment(self, source: int, header: Any, pixels: Array) -> None:
        started = time.perf_counter()
        mask = seen_upright(self.factory.mask, self.factory.working_image(pixels, source), self._mount(source, header))
        if self.node.is_active:
            self._masks[source].publish(messages.from_image(header, resize(mask, pixels.shape[1], pixels.shape[0])))
            self._milliseconds = 1000 * (time.perf_counter() - started)


def _have_subscribers(*publishers: Any) -> bool:
    return any(each.get_subscription_count() for each in publishers)
