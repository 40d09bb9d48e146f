"""The array type of every signature, and the settings of every compiled kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use and keep the result on disk.

    Numba notices a change only in a kernel's own file, so kernels call no kernel of another file.
    """
    fast = {"contract", "reassoc", "arcp", "nsz", "afn"}  # everything but assuming away inf and NaN
    jit = numba.njit(cache=True, nogil=True, fastmath=fast, error_model="numpy")
    return cast(_Function, jit(function))
