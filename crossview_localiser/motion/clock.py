"""An offset between the camera's clock and the odometry's, from how their turns differ."""

from collections import deque

import numpy as np

_STEPS = 500
_LEAST, _SIGMAS = 0.05, 5  # seconds and sigmas, below which an offset is not reported


class ClockOffset:
    """If images are taken `t` later than stamped, a turn between fixes gains `t` times the change in yaw rate."""

    def __init__(self) -> None:
        self._steps: deque[tuple[float, float, float, float]] = deque(maxlen=_STEPS)

    def add(self, start: float, end: float, turned: float, by_odometry: float) -> None:
        if end > start:
            self._steps.append((start, end, turned, by_odometry))

    def offset(self) -> float:
        """Seconds to add to the camera's stamps; zero unless the turns leave no doubt."""
        start, end, turned, measured = np.array(self._steps).reshape(-1, 4).T
        joined = (start[1:-1] == end[:-2]) & (start[2:] == end[1:-1])
        if joined.sum() < 12:
            return 0.0
        # Both sources' rates are averaged: by symmetry their errors then cancel, and so does the second order.
        rates = (turned + measured) / 2 / (end - start)
        causes = np.column_stack([(rates[2:] - rates[:-2]) / 2, measured[1:-1], (end - start)[1:-1]])[joined]
        errors = (turned - measured)[1:-1][joined]
        inverse = np.linalg.inv(causes.T @ causes + 1e-9 * np.eye(3))
        fitted = inverse @ causes.T @ errors
        sigma = np.sqrt(inverse[0, 0] * np.square(errors - causes @ fitted).sum() / (len(errors) - 3))
        return float(fitted[0]) if abs(fitted[0]) > max(_LEAST, _SIGMAS * sigma) else 0.0
