"""The settings of every compiled kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Every fast-maths licence but that of assuming away infinities and NaNs.
_MATHS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"}, "error_model": "numpy"}


class _Cache(FunctionCache):
    """Numba's own stops the program when one of its files is damaged or the disk is full."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba's own first loads its whole compiler, which takes a third of a second.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # damage can look like anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # saving reads the index, which a read-only disk leaves damaged
            super().save_overload(sig, data)


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use and keep the result on disk.

    Numba notices a change only in a kernel's own file, so kernels call no kernel of another file.
    """
    compiled: Any = numba.njit(nogil=True, **_MATHS)(function)
    with suppress(RuntimeError):  # no folder can be written
        compiled._cache = _Cache(function)
    return cast(_Function, compiled)


def inner(function: _Function) -> _Function:
    """A function that only kernels call, and that allocates nothing: it is spared counting references."""
    return register_jitable(_nrt=False, **_MATHS)(function)
