"""The settings of every compiled kernel, and what makes Numba's cache of them safe to rely on."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.runtime.nrt import rtsys
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Every fast-maths licence but that of assuming away infinities and NaNs.
_MATHS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"}, "error_model": "numpy"}


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use and keep the result on disk.

    Numba notices a change only in a kernel's own file. So the name under which it is kept covers the constants that
    the file has imported, and kernels call no function of another file.
    """
    function.__qualname__ += f"_{_digest_of_constants(function.__globals__):08x}"
    compiled: Any = numba.njit(nogil=True, **_MATHS)(function)
    with suppress(RuntimeError):  # no folder can be written
        compiled.enable_caching()
    compiled.targetctx = _Loading(compiled.targetctx)
    compiled.compile = partial(_compile_despite_the_cache, compiled, compiled.compile)
    return cast(_Function, compiled)


def inner(function: _Function) -> _Function:
    """A function that only kernels call, and that allocates nothing. Counting references would cost a fifth more."""
    return register_jitable(_nrt=False, **_MATHS)(function)


def _digest_of_constants(names: dict[str, Any]) -> int:
    constants = (
        value.tolist() if isinstance(value, np.ndarray) else value
        for name, value in names.items()
        if name.isupper() and isinstance(value, int | float | tuple | np.number | np.ndarray)
    )
    return zlib.crc32(repr(list(constants)).encode())


class _Loading:
    """Numba's context, as a kernel is loaded into it. Its own `refresh` takes 0.2 s to import the compiler."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        rtsys.initialize(self._context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


def _compile_despite_the_cache(compiled: Any, compile_: Callable[[Any], Any], signature: Any) -> Any:
    """Numba stops the program when one of its files is damaged, or when the disk is full."""
    with suppress(Exception):  # damage can look like anything, and a true error comes again below
        return compile_(signature)
    if signature not in compiled.overloads and compiled.stats.cache_path:
        for index in Path(compiled.stats.cache_path).glob(f"*{compiled.__qualname__[-8:]}-*.nbi"):
            index.unlink(missing_ok=True)
    with suppress(OSError):  # a kernel is saved only once it is ready
        compile_(signature)
    return compile_(signature)
