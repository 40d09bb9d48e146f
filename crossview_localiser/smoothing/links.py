"""The odometry between frames as a chain's links, as far as it can be believed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.motion.odometry import OdometryModel
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.smoothing.chain import Chain

_BATCH, _LESSONS = 50, 2000  # pairs of fixes: that are learnt from before their steps are taken, and in a whole drive
_TURN = 0.3  # radians that count as one camera height of travel
_DEEP, _EDGE = 2.0, 4.0  # camera heights: from any fix in a long gap, and from that gap for the fixes at its edge
_EDGE_SIGMA = 0.2  # camera heights
_CONTRADICTION = 4.0**2  # squared sigmas


def chain_of(readings: Sequence[Odometry], fixes: Array, covariances: Array, is_unfit: Array, height: float) -> Chain:
    """No link crosses a restart of the odometry, or lies between two fixes that contradict it.

    Those are a kidnap or spinning wheels, and nothing says at which of the steps between them it happened.
    A frame `is_unfit` if its ground may not be as the map shows it.
    """
    chain = _measured(readings, fixes, covariances, height)
    travel = np.hypot(*chain.steps[:, :2].T) / height + np.abs(chain.steps[:, 2]) / _TURN
    away = np.nan_to_num(chain.to_nearest(chain.is_fix, travel), posinf=0.0)
    gaps = np.cumsum(chain.is_fix)
    is_deep = (away > _DEEP) & np.isin(gaps, gaps[is_unfit])
    chain = _with_doubtful_edges(_with_lasting_errors(chain, travel, away), is_deep, height)
    misfits = chain.misfits()
    slipped = chain.step_covariances * np.maximum(misfits / 3, 1)[:, None, None]  # an honest misfit averages 3
    return replace(chain, step_covariances=slipped, linked=chain.linked & (misfits < _CONTRADICTION))


def _measured(readings: Sequence[Odometry], fixes: Array, covariances: Array, height: float) -> Chain:
    """Each step is corrected by what the fixes around it show of the odometry's faults."""
    count, model = len(readings), OdometryModel(height, metric=readings[0].lever is None)
    chain = Chain(fixes, covariances, np.zeros((count, 3)), np.tile(np.eye(3), (count, 1, 1)), np.zeros(count, bool))
    neighbours = pairwise(np.flatnonzero(chain.is_fix).tolist())
    pairs = [(a, b) for a, b in neighbours if readings[a].epoch == readings[b].epoch]
    lessons, start = pairs[:: 1 + len(pairs) // _LESSONS], 0
    for first in range(0, max(len(lessons), 1), _BATCH):
        for a, b in lessons[first : first + _BATCH]:
            model.learn(readings[a], readings[b], *(Gaussian(fixes[n], covariances[n]) for n in (a, b)))
        stop = lessons[first + _BATCH][0] if first + _BATCH < len(lessons) else count - 1
        for index in range(start, stop) if model.has_scale else ():
            if readings[index].epoch == readings[index + 1].epoch:
                step = model.motion(readings[index], readings[index + 1])
                chain.steps[index], chain.step_covariances[index] = step.mean, step.covariance
                chain.linked[index] = True
        start = stop
    return chain


def _with_lasting_errors(chain: Chain, travel: Array, away: Array) -> Chain:
    """Slip and wrong gains last for many steps, so the variance must grow as d² at the travel d `away` from a fix.

    The solver adds up the steps' variances, so each step's is multiplied by about 2d.
    """
    factors = np.maximum((away + np.roll(away, -1)) / np.maximum(travel, 1), 1)
    return replace(chain, step_covariances=chain.step_covariances * factors[:, None, None])


def _with_doubtful_edges(chain: Chain, is_deep: Array, height: float) -> Chain:
    """A fix beside a long stretch of ground that did not fit may have seen some of it, and be worse than it says."""
    beyond = chain.to_nearest(is_deep, np.hypot(*chain.steps[:, :2].T) / height) - _DEEP
    nearness = (1 - beyond / _EDGE).clip(0, 1)
    doubt = np.diag(np.square([_EDGE_SIGMA * height, _EDGE_SIGMA * height, _EDGE_SIGMA / _EDGE]))
    return replace(chain, fix_covariances=chain.fix_covariances + nearness[:, None, None] ** 2 * doubt)
