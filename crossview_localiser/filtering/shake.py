"""How much a mount shakes from view to view, as a hand, a leg or a helicopter does. A rover's mast does not."""

import numpy as np

from crossview_localiser.arrays import Array

_SIGMAS = np.array([0.002, 0.015, 0.03, 0.05])  # of the tip in radians, and of the lift in camera heights
_CASES = np.stack(np.meshgrid(_SIGMAS, _SIGMAS), axis=-1).reshape(-1, 2)
_LOG_PRIORS = np.log(np.where((_SIGMAS[0] == _CASES).all(axis=1), 0.95, 0.05 / (len(_CASES) - 1)))
_RELIEF = 0.6  # of the variance that a fit allows the ground, what most ground has
_MEMORY = 0.97  # what each keyframe keeps of the evidence before it


class Shake:
    def __init__(self) -> None:
        self._evidence = np.zeros(len(_CASES))
        self.sigmas: tuple[float, float] = _SIGMAS[0], _SIGMAS[0]

    def learn(self, seen: tuple[Array, Array]) -> None:
        """From a `Match.shake`, whose covariance holds what the ground's own relief could explain."""
        totals = _RELIEF * seen[1] + _CASES[:, [0, 0, 1], None] ** 2 * np.eye(3)
        logs = -0.5 * (np.linalg.inv(totals) @ seen[0] @ seen[0] + np.linalg.slogdet(totals)[1])
        self._evidence = _MEMORY * self._evidence + logs - logs.max()
        posterior = _LOG_PRIORS + self._evidence
        tip, lift = np.sqrt(np.exp(posterior - np.logaddexp.reduce(posterior)) @ _CASES**2).tolist()
        self.sigmas = tip, lift
