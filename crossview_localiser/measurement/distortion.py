"""How a view must be warped to lie on the map, which is what a wrong mount or lens looks like."""

from dataclasses import dataclass

import numpy as np

from crossview_localiser.arrays import Array

State = tuple[Array, Array]
"""The mean and the covariance of a fit's states, of which the first three are the pose."""
LOOSE = 0.04
"""A sigma for `s` under which the view decides it."""


@dataclass(frozen=True, eq=False)
class Distortion:
    """A likelihood over four numbers `c`, `a`, `b` and `s`.

    Ground that the calibration puts at (x, y) camera heights lies at ((1 + s) x, (1 - s) y) / (1 + c + a x + b y).
    """

    precision: Array  # (4, 4); it allows for the ground's own relief
    information: Array  # (4,) the precision times the mean
    pull: Array  # (3, 4) how far the fitted pose would move if each were known: ahead, left and yaw

    @classmethod
    def of(cls, prior: State, posterior: State, effects: Array, height: float) -> "Distortion":
        """From a fit in camera heights. `effects` (states, 4) is what a unit of each number adds to the states."""
        weighted = np.linalg.solve(prior[1], effects)
        precision = effects.T @ weighted - weighted.T @ posterior[1] @ weighted
        cos, sin = np.cos(posterior[0][2]) * height, np.sin(posterior[0][2]) * height
        pull = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ (posterior[1] @ weighted)[:3]
        return cls(precision, weighted.T @ (posterior[0] - prior[0]), pull)


def exchange(posterior: State, old: State, new: State) -> tuple[float, State]:
    """The posterior under another prior, and the log of the factor by which that changes the evidence."""
    after, before, instead = (np.linalg.inv(covariance) for _, covariance in (posterior, old, new))
    from_old, from_new = posterior[0] - old[0], posterior[0] - new[0]
    covariance, pull = np.linalg.inv(after - before + instead), before @ from_old - instead @ from_new
    volumes = np.linalg.slogdet(np.array([covariance, posterior[1], old[1], new[1]]))[1] @ (1, -1, 1, -1)
    change = 0.5 * (volumes + pull @ covariance @ pull + from_old @ before @ from_old - from_new @ instead @ from_new)
    return float(change), (posterior[0] + covariance @ pull, (covariance + covariance.T) / 2)
