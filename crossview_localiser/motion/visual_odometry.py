"""Monocular visual odometry on the ground's texture, scaled by the camera's height.

Two views are laid flat on the ground. Correlation over turns and shifts finds the motion roughly, however
large; points tracked from that start then fix it, together with how the camera was tilted each time.
Lengths inside are in camera heights.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.camera import look_up
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.sensors.view import View

_TURNS = np.radians(np.arange(-39, 40, 3))
_LONGEST = 2.2  # the longest step that is looked for
_COARSE, _FINE = 0.05, 0.02  # the pixel sizes of the two stages
_PRIORS = np.array([10, 10, 10, 0.03, 0.03, 0.03, 0.03, 0.03])  # motion; roll and pitch twice; change of height


@dataclass(frozen=True, eq=False)
class _Frame:
    view: View
    grey: Array  # float32, NaN on the rover
    nearest: float  # where the ground comes into the picture

    @classmethod
    def of(cls, view: View, image: Array) -> "_Frame":
        grey = np.log(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32) + 8)
        if view.visible is not None:
            grey[~view.visible] = np.nan
        ahead = np.linspace(0.1, 4, 40)
        u, v = view.pixels(np.column_stack([ahead, 0 * ahead, -np.ones(40)])).T
        seen = (u >= 0) & (u < view.camera.width) & (v >= 0) & (v < view.camera.height - 1)
        return cls(view, grey, float(ahead[seen][0]) if seen.any() else np.inf)

    def flat(self, xy: Array) -> tuple[Array, Array]:
        """The ground's fine texture at points (rows, columns, 2), of even contrast, and where it is seen."""
        values = look_up(self.grey, self.view.pixels(np.dstack([xy, -np.ones(xy.shape[:2])])), np.nan)
        seen = np.isfinite(values)
        weight, values = seen.astype(np.float32), np.where(seen, values, np.float32(0))

        def local_mean(field: Array, side: int) -> Array:
            return np.asarray(cv2.blur(field, (side, side)) / (cv2.blur(weight, (side, side)) + 1e-4))

        detail = (values - local_mean(values, 13)) * weight
        return detail / np.sqrt(local_mean(detail**2, 21).clip(0) + 0.003**2), seen


def _grid(near: float, far: float, half_width: float, pixel: float) -> Array:
    """Points (rows, columns, 2) with x along the columns and y along the rows."""
    return np.dstack(np.meshgrid(np.arange(near, far, pixel), np.arange(-half_width, half_width + 1e-6, pixel)))


class VisualOdometry:
    def __init__(self) -> None:
        self._frames: list[_Frame] = []
        self._last: Array | None = None

    def between(self, key: View, view: View) -> Gaussian | None:
        """The base's motion from `key` to `view`, or `None` where the ground does not show it."""
        if key.image is None or view.image is None:
            return None
        before = next((frame for frame in self._frames if frame.view is key), None) or _Frame.of(key, key.image)
        now = _Frame.of(view, view.image)
        same_key = bool(self._frames) and self._frames[0] is before
        self._frames = [before, now]
        if not np.isfinite(now.nearest + before.nearest):
            return None
        # At a high frame rate the last answer, or no motion at all, is start enough.
        found = _refine(before, now, self._last if same_key and self._last is not None else np.zeros(3))
        for start in () if found else _correlate(before, now):
            if found := _refine(before, now, start):
                break
        self._last = found.mean if found else None
        if not found:
            return None
        units = np.array([view.mount.height, view.mount.height, 1])
        camera = Gaussian(found.mean * units, found.covariance * np.outer(units, units))
        return camera.placed(key.mount.planar).moved(se2.inverse(view.mount.planar))


