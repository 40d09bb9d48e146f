"""A subscription to rock masks that exists only while they are of use, as the segmenter rests without one."""

import math
import time
from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import Image

from crossview_localiser.ros.inputs import Input
from crossview_localiser.ros.node import CrossviewNode

_LINGER = 3.0  # seconds for which it outlasts its use, so that ground on the verge of needing masks does not flap it
_MEETING = 1.0  # seconds in which a publisher learns of a new subscription


class MaskInput(Input):
    def __init__(
        self, node: CrossviewNode, topic: str, callback: Callable[[Any], None], is_of_use: Callable[[], bool]
    ) -> None:
        self._is_of_use, self._used, self._made = is_of_use, -math.inf, time.monotonic()
        super().__init__(node, Image, topic, callback, 1)

    @property
    def is_coming(self) -> bool:
        """Whether an image that arrives now will get a mask."""
        has_met = time.monotonic() > self._made + _MEETING or (self.has_delivered and self._arrivals[-1] > self._made)
        return self.wanted and self.publishers > 0 and has_met

    def match(self) -> None:
        now = time.monotonic()
        if self._is_of_use():
            self._used, self._made = now, self._made if self.wanted else now
        self.wanted = now < self._used + _LINGER
        super().match()
