"""A thread on which a node does its work, so that its callbacks only store messages."""

import threading
from collections import deque
from collections.abc import Callable

Job = Callable[[], None]


class Worker:
    def __init__(self) -> None:
        self.failure: Exception | None = None
        self._jobs: deque[Job] = deque()
        self._frames: dict[int, Job] = {}
        self._wake, self._is_stopped = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, patience: float | None = None) -> None:
        """Wait for the job in hand, at most so many seconds, and drop the rest."""
        with self._wake:
            self._is_stopped = True
            self._wake.notify()
        self._thread.join(patience)

    def queue(self, job: Job) -> None:
        """Run `job` before the next frame."""
        with self._wake:
            self._jobs.append(job)
            self._wake.notify()

    def offer(self, source: int, frame: Job) -> None:
        """Run `frame` in place of any that is still waiting from the same camera. Cameras take turns."""
        with self._wake:
            self._frames[source] = frame
            self._wake.notify()

    def _run(self) -> None:
        try:
            while job := self._next():
                job()
        except Exception as error:  # the main thread ends the process with it
            self.failure = error

    def _next(self) -> Job | None:
        with self._wake:
            self._wake.wait_for(lambda: self._is_stopped or self._jobs or self._frames)
            if self._is_stopped:
                return None
            return self._jobs.popleft() if self._jobs else self._frames.pop(next(iter(self._frames)))
