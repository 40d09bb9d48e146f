"""The camera's pitch, roll, height and focal length, learnt while driving.

Most calibrations are right, and correcting one by the lie of the land would only spoil it. So each of tilt, height and
focal length is taken to be either exact or off, and is corrected only once the views have shown that it is off.
Until then, the possibility is in the pose's covariance.
"""

import itertools
from dataclasses import replace
from functools import lru_cache

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.measurement.distortion import Distortion
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import CalibrationSettings

# The errors are pitch and roll in radians, and the logarithms of the height and of the focal length.
_CASES = np.array(list(itertools.product([False, True], repeat=3)))[:, [0, 0, 1, 2]]  # which of them are off
_BIAS = np.array([0.008, 0.006, 0.025, 0.004])  # sigmas of what the views of one site share: stones, bowls, shadows
# A valley looks like a wrong tilt and height for as long as the rover is in it: by this share of the site's slopes, and
# for so many independent views. Without an IMU, the slopes are taken to be those of rolling ground.
_VALLEY, _VALLEY_VIEWS, _SLOPE = np.array([0.35, 0.35, 0.35, 0]), 3.5, 0.08
_MEMORY = 100.0  # independent views, so that a mount which is knocked is learnt again
_CONVINCED = 0.97
_STEP = np.array([0.001, 0.001, 0.005, 0.001])  # corrections are rounded, as each new one costs new look-up tables


class SelfCalibration:
    latest: View  # as corrected

    def __init__(self, settings: CalibrationSettings) -> None:
        tilt = np.radians(settings.tilt_sigma_deg)
        self._priors = (np.array([tilt, tilt, settings.height_sigma, settings.focal_sigma]) * _CASES) ** 2
        off = settings.error_probability + 1e-300
        self._log_priors = np.log(np.where(_CASES[:, 1:], off, 1 - off)).sum(axis=1)
        self._precision, self._information = np.zeros((4, 4)), np.zeros(4)
        self._views, self._scatter, self._slope_squared = 0.0, 1.0, 0.0
        self._pull = np.zeros((3, 4))
        self.correction, self.seen = np.zeros(4), np.zeros(4)  # the latter is what the views alone ask for
        self._errors = np.diag(np.exp(self._log_priors) @ self._priors)  # their mean square, beyond the correction
        self.reach = 0.0  # metres to the landmarks in view: a wrong lens scales their bearings, and so this distance
        self.tilt: tuple[float, float] | None = None  # the roll and pitch that the last view alone asks for

    @property
    def is_young(self) -> bool:
        return self._views < 10

    def corrected(self, view: View) -> View:
        if self.correction.any():
            camera, mount = adjusted(view.camera, view.mount, self.correction)
            view = replace(view, camera=camera, mount=mount)
        self.latest = view
        return view

    @property
    def pose_covariance(self) -> Array:
        """What doubt about the calibration adds to the pose, in the base's frame."""
        shift = self._pose_shift(self.latest)
        # A height that is off may be a map whose scale is, and then so is the way from the camera to the base.
        lever, scale = self.latest.viewpoint * (1, 1, 0), self.correction[2] ** 2 + self._errors[2, 2]
        scale = max(scale - _BIAS[2] ** 2, 0.0)
        lens = np.diag([0.5, 0.5, 0]) * self.reach**2 * self._errors[3, 3]
        return np.asarray(shift @ self._errors @ shift.T + lens + scale * np.outer(lever, lever))

    def learn(self, view: View, distortion: Distortion, novelty: float) -> Array:
        """From a corrected view. Returns the step by which any new correction moves the base."""
        warp, self._pull = _effects(view.camera, replace(view.mount, x=0, y=0, yaw=0))[3:], distortion.pull
        precision = warp.T @ distortion.precision @ warp
        information = warp.T @ distortion.information + precision @ self.correction
        prior = np.diag(1 / self._priors[-1])
        weak = prior / 100
        alone, usual = (
            np.linalg.solve(p + weak, i) for p, i in ((precision, information), (self._precision, self._information))
        )
        # Under the true prior, or a view of a few distant rocks would ask for any tilt at all.
        pitch, roll, *_ = np.linalg.solve(precision + prior, information).tolist()
        self.tilt = roll, pitch
        if self._views:  # on rough ground, views disagree by more than they expect to
            covariance = np.linalg.inv(precision + weak) + np.linalg.inv(self._precision + weak)
            surprise = min(float((alone - usual) @ np.linalg.solve(covariance, alone - usual)) / 4, 5 * self._scatter)
            self._scatter += (surprise - self._scatter) * max(0.05, novelty / (self._views + novelty))
        weight = novelty if self._views else 1.0
        kept = 1 - weight / _MEMORY
        self._views += weight
        slope = np.hypot(*view.attitude) if view.attitude else _SLOPE
        self._slope_squared += (slope**2 - self._slope_squared) * weight / min(self._views, _MEMORY)
        self._precision = kept * self._precision + weight * precision
        self._information = kept * self._information + weight * information
        before = self.correction
        self._infer(weak)
        return np.asarray(-self._pose_shift(view) @ (self.correction - before))

    def _infer(self, weak: Array) -> None:
        covariance = np.linalg.inv(self._precision + weak)
        self.seen = seen = covariance @ self._information
        priors = self._priors[:, :, None] * np.eye(4)
        shared = _BIAS**2 + _VALLEY**2 * self._slope_squared / (1 + self._views / _VALLEY_VIEWS)
        totals = priors + max(self._scatter, 1.0) * covariance + np.diag(shared)
        inverses = np.linalg.inv(totals)
        logs = self._log_priors - 0.5 * (inverses @ seen @ seen + np.linalg.slogdet(totals)[1])
        probabilities = np.exp(logs - np.logaddexp.reduce(logs))
        means, covariances = priors @ inverses @ seen, priors - priors @ inverses @ priors
        off = probabilities @ _CASES > np.where(self.correction, 0.5, _CONVINCED)
        wanted = means[np.flatnonzero((off == _CASES).all(axis=1))[0]]
        if np.abs((wanted - self.correction) / _STEP).max() > 1:
            self.correction = np.rint(wanted / _STEP) * _STEP
        left = means - self.correction
        suspicions = probabilities**1.5  # a case that the views speak against should not widen every pose
        self._errors = np.tensordot(suspicions / suspicions.sum(), covariances + left[:, :, None] * left[:, None], 1)

    def _pose_shift(self, view: View) -> Array:
        """(3, 4): how far the base's fitted pose is from its true one, for a unit of each error."""
        effects, mount = _effects(view.camera, replace(view.mount, x=0, y=0, yaw=0)), view.mount
        camera = effects[:3] * [[mount.height], [mount.height], [1]] - self._pull @ effects[3:]
        cos, sin = np.cos(mount.yaw), np.sin(mount.yaw)
        return np.asarray(np.array([[cos, -sin, mount.y], [sin, cos, -mount.x], [0, 0, 1]]) @ camera)


