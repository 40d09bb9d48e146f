"""`held_up.py CLASS METHOD SECONDS SCRIPT ...` runs a script, and holds up its first call of a method.

In place of SECONDS may stand a path, and the call then waits until that exists.
"""

import pkgutil
import runpy
import sys
import time
from pathlib import Path

owner, name, seconds, *sys.argv = pkgutil.resolve_name(sys.argv[1]), *sys.argv[2:]
method = getattr(owner, name)


def held_up(*arguments, **options):
    setattr(owner, name, method)
    print("held up", flush=True)
    time.sleep(float(seconds) if seconds.isdecimal() else 0)
    while not (seconds.isdecimal() or Path(seconds).exists()):
        time.sleep(0.01)
    return method(*arguments, **options)


setattr(owner, name, held_up)
runpy.run_path(sys.argv[0], run_name="__main__")
