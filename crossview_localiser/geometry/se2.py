"""Planar poses: arrays (..., 3) of x, y in metres and yaw in radians, always float64."""

import numpy as np

from crossview_localiser.arrays import Array


def wrap(angle: Array | float) -> Array:
    """The same angle in [-pi, pi)."""
    return np.asarray((angle + np.pi) % (2 * np.pi) - np.pi)


def apply(pose: Array, xy: Array) -> Array:
    """Points (..., 2) given in the pose's own frame, expressed in its parent frame."""
    cos, sin = np.cos(pose[..., 2]), np.sin(pose[..., 2])
    x, y = xy[..., 0], xy[..., 1]
    return _joined(pose[..., 0] + cos * x - sin * y, pose[..., 1] + sin * x + cos * y)


def compose(first: Array, second: Array) -> Array:
    """The pose reached by moving `second` from `first`."""
    yaw = wrap(first[..., 2] + second[..., 2])
    return np.concatenate([apply(first, second), yaw[..., None]], axis=-1)


def difference(pose: Array, reference: Array) -> Array:
    """`pose - reference` along the parent frame's axes, with the yaw wrapped."""
    delta = np.asarray(pose - reference)
    delta[..., 2] = wrap(delta[..., 2])
    return delta


def between(start: Array, end: Array) -> Array:
    """The motion, in the frame of `start`, that leads to `end`."""
    delta = difference(end, start)
    cos, sin, x, y = np.cos(start[..., 2]), np.sin(start[..., 2]), delta[..., 0], delta[..., 1]
    return _joined(cos * x + sin * y, cos * y - sin * x, delta[..., 2])


def inverse(pose: Array) -> Array:
    return between(pose, np.zeros(3))


def interpolate(start: Array, end: Array, share: float) -> Array:
    pose = start + share * difference(end, start)
    pose[..., 2] = wrap(pose[..., 2])
    return pose


def _joined(*parts: Array) -> Array:
    """As `np.stack` along a last axis, in a third of its time on the small arrays that the filter has most of."""
    out = np.empty((*parts[0].shape, len(parts)), parts[0].dtype)
    for index, part in enumerate(parts):
        out[..., index] = part
    return out
