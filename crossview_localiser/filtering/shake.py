"""How much a mount shakes from view to view, as a hand, a leg or a helicopter does. A rover's mast does not.

A camera that tips looks much like ground that slopes. But the slope changes only as the rover drives on, and only
the camera's tip also shifts the pose that fits, by its height times the angle, which the odometry shows up.
"""

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.measurement import Match
from crossview_localiser.sensors.view import STEADY, View

_SIGMAS = np.array([0.002, 0.015, 0.03, 0.05])  # of the tip in radians, and of the lift in camera heights
_TIPS, _LIFTS = (each.ravel() for each in np.meshgrid(_SIGMAS, _SIGMAS))
_LOG_PRIORS = np.log([0.95, *[0.05 / (len(_TIPS) - 1)] * (len(_TIPS) - 1)])
_RELIEF = np.array([0.3, 1.0])  # of what a fit allows for, on smooth ground and on rough
_TELLING = 3.0  # the most that one keyframe counts, as wheels slip and fits go astray
_MEMORY = 0.97  # what each keyframe keeps of the evidence before it


class Shake:
    def __init__(self) -> None:
        self._evidence = np.zeros((len(_RELIEF), len(_TIPS)))
        self._last: tuple[Array, Array, Array] | None = None  # its tilt, that as a shift, and its pose untipped
        self.sigmas: tuple[float, float] = _SIGMAS[0], _SIGMAS[0]

    @property
    def is_steady(self) -> bool:
        return self.sigmas[0] < STEADY

    def pose_covariance(self, view: View) -> Array:
        """A hand or a leg keeps its tip for several views, and this view may have been fitted within too little."""
        unfitted = max(self.sigmas[0] - view.shake[0], 0.0)
        return np.diag([1, 1, 0]) * view.mount.height**2 * ((self.sigmas[0] / 2) ** 2 + (3 * unfitted) ** 2)

    def learn(self, view: View, fix: Match, motion: Gaussian | None) -> None:
        """`motion` is the base's since this camera's last fix."""
        if (tilt := fix.tilt) is None:
            self._last = None
            return
        facing, height = np.array([0, 0, fix.pose.mean[2] + view.viewpoint[2]]), view.mount.height
        shift, taken = (height * se2.apply(facing, tip) for tip in (tilt.seen[:2], tilt.taken))
        last, self._last = self._last, (tilt.seen, shift, fix.pose.mean - np.append(taken, 0))
        if last is None:
            return
        changed = min(np.hypot(*motion.mean[:2]) / height + abs(motion.mean[2]) + 0.1, 1.0) if motion else 1.0
        relief = changed * _RELIEF[:, None, None, None] * tilt.relief
        shakes = np.column_stack([_TIPS, _TIPS, _LIFTS])[..., None] ** 2 * np.eye(3)
        logs = _log_normal(tilt.seen - last[0], 2 * (relief + shakes))
        if motion:
            expected, ground = motion.placed(last[2]), (relief[..., 0, 0] + relief[..., 1, 1]) / 2
            share = _TIPS**2 / (_TIPS**2 + ground)
            errors = (self._last[2] - expected.mean)[:2] + share[..., None] * (shift - last[1])
            spread = (2 * share * ground * height**2)[..., None, None] * np.eye(2)
            logs += _log_normal(errors, expected.covariance[:2, :2] + spread)
        self._evidence = _MEMORY * self._evidence + np.maximum(logs - logs.max(), -_TELLING)
        posterior = np.logaddexp.reduce(_LOG_PRIORS + self._evidence)
        weights = np.exp(posterior - np.logaddexp.reduce(posterior))
        self.sigmas = float(np.sqrt(weights @ _TIPS**2)), float(np.sqrt(weights @ _LIFTS**2))


def _log_normal(errors: Array, covariances: Array) -> Array:
    """Up to a constant."""
    distances = np.einsum("...i,...ij,...j", errors, np.linalg.inv(covariances), errors)
    return np.asarray(-0.5 * (distances + np.linalg.slogdet(covariances)[1]))
