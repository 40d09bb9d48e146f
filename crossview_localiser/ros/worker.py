"""The one thread on which a node does its work, so that its callbacks only store messages."""

import threading
from collections import deque
from collections.abc import Callable

Job = Callable[[], None]


class Worker:
    def __init__(self) -> None:
        self.failure: Exception | None = None
        self._jobs: deque[Job] = deque()
        self._newest: Job | None = None
        self._wake = threading.Condition()

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def queue(self, job: Job) -> None:
        """Run `job` before the next frame."""
        with self._wake:
            self._jobs.append(job)
            self._wake.notify()

    def offer(self, frame: Job) -> None:
        """Run `frame` in place of any that is still waiting."""
        with self._wake:
            self._newest = frame
            self._wake.notify()

    def _run(self) -> None:
        try:
            while True:
                self._next()()
        except Exception as error:  # the main thread ends the process with it
            self.failure = error

    def _next(self) -> Job:
        with self._wake:
            while not self._jobs:
                if frame := self._newest:
                    self._newest = None
                    return frame
                self._wake.wait()
            return self._jobs.popleft()
