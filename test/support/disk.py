"""A disk with no room."""

import resource
import sys
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def full_disk(room):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        with patch.object(sys, "dont_write_bytecode", True):  # Python would keep half a .pyc
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
