"""Camera images in, rock masks out."""

import time
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sensor_msgs.msg import Image

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.io import polarisation
from crossview_localiser.io.image_messages import message_pixels
from crossview_localiser.ros import messages
from crossview_localiser.ros.inputs import ImageInput, static_transforms
from crossview_localiser.ros.node import CrossviewNode
from crossview_localiser.sensors.mounting import find_mount, seen_upright
from crossview_localiser.sensors.transforms import TransformTree, edges


class SegmentationNode(CrossviewNode):
    def __init__(self) -> None:
        super().__init__("segmentation")
        self._milliseconds = 0.0
        self._masks = self.create_publisher(Image, "rock_mask", 2)
        names = ("degree", "angle") if self.settings.camera.polarisation != "none" else ()
        self._polarisation = [self.create_publisher(Image, f"polarisation/{name}", 1) for name in names]
        self._tree = TransformTree()
        static_transforms(self, self._add_transforms)
        self._camera = ImageInput(self, "image", lambda message: self.worker.offer(lambda: self._segment(message)))
        self.worker.queue(self._warm_up)

    def health(self) -> tuple[str, dict[str, object]]:
        return "" if self._camera.rate else f"no images on {self._camera}", {
            "segmenter": self.settings.segmenter,
            "received Hz": f"{self._camera.rate:.1f}",
            "segment ms": f"{self._milliseconds:.1f}",
            "mask subscribers": self._masks.get_subscription_count(),
        }

    def _warm_up(self) -> None:
        if self.factory.needs_rocks:
            _ = self.factory.segmenter
        self.get_logger().info(f"ready for images on {self._camera.topic}")

    def _add_transforms(self, message: Any) -> None:
        for parent, child, _, values in edges(message):
            self.worker.queue(partial(self._tree.add, parent, child, None, values))

    def _mount(self, header: Any) -> Mount | None:
        """As far as the settings and the static transforms tell it. The localiser reports what is wrong with it."""
        with suppress(CrossviewError):
            return find_mount(self.settings, self._tree, header.frame_id, 0.0)
        return None

    def _segment(self, message: Any) -> None:
        started = time.perf_counter()
        try:
            pixels = message_pixels(message)
            mask = seen_upright(self.factory.mask, self.factory.working_image(pixels), self._mount(message.header))
        except CrossviewError as error:
            self.skip(error)
            return
        self._masks.publish(messages.from_image(message.header, resize(mask, pixels.shape[1], pixels.shape[0])))
        self._milliseconds = 1000 * (time.perf_counter() - started)
        if any(publisher.get_subscription_count() for publisher in self._polarisation):
            planes = polarisation.degree_and_angle(np.atleast_3d(pixels)[..., 0])
            for publisher, plane in zip(self._polarisation, planes, strict=True):
                publisher.publish(messages.from_image(message.header, plane.astype(np.float32)))
