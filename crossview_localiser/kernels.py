"""The settings of every compiled kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Every fast-maths licence but that of assuming away infinities and NaNs.
_MATHS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"}, "error_model": "numpy"}


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use and keep the result on disk.

    Numba notices a change only in a kernel's own file, so kernels call no kernel of another file.
    """
    return cast(_Function, numba.njit(cache=True, nogil=True, **_MATHS)(function))


def inner(function: _Function) -> _Function:
    """A function that only kernels call, and that allocates nothing: it is spared counting references."""
    return register_jitable(_nrt=False, **_MATHS)(function)
