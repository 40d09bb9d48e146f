"""Odometry as the filter uses it, and what it learns of its faults while driving."""

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.sensors.odometry import Odometry

_CLAIMED = 0.4, 0.12  # camera heights and radians: the most that a claim adds, as a fit still has to start from it


class OdometryModel:
    """Learns distance scale, turn scale and turn a metre by a Kalman filter on pairs of fixes.

    It also learns how much slip is left once those are taken out.
    """

    def __init__(self, camera_height: float, metric: bool = True) -> None:
        self._height, self.is_metric = camera_height, metric
        self.gains = np.array([1.0, 1.0, 0.0])
        self._covariance = np.diag([0.1**2 if metric else 1e12, 0.07**2, (0.015 / camera_height) ** 2])
        self._slip = np.ones(3)  # the variances of the three errors, over those assumed at first
        self._usual_claim = np.zeros(2)  # variances a second that it claims while all goes well

    @property
    def has_scale(self) -> bool:
        return bool(self._covariance[0, 0] < (0.2 * self.gains[0]) ** 2)

    @property
    def scale(self) -> tuple[float, float]:
        """The map's metres in one of the odometry's, and the sigma of that."""
        return float(self.gains[0]), float(np.sqrt(self._covariance[0, 0]))

    def motion(self, start: Odometry, end: Odometry) -> Gaussian:
        """The base's corrected motion between two readings."""
        raw = se2.between(start.pose, end.pose)
        sensitivity, mean = self._linearise(raw, end.lever)
        noise = self._axes(mean) @ np.diag(self._noise(mean) * self._slip) @ self._axes(mean).T
        # Many drivers claim a constant that means little, so it counts only beyond what went with good steps.
        *claim, seconds = end.claimed - start.claimed
        limits = np.square(_CLAIMED) * (self._height**2, 1)
        noise += np.diag((claim - 1.5 * seconds * self._usual_claim).clip(0, limits)[[0, 0, 1]])
        return Gaussian(mean, noise + sensitivity @ self._covariance @ sensitivity.T)

    def learn(self, start: Odometry, end: Odometry, start_fix: Gaussian, end_fix: Gaussian) -> None:
        travelled = se2.between(start_fix.mean, end_fix.mean)
        sensitivity, mean = self._linearise(se2.between(start.pose, end.pose), end.lever)
        error = se2.difference(travelled, mean)
        fixes = start_fix.moved(travelled).covariance + end_fix.covariance
        fixes = Gaussian(travelled, fixes).seen_from(start_fix.mean).covariance
        axes, usual = self._axes(travelled), self._noise(travelled)
        total = axes @ np.diag(usual * self._slip) @ axes.T + fixes + sensitivity @ self._covariance @ sensitivity.T
        if error @ np.linalg.solve(total, error) < 16:  # one bad slip is no reason to change the gains
            *claim, seconds = end.claimed - start.claimed
            self._usual_claim += 0.3 * (np.divide(claim, max(seconds, 1e-3)) - self._usual_claim)
            gain = self._covariance @ sensitivity.T @ np.linalg.inv(total)
            self.gains += gain @ error
            keep = np.eye(3) - gain @ sensitivity
            rest = axes @ np.diag(usual * self._slip) @ axes.T + fixes
            self._covariance = keep @ self._covariance @ keep.T + gain @ rest @ gain.T
        if self.has_scale:
            drift = np.hypot(*travelled[:2]) / self._height * np.array([self.gains[0], 1, 0.3 / self._height]) ** 2
            self._covariance += np.diag(drift * 0.002**2)
            # Fixes lean on the odometry, which makes its errors look smaller than they are.
            share = usual / (usual + np.diag(axes.T @ fixes @ axes))
            seen = np.minimum(1.5 * np.linalg.solve(axes, error) ** 2 / usual, 12 * self._slip)
            self._slip = (self._slip + 0.12 * share * (seen - self._slip)).clip(0.12, 16)

    def _linearise(self, raw: Array, lever: Array | None) -> tuple[Array, Array]:
        """How the corrected motion changes with the gains, and that motion."""
        scale, turn_scale, veer = self.gains
        metres = np.copysign(np.hypot(raw[0], raw[1]), raw[0]) * scale if lever is None else 0.0
        turn = raw[2] * turn_scale + metres * veer
        x, y = se2.apply(np.array([0, 0, (turn - raw[2]) / 2]), raw)
        bend = np.array([-y * scale / 2, x * scale / 2, 1])
        sensitivity = np.column_stack([(x, y, 0), bend * raw[2], bend * metres])
        mean = np.array([x * scale, y * scale, turn])
        return sensitivity, mean if lever is None else se2.compose(se2.compose(lever, mean), se2.inverse(lever))

    def _noise(self, motion: Array) -> Array:
        """The variances along the chord, across it and in heading that a wheeled rover on sand starts with."""
        distance, turn = np.hypot(motion[0], motion[1]) / self._height, abs(motion[2])
        # Short steps add as a random walk, so that the frame rate does not change the drift.
        walk = distance * max(distance, 1.0) + 1e-4
        along = (0.06**2 * walk + 0.05**2 * turn) * self._height**2
        across = (0.035**2 * walk + 0.05**2 * turn) * self._height**2
        return np.array([along, across, 0.02**2 * walk + 0.04**2 * turn * max(turn, 0.3) / 0.3])

    @staticmethod
    def _axes(motion: Array) -> Array:
        """Columns for an error along the chord, across it, and in heading, which also swings the chord."""
        chord = np.arctan2(motion[1], motion[0])
        cos, sin = np.cos(chord), np.sin(chord)
        return np.array([[cos, -sin, -motion[1] / 2], [sin, cos, motion[0] / 2], [0, 0, 1]])
