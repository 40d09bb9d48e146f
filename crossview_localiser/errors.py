"""The one error that users see as a line of text; anything else is a bug and keeps its traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class CrossviewError(Exception):
    """Bad input or a missing resource. The message is one line and names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise CrossviewError(
            f"{purpose} needs {error.name or error}, which {sys.executable} cannot import: "
            f"run pip install '.[{extra}]' in the crossview_localiser checkout"
        ) from error
