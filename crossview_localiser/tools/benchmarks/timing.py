"""Clocks, memory, and the yardstick that times are given against."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from crossview_localiser.errors import CrossviewError, needs_extra
from crossview_localiser.io.files import write_atomically
from crossview_localiser.settings import Settings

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
        milliseconds = 1000 * np.quantile(self.seconds, [0.5, 0.95, 1])
        return dict(zip(("median_ms", "p95_ms", "longest_ms"), milliseconds.tolist(), strict=True))


class Commands:
    """Runs `crossview` in a new process, with given settings and a cache of its own but for the compiled kernels."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        write_atomically(folder / "params.yaml", settings.to_yaml())
        self._folder = folder

    def __call__(self, *arguments: object) -> str:
        words = map(str, (*arguments, "--params", self._folder / "params.yaml"))
        environment = os.environ | {"XDG_CACHE_HOME": str(self._folder / "cache")}
        done = subprocess.run(
            [sys.executable, "-m", "crossview_localiser", *words], capture_output=True, text=True, env=environment
        )
        if done.returncode:
            raise CrossviewError(f"{arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout


def in_passes(seconds: dict[str, float], threads: int) -> dict[str, Any]:
    """Times as multiples of ViT-S/16 on one 256 px patch, which the paper runs once for each particle."""
    try:
        with needs_extra("torch", "the comparison with a transformer"):
            import torch

            from crossview_localiser.inference.networks.transgeo import TransGeoBranch
    except CrossviewError as error:
        return {"paper_pass_ms": f"not timed: {error}"}
    torch.set_num_threads(threads)
    network, watch = TransGeoBranch(256).eval(), Stopwatch()
    with torch.no_grad():
        for _ in range(25):
            watch(network, torch.rand(1, 3, 256, 256))
    return {"paper_pass_ms": 1000 * watch.median} | {
        f"passes_{name}": each / watch.median for name, each in seconds.items()
    }


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
