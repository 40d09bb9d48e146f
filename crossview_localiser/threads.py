"""Work that is shared between cores. It gains only where it lets go of the interpreter, as kernels and OpenCV do."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_NICENESS = 5  # a quarter of a busy core. With much less, a search would starve and hold the interpreter meanwhile


class _Pools(threading.local):
    """Each thread has its own, so that a pose never queues behind the search."""

    def __init__(self) -> None:
        self.of = cache(ThreadPoolExecutor)


_pools = _Pools()


def in_parallel(work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int) -> list[_Result]:
    """The results in order."""
    return list((map if threads == 1 or len(items) < 2 else _pools.of(threads).map)(work, items))


def give_way() -> None:
    """Lower the priority of this thread, and of those that it goes on to start."""
    os.nice(max(0, _NICENESS - os.nice(0)))


def in_background(work: Callable[[], _Result]) -> Future[_Result]:
    return _pools.of(1).submit(work)
