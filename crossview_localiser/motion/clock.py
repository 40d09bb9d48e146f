"""An offset between the camera's clock and the odometry's, from when each of them saw the rover turn or speed up."""

from collections import deque

import numpy as np

from crossview_localiser.arrays import Array

_OFFSETS = np.linspace(-1, 1, 81)  # seconds
_PRIORS = 0.05 * np.exp(-0.5 * (_OFFSETS / 0.4) ** 2) / 40 + 0.95 * (_OFFSETS == 0)
_LEAST = 0.06  # seconds below which an offset is none
_SUSPECTED, _CONVINCED = 0.25, 0.999
_NOISE = 0.004, 0.01  # radians and camera heights by which a fix's step and the odometry's differ at least
_MEMORY = 0.99


class ClockOffset:
    """For each offset, the steps between fixes are regressed on the odometry's steps at those times."""

    def __init__(self, camera_height: float) -> None:
        self._height, self._trail = camera_height, np.zeros((0, 3))
        self._waiting: deque[tuple[float, float, float, float]] = deque(maxlen=64)
        self._moments, self._count = np.zeros((2, len(_OFFSETS), 3, 3)), 0.0  # of turns and of distances
        self._probabilities = _PRIORS

    def follow(self, stamp: float, trail: Array, is_unbroken: bool) -> None:
        """Take the `Odometry.trail` of a keyframe."""
        if not is_unbroken:
            self._waiting.clear()
        rows, kept = trail + np.array([stamp, 0, 0]), self._trail if is_unbroken else self._trail[:0]
        self._trail = np.vstack([kept[(kept[:, 0] < rows[0, 0]) & (kept[:, 0] > stamp - 20)], rows])

    def add(self, start: float, end: float, turned: float, travelled: float) -> None:
        """The step between two fixes. It is used once the odometry has gone on past its end by any offset."""
        self._waiting.append((start, end, turned, travelled))
        stamps = self._trail[:, 0]
        while self._waiting and self._waiting[0][1] + _OFFSETS[-1] <= stamps[-1] + 0.01:
            start, end, turned, travelled = self._waiting.popleft()
            if start + _OFFSETS[0] >= stamps[0] - 0.01:
                at = np.add.outer([start, end], _OFFSETS)
                turns, ways = (np.diff(np.interp(at, stamps, self._trail[:, n]), axis=0)[0] for n in (1, 2))
                ways, travelled = ways / self._height, travelled / self._height
                self._learn(np.array([[turns, ways, turned - turns], [ways, abs(turns), travelled - ways]]))

    @property
    def offset(self) -> float:
        """Seconds to add to the camera's stamps; zero unless the drive leaves no doubt."""
        return float(self._probabilities @ _OFFSETS) if self._is_off(_CONVINCED) else 0.0

    @property
    def mean_square(self) -> float:
        """Of an offset that the drive gives reason to suspect."""
        return float(self._probabilities @ _OFFSETS**2) if self._is_off(_SUSPECTED) else 0.0

    def _is_off(self, probability: float) -> bool:
        return bool(self._probabilities[abs(_OFFSETS) > _LEAST].sum() > probability)

    def _learn(self, rows: Array) -> None:
        """`rows` is (2, 3, offsets): two causes of an error in the odometry, and that error."""
        self._moments = _MEMORY * self._moments + np.einsum("kio,kjo->koij", rows, rows)
        self._count = _MEMORY * self._count + 1
        moments = self._moments + np.square(_NOISE)[:, None, None, None] * np.diag([20.0, 20, 4])
        causes = np.linalg.slogdet(moments[..., :2, :2])[1]
        unexplained = np.linalg.slogdet(moments)[1] - causes
        # Successive errors are alike, so a step counts as somewhat less than one.
        logs = np.log(_PRIORS) - 0.4 * self._count * unexplained.sum(axis=0)
        self._probabilities = np.exp(logs - np.logaddexp.reduce(logs))
