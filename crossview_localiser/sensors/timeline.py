"""Stamped samples that may arrive late, stop, or start again from an earlier time."""

from bisect import bisect_left
from typing import Any, Generic, Literal, TypeVar

Sample = TypeVar("Sample")
_HISTORY = 60.0  # seconds: longer than the slowest segmenter takes
_REWIND, _LEAP = 0.5, 10.0  # seconds back, and at least so many forward, that one stamp is not trusted with


def seconds(stamp: Any) -> float:
    return float(stamp.sec + stamp.nanosec * 1e-9)


class Chronology:
    """Tells one stray stamp from a clock that has jumped, as when a bag loops or pauses: that takes two in a row."""

    def __init__(self) -> None:
        self.latest, self._gap = -float("inf"), float("inf")
        self._suspect: float | None = None

    def judge(self, stamp: float) -> Literal["next", "stray", "rewound"]:
        suspect, self._suspect, gap = self._suspect, None, stamp - self.latest
        if -_REWIND <= gap <= 0:
            return "stray"
        confirmed = suspect is not None and stamp > suspect and (suspect > self.latest) == (gap > 0)
        if not (confirmed or 0 < gap <= max(_LEAP, 10 * self._gap)):
            self._suspect = stamp
            return "stray"
        self.latest, self._gap = stamp, stamp - suspect if confirmed and suspect is not None else gap
        return "next" if gap > 0 else "rewound"


class Timeline(Generic[Sample]):
    def __init__(self) -> None:
        self.stamps: list[float] = []
        self.samples: list[Sample] = []
        self._chronology = Chronology()

    def admit(self, stamp: float) -> bool:
        """Whether a sample of this stamp may be appended."""
        verdict = self._chronology.judge(stamp)
        if verdict == "rewound":
            self.stamps, self.samples = [], []
        return verdict != "stray"

    def append(self, stamp: float, sample: Sample) -> None:
        self.stamps.append(stamp)
        self.samples.append(sample)
        if self.stamps[0] < stamp - 1.2 * _HISTORY:
            stale = max(0, bisect_left(self.stamps, stamp - _HISTORY) - 1)
            del self.stamps[:stale], self.samples[:stale]

    def is_behind(self, stamp: float) -> bool:
        """Whether samples are flowing but have not yet reached `stamp`."""
        return bool(self.stamps) and 0 < stamp - self.stamps[-1] < 1.5

    def around(self, stamp: float, gap: float, reach: float) -> tuple[Sample, Sample, float] | None:
        """Two samples and the share of the way between them at which `stamp` lies.

        They may be `gap` seconds apart, and `stamp` may lie `reach` seconds beyond either end.
        """
        if not self.stamps or not self.stamps[0] - reach <= stamp <= self.stamps[-1] + reach:
            return None
        after = min(max(bisect_left(self.stamps, stamp), 1), len(self.stamps) - 1)
        before = max(after - 1, 0)
        start, end = self.stamps[before], self.stamps[after]
        if 0 < end - start <= gap:
            return self.samples[before], self.samples[after], min(max((stamp - start) / (end - start), -1.0), 3.0)
        nearest = before if abs(stamp - start) <= abs(stamp - end) else after
        close = abs(stamp - self.stamps[nearest]) <= reach
        return (self.samples[nearest], self.samples[nearest], 0.0) if close else None
