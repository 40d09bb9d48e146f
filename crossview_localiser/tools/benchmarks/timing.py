"""Clocks and memory."""

import resource
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")


class Stopwatch:
    """The times of many calls."""

    def __init__(self) -> None:
        self.seconds: list[float] = []

    def __call__(self, work: Callable[..., Result], *arguments: object) -> Result:
        started = time.perf_counter()
        result = work(*arguments)
        self.seconds.append(time.perf_counter() - started)
        return result

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    def summary(self) -> dict[str, float]:
        return {"median_ms": 1000 * self.median, "p99_ms": 1000 * float(np.quantile(self.seconds, 0.99))}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