def adjusted(camera: Camera, mount: Mount, errors: Array) -> tuple[Camera, Mount]:
    """A panorama has no focal length to be wrong."""
    pitch, roll, height, focal = errors.tolist()
    zoom = 1.0 if camera.model == "equirectangular" else float(np.exp(focal))
    mount = replace(mount.tilted(pitch, roll), height=mount.height * float(np.exp(height)))
    return replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom), mount


@lru_cache(maxsize=8)
def _effects(camera: Camera, mount: Mount) -> Array:
    """(7, 4): the shift ahead, left and in yaw, and the `Distortion`, that a unit of each error gives the ground."""
    uv = np.dstack(np.meshgrid(np.linspace(0, camera.width - 1, 15), np.linspace(0, camera.height - 1, 31)))

    def ground(errors: Array) -> Array:
        lens, mounted = adjusted(camera, mount, errors)
        rays = lens.rays(uv.reshape(-1, 2)) @ mounted.base_from_optical[:3, :3].T
        return np.asarray(
            rays[:, :2] / np.where(rays[:, 2:] < -0.1, -rays[:, 2:], np.nan) * mounted.height / mount.height
        )

    assumed = ground(np.zeros(4))
    moves = np.array([(ground(1e-5 * error) - assumed) / 1e-5 for error in np.eye(4)])
    seen = np.isfinite(moves).all(axis=(0, 2))
    (x, y), one = assumed[seen].T, np.ones(seen.sum())
    basis = np.array(
        [(one, 0 * x), (0 * x, one), (-y, x), (-x, -y), (-x * x, -x * y), (-x * y, -y * y), (x, -y), (y, x)]
    )
    shifts = moves[:, seen].transpose(0, 2, 1).reshape(4, -1)
    return np.linalg.lstsq(basis.reshape(8, -1).T, shifts.T, rcond=None)[0][:7]
