"""A drive's estimates and odometry in, and a pose for every frame that something places out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.stretch import Stretch
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.smoothing.chain import running_total
from crossview_localiser.smoothing.interpolation import interpolated, reaches
from crossview_localiser.smoothing.links import chain_of
from crossview_localiser.smoothing.solver import solve

_LOST_HEADING = 0.5  # radians of sigma from dead reckoning, beyond which an ellipse no longer describes the error
_NO_FAULT_OF_THE_MAP = "camera", "still searching", "confirming a place", "two places fit"  # how such reasons begin
_SHARPEST = 1e-10 * np.eye(3)  # keeps every covariance invertible


@dataclass(frozen=True, eq=False)
class Smoothed:
    """One entry for each frame."""

    poses: list[Gaussian | None]
    legs: Array  # frames with one number are joined by known motion; -1 where there is no pose


def is_fix(estimate: Estimate) -> bool:
    """Whether the frame's own view confirmed its pose. Between keyframes a pose is only a prediction."""
    return bool(estimate.pose and estimate.ratio > 0)


def smooth(
    estimates: Sequence[Estimate], odometry: Sequence[Odometry | None], height: float, stretch: Stretch | None = None
) -> Smoothed:
    """`height` is the camera's, and `stretch` leads from the map's coordinates to true metres where they differ."""
    poses, covariances = _published(estimates, stretch)
    is_cut, is_joined = _by_odometry(poses, covariances, estimates, odometry, height)
    is_joined |= _by_time(poses, covariances, np.array([estimate.stamp for estimate in estimates]), is_cut, height)
    is_placed = np.isfinite(poses[:, 0])
    found = [Gaussian(*pose) if known else None for known, *pose in zip(is_placed, poses, covariances, strict=True)]
    if back := stretch and stretch.inverse:
        found = [pose and back.gaussian(pose) for pose in found]
    return Smoothed(found, np.where(is_placed, running_total(~(is_joined & is_placed)), -1))


def _by_odometry(
    poses: Array, covariances: Array, estimates: Sequence[Estimate], odometry: Sequence[Odometry | None], height: float
) -> tuple[Array, Array]:
    """Fills in the frames that odometry links to a fix. Returns those cut from the next, and those joined to it."""
    is_cut, is_solved = np.zeros((2, len(poses)), bool)
    if readings := [reading for reading in odometry if reading]:
        nodes = np.flatnonzero([reading is not None for reading in odometry])
        fixes = np.where([[is_fix(estimates[node])] for node in nodes.tolist()], poses[nodes], np.nan)
        is_unfit = np.array([_is_unfit(estimate) for estimate in estimates])[nodes]
        chain = chain_of(readings, fixes, covariances[nodes], is_unfit, height)
        is_cut[nodes[:-1]] = ~chain.linked[:-1]
        is_bridged = np.minimum(*chain.nearest(chain.is_fix)) >= 0  # a fix at either end about halves the sigma
        drift = np.sqrt(chain.to_nearest(chain.is_fix, chain.step_covariances[:, 2, 2]))
        is_near = drift < np.where(is_bridged, 2, 1) * _LOST_HEADING
        if len(solved := nodes[is_near]):
            poses[solved], covariances[solved] = solve(chain.only(is_near))
            is_solved[solved] = True
    return is_cut, is_solved & np.roll(is_solved, -1) & ~is_cut


def _by_time(poses: Array, covariances: Array, stamps: Array, is_cut: Array, height: float) -> Array:
    """Fills in the short gaps that hold no cut. Returns the frames from which the rover can have driven on."""
    placed, is_joined = np.flatnonzero(np.isfinite(poses[:, 0])), np.zeros(len(poses), bool)
    reach = reaches(stamps[placed], poses[placed], covariances[placed], height)
    reach[np.diff(running_total(is_cut)[placed]) > 0] = np.inf
    for gap in np.flatnonzero(np.isfinite(reach)):
        first, last = ends = placed[gap : gap + 2]
        is_joined[first:last] = True
        for index in range(first + 1, last):
            share = (stamps[index] - stamps[first]) / max(stamps[last] - stamps[first], 1e-9)
            poses[index], covariances[index] = interpolated(poses[ends], covariances[ends], share, reach[gap], height)
    return is_joined


def _is_unfit(estimate: Estimate) -> bool:
    return estimate.ratio <= 0 or not (estimate.pose or estimate.reason.startswith(_NO_FAULT_OF_THE_MAP))


def _published(estimates: Sequence[Estimate], stretch: Stretch | None) -> tuple[Array, Array]:
    """The poses and covariances in true metres. They are NaN from a view that did not fit until the next fix."""
    poses, covariances = np.full((len(estimates), 3), np.nan), np.full((len(estimates), 3, 3), np.nan)
    is_doubted = False
    for index, estimate in enumerate(estimates):
        is_doubted = not is_fix(estimate) and (is_doubted or estimate.ratio <= 0)
        if estimate.pose and not is_doubted:
            pose = stretch.gaussian(estimate.pose) if stretch else estimate.pose
            poses[index], covariances[index] = pose.mean, pose.covariance + _SHARPEST
    return poses, covariances
