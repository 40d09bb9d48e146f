"""Which of a camera's images are weighed, and the order in which the localiser takes images and masks."""

import math
import statistics
from collections import deque
from itertools import pairwise
from typing import Any, NamedTuple

from crossview_localiser.sensors.timeline import seconds

_IMAGES = 200, 300e6  # at most so many frames and bytes wait for their masks
_BEHIND = 0.3  # seconds of waiting frames beyond which the localiser skips ahead


def numbered(topic: str, source: int) -> str:
    """`image` for the first camera, `image2` for the second."""
    return f"{topic}{source + 1}" if source else topic


class Schedule:
    """The first image in each period of the stamps' clock is due to be weighed. So two nodes agree without talking."""

    def __init__(self) -> None:
        self._last = math.nan

    def is_due(self, stamp: float, period: float) -> bool:
        last, self._last = self._last, (stamp / period + 0.25) // 1 if stamp and period else math.nan
        return self._last != last


class Frame(NamedTuple):
    """Either message may be `None`."""

    image: Any
    mask: Any
    is_due: bool


class FrameQueue:
    """One camera's frames in the order of their stamps."""

    def __init__(self) -> None:
        self._schedule = Schedule()
        self._images: deque[Frame] = deque(maxlen=_IMAGES[0])
        self._unmasked: deque[float] = deque(
            maxlen=_IMAGES[0]
        )  # stamps that were taken alone: their masks are too late
        self._stamps: deque[float] = deque(maxlen=6)
        self._mask: Any = None

    @property
    def period(self) -> float:
        """Seconds between the frames that are weighed. One long gap does not lengthen it."""
        return statistics.median_low([b - a for a, b in pairwise(list(self._stamps))] or [0.0])

    @property
    def mask_is_early(self) -> bool:
        """Whether a mask has overtaken its image."""
        newest = _stamp(self._images[-1].image) if self._images else -math.inf
        return self._mask is not None and newest < _stamp(self._mask)

    def add_image(self, image: Any, period: float) -> None:
        if (stamp := _stamp(image)) in self._unmasked:  # a bag has looped
            self._unmasked.clear()
        self._images.append(Frame(image, None, self._schedule.is_due(stamp, period)))
        while len(self._images) > max(2, _IMAGES[1] / (len(image.data) + 1)):
            self._images.popleft()

    def add_mask(self, mask: Any) -> None:
        if _stamp(mask) not in self._unmasked:
            self._mask = mask

    def take(self, waits: bool) -> Frame | None:
        """If it `waits` for masks, an image that is due holds back the rest until one comes."""
        frame = self._take_masked() if self._mask is not None else self._take_alone(waits)
        if frame and frame.is_due:
            self._stamps.append(_stamp(frame.mask or frame.image))
        return frame

    def _take_masked(self) -> Frame:
        mask, self._mask, stamps = self._mask, None, [each.image.header.stamp for each in self._images]
        count = stamps.index(mask.header.stamp) + 1 if mask.header.stamp in stamps else 0
        taken = [self._images.popleft().image for _ in range(count)]
        return Frame(taken[-1] if taken else None, mask, True)

    def _take_alone(self, waits: bool) -> Frame | None:
        images = self._images
        if not images or (waits and images[0].is_due):
            return None
        if not waits and _stamp(images[-1].image) - _stamp(images[0].image) > _BEHIND:
            for _ in range(max((n for n, each in enumerate(images) if each.is_due), default=0)):
                self._unmasked.append(_stamp(images.popleft().image))
        self._unmasked.append(_stamp(images[0].image))
        return images.popleft()


def _stamp(message: Any) -> float:
    return seconds(message.header.stamp)
