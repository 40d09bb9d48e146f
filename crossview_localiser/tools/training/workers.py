"""Training data from the cores that the training itself leaves idle."""

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import cv2
import numpy as np
from torch.utils.data import DataLoader

_Made = TypeVar("_Made")


def seeded(make: Callable[[np.random.Generator], _Made], *seed: int) -> Iterator[_Made]:
    """An endless stream, which is the same on any number of cores."""

    def made(number: Any) -> _Made:
        return make(np.random.default_rng([*seed, number]))

    numbers: Any = range(sys.maxsize)
    spare = max(0, len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 2)
    yield from DataLoader(
        numbers,
        batch_size=None,
        num_workers=spare,
        collate_fn=made,
        worker_init_fn=lambda _: cv2.setNumThreads(0),
    )
