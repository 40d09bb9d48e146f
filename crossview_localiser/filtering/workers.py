"""What runs the search's jobs, one at a time and apart from the filter's step."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from crossview_localiser.filtering.jobs import Found, Job
from crossview_localiser.threads import give_way

_FIRST, _LONGEST = 1.0, 10.0  # seconds after a drive's first frame, and at most after any other
_OVERHEAD = 0.02  # seconds to score a job's places back


class Worker(Protocol):
    job: Job | None  # the one in hand

    def start(self, job: Job) -> None: ...

    def finished(self) -> tuple[Job, Found] | None:
        """Never waits. Raises what the job raised."""

    def drop(self) -> None:
        """The job in hand is no longer wanted."""

    def tick(self, stamp: float) -> None:
        """A frame has come."""

    def wait(self) -> bool:
        """Whether the job in hand has been brought to its end before the next frame."""


class Simulated:
    """For a recording. Its clock counts work and not seconds, so a replay is the same on any machine.

    After each frame it does as much as two cores would in the time since the frame before.
    """

    def __init__(self, patience: float = _FIRST) -> None:
        """`patience` is the time that it has after the first frame."""
        self.job: Job | None = None
        self._patience = patience
        self.ticked = 0.0  # the real time at which the last frame was done, and its own work began
        self.credit, self._stamp = 0.0, float("nan")
        self._found: Found | None = None

    def start(self, job: Job) -> None:
        self.job, self.credit = job, self.credit - job.seconds - _OVERHEAD

    def finished(self) -> tuple[Job, Found] | None:
        if not (self.job and self._found):
            return None
        done, self.job, self._found = (self.job, self._found), None, None
        return done

    def drop(self) -> None:
        self.job = self._found = None

    def tick(self, stamp: float) -> None:
        elapsed, self._stamp, self.ticked = abs(stamp - self._stamp), stamp, time.perf_counter()
        self.credit = min(self.credit, 0) + (min(elapsed, _LONGEST) if elapsed >= 0 else self._patience)

    def wait(self) -> bool:
        if not self.job or self.credit < 0:
            return False
        self._found = self.job()
        return True


class Threaded:
    """For a live camera. Its thread has a low priority, and calls `on_finish` after each job."""

    def __init__(self, on_finish: Callable[[], None]) -> None:
        self.job: Job | None = None
        self._on_finish, self._future = on_finish, Future[Found]()
        self._pool = ThreadPoolExecutor(1, initializer=give_way)

    def start(self, job: Job) -> None:
        self.job, self._future = job, self._pool.submit(job)
        self._future.add_done_callback(lambda _: self._on_finish())

    def finished(self) -> tuple[Job, Found] | None:
        if not (self.job and self._future.done()):
            return None
        job, self.job = self.job, None
        return job, self._future.result()

    def drop(self) -> None:
        self.job = None

    def stop(self, wait: bool) -> None:
        """The thread ends after the job in hand, which cannot be interrupted."""
        self._pool.shutdown(wait, cancel_futures=True)

    def tick(self, stamp: float) -> None:
        pass

    def wait(self) -> bool:
        return False
