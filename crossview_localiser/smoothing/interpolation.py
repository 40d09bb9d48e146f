"""Frames with no odometry, placed between their neighbours by time alone."""

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2

_SLOWEST, _FARTHEST = 0.1, 5.0  # camera heights: a second that any rover may go, and the longest way that is guessed
_TURN = 0.3  # radians by which a rover may turn in a camera height of travel


def reaches(stamps: Array, poses: Array, covariances: Array, height: float) -> Array:
    """How far the rover may have gone from each pose to the next, at its speed just before or just after.

    It is infinite where the next pose lies well beyond that, or is earlier.
    """
    seconds, metres = np.diff(stamps), np.hypot(*np.diff(poses[:, :2], axis=0).T)
    speeds = np.pad(np.divide(metres, seconds, out=np.zeros(len(metres)), where=seconds > 0), 1)
    reach = np.maximum(speeds[:-2], speeds[2:]).clip(_SLOWEST * height) * seconds
    variances = covariances[:, 0, 0] + covariances[:, 1, 1]
    return np.where(
        (seconds >= 0) & (metres <= 1.5 * reach + 3 * np.sqrt(variances[1:] + variances[:-1])), reach, np.inf
    )


def interpolated(poses: Array, covariances: Array, share: float, reach: float, height: float) -> tuple[Array, Array]:
    """The pose and covariance a `share` of the time from one pose to another; NaN where the way is too long to guess.

    The rover's departure from the straight line is a Brownian bridge, whose sigma half way is a quarter of `reach`.
    """
    if not (reach <= _FARTHEST * height and 0 <= share <= 1):
        return np.full(3, np.nan), np.full((3, 3), np.nan)
    turn = abs(se2.difference(*poses)[2]) + _TURN * reach / height
    departure = share * (1 - share) * np.diag([reach / 2, reach / 2, turn]) ** 2
    return se2.interpolate(poses[0], poses[1], share), (1 - share) * covariances[0] + share * covariances[1] + departure
