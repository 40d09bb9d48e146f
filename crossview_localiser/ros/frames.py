"""Which of a camera's images are segmented, and the order in which the localiser takes images and masks."""

import math
import statistics
from collections import deque
from itertools import pairwise
from typing import Any

from crossview_localiser.sensors.timeline import seconds

_IMAGES = 200, 300e6  # at most so many frames and bytes wait for their masks


def numbered(topic: str, source: int) -> str:
    """`image` for the first camera, `image2` for the second."""
    return f"{topic}{source + 1}" if source else topic


class Schedule:
    """The first image in each period of the stamps' clock is due for a mask. So two nodes agree without talking."""

    def __init__(self) -> None:
        self._last = math.nan

    def is_due(self, stamp: float, period: float) -> bool:
        last, self._last = self._last, (stamp / period + 0.25) // 1 if stamp and period else math.nan
        return self._last != last


class FrameQueue:
    """One camera's frames in the order of their stamps. An image that is due holds back the rest until a mask comes."""

    def __init__(self) -> None:
        self._schedule = Schedule()
        self._images: deque[tuple[Any, bool]] = deque(maxlen=_IMAGES[0])
        self._glanced: deque[Any] = deque(maxlen=8)
        self._stamps: deque[float] = deque(maxlen=6)
        self._mask: Any = None

    @property
    def period(self) -> float:
        """Seconds between masks. One long gap does not lengthen it."""
        return statistics.median_low([b - a for a, b in pairwise(list(self._stamps))] or [0.0])

    @property
    def mask_is_early(self) -> bool:
        """Whether a mask has overtaken its image."""
        newest = seconds(self._images[-1][0].header.stamp) if self._images else -math.inf
        return self._mask is not None and newest < seconds(self._mask.header.stamp)

    def add_image(self, image: Any, period: float) -> None:
        self._images.append((image, self._schedule.is_due(seconds(image.header.stamp), period)))
        while len(self._images) > max(2, _IMAGES[1] / (len(image.data) + 1)):
            self._images.popleft()

    def add_mask(self, mask: Any) -> None:
        self._stamps.append(seconds(mask.header.stamp))
        if mask.header.stamp not in self._glanced:
            self._mask = mask

    def take(self) -> tuple[Any, Any]:
        """The next image and its mask. Either may be `None`, and both are when there is nothing to do."""
        if (mask := self._mask) is not None:
            stamps, self._mask = [image.header.stamp for image, _ in self._images], None
            count = stamps.index(mask.header.stamp) + 1 if mask.header.stamp in stamps else 0
            taken = [self._images.popleft()[0] for _ in range(count)]
            return taken[-1] if taken else None, mask
        if not self._images or self._images[0][1]:
            return None, None
        image, _ = self._images.popleft()
        self._glanced.append(image.header.stamp)
        return image, None