def _correlate(before: _Frame, now: _Frame) -> list[Array]:
    """The likeliest few motions of the camera: the near ground of the new view, sought in the old one."""
    patch = _grid(now.nearest, now.nearest + 1.5, 1.2, _COARSE)
    template, _ = now.flat(patch)
    area = _grid(now.nearest - 1.5, now.nearest + 2.2 + _LONGEST, 4.0, _COARSE)
    ground, _ = before.flat(area)
    rows, columns = template.shape
    side = int(np.hypot(rows, columns)) // 2 * 2 + 1
    middle = patch.mean(axis=(0, 1))
    padded, candidates = np.pad(ground, side // 2), []
    for turn in _TURNS:
        spin = cv2.getRotationMatrix2D(((columns - 1) / 2, (rows - 1) / 2), -np.degrees(turn), 1.0)
        spin[:, 2] += ((side - columns) / 2, (side - rows) / 2)
        # A rover moves roughly the way it faces, which leaves a narrow strip to search at each turn.
        ends = [
            se2.apply(np.array([d * np.cos(turn / 2), d * np.sin(turn / 2), turn]), middle) for d in (-1.2, _LONGEST)
        ]
        low = ((np.min(ends, axis=0) - 0.5 - area[0, 0]) / _COARSE).astype(int).clip(0)
        high = ((np.max(ends, axis=0) + 0.5 - area[0, 0]) / _COARSE).astype(int)
        strip = padded[low[1] : high[1] + side, low[0] : high[0] + side]
        if min(strip.shape) >= side:
            scores = cv2.matchTemplate(strip, cv2.warpAffine(template, spin, (side, side)), cv2.TM_CCORR)
            _, score, _, where = cv2.minMaxLoc(scores)
            centre = np.append(area[0, 0] + (low + where) * _COARSE, turn)
            candidates.append((score, se2.compose(centre, np.append(-middle, 0))))
    return [motion for _, motion in sorted(candidates, key=lambda candidate: -candidate[0])[:4]]


def _refine(before: _Frame, now: _Frame, start: Array) -> Gaussian | None:
    xy = _grid(now.nearest - 0.1, now.nearest + 2.6, 2.2, _FINE)
    (new, new_seen), (old, old_seen) = now.flat(xy), before.flat(se2.apply(start, xy))
    usable = cv2.blur((new_seen & old_seen).astype(np.float32), (15, 15))[8::12, 8::12] > 0.85
    corners = (np.argwhere(usable)[:, ::-1] * 12 + 8).astype(np.float32)
    if len(corners) < 16:
        return None
    new, old = ((picture * 45 + 128).clip(0, 255).astype(np.uint8) for picture in (new, old))
    moved, tracked, _ = cv2.calcOpticalFlowPyrLK(new, old, corners, corners.copy(), winSize=(19, 19), maxLevel=2)
    back, _, _ = cv2.calcOpticalFlowPyrLK(old, new, moved, moved.copy(), winSize=(19, 19), maxLevel=2)
    good = (tracked[:, 0] > 0) & (np.linalg.norm(back - corners, axis=1) < 1.0)
    good[good] = [_alike(new, old, a, b) for a, b in zip(corners[good], moved[good], strict=True)]
    if good.sum() < max(12, 0.12 * len(corners)):
        return None
    return _solve(xy[0, 0] + corners[good] * _FINE, se2.apply(start, xy[0, 0] + moved[good] * _FINE), start)


def _alike(new: Array, old: Array, here: Array, there: Array) -> bool:
    a, b = (cv2.getRectSubPix(image, (15, 15), at.tolist()) for image, at in ((new, here), (old, there)))
    return bool(cv2.matchTemplate(a, b, cv2.TM_CCOEFF_NORMED)[0, 0] > 0.6)


def _solve(new: Array, old: Array, start: Array) -> Gaussian | None:
    """Robust Gauss-Newton for the motion that carries the new view's points onto the old one's."""

    def landed(xy: Array, roll: float, pitch: float) -> Array:
        rays = np.column_stack([xy, -np.ones(len(xy))]) @ se3.rotation(roll, pitch, 0.0).T
        return np.asarray(rays[:, :2] / -rays[:, 2:])

    def errors(state: Array) -> Array:
        carried = se2.apply(state[:3], landed(new, *state[3:5]) * (1 + state[7]))
        return np.asarray((carried - landed(old, *state[5:7])) / sigmas).ravel()

    # Bumps move a far point along the line of sight most.
    distance = np.hypot(*old.T)[:, None]
    sigmas = 0.004 + distance * (0.006, 0.004)
    state = np.append(start, np.zeros(5))
    for softness in (100.0, 25.0, 9.0, 4.0, 4.0):
        error = errors(state)
        jacobian = np.column_stack([(errors(state + nudge) - error) / 1e-5 for nudge in 1e-5 * np.eye(8)])
        weights = np.repeat(1 / (1 + np.square(error).reshape(-1, 2).sum(axis=1) / softness), 2)
        # Neighbouring windows overlap and share their bumps, so together they are worth fewer points.
        weighted = jacobian.T * weights * min(1.0, 25 / len(new))
        information = weighted @ jacobian + np.diag(_PRIORS**-2.0)
        state -= np.linalg.solve(information, weighted @ error + (state - np.append(start, np.zeros(5))) / _PRIORS**2)
    if (np.square(errors(state)).reshape(-1, 2).sum(axis=1) < 9).sum() < max(12, 0.5 * len(new)):
        return None
    length = np.hypot(state[0], state[1])
    unmodelled = np.diag([(0.03 * length) ** 2, (0.02 * length) ** 2, (0.008 * length) ** 2]) + 1e-6 * np.eye(3)
    trust = min(1.0, (length + abs(state[2])) / 0.3 + 0.05)  # a view that has not moved is not in doubt
    return Gaussian(state[:3], np.linalg.inv(information)[:3, :3] * trust + unmodelled)
