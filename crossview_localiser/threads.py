"""Work that is shared between cores. It gains only where it lets go of the interpreter, as kernels and OpenCV do."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_pool = cache(ThreadPoolExecutor)


def in_parallel(work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int) -> list[_Result]:
    """The results in order. `work` must not call this itself."""
    return list((map if threads == 1 or len(items) < 2 else _pool(threads).map)(work, items))


def in_background(work: Callable[[], _Result]) -> Future[_Result]:
    return _pool(1).submit(work)
