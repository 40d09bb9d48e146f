"""Work that is shared between cores. It gains only where it lets go of the interpreter, as kernels and OpenCV do."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _Pools(threading.local):
    """Each thread has its own, so that a pose never queues behind the search."""

    def __init__(self) -> None:
        self.of = cache(ThreadPoolExecutor)


_pools = _Pools()


def in_parallel(work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int) -> list[_Result]:
    """The results in order."""
    return list((map if threads == 1 or len(items) < 2 else _pools.of(threads).map)(work, items))


def in_background(work: Callable[[], _Result]) -> Future[_Result]:
    return _pools.of(1).submit(work)
