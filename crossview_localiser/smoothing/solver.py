"""Gauss-Newton on a chain. Its normal equations are banded, so time and memory grow in proportion to its length."""

import numpy as np
import scipy

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.smoothing.chain import Chain, carried, levers, turns

_SHARED = 0.8  # of a fix's variance is taken to be common to its neighbours: they see one map and come from one filter
_ROUNDS, _SETTLED = 12, 1e-4  # metres and radians
_ROWS, _COLUMNS = np.triu_indices(3, m=6)  # of the three rows of a pose, from the diagonal to the next pose's last


def solve(chain: Chain) -> tuple[Array, Array]:
    """The likeliest poses (n, 3) and their covariances (n, 3, 3). Links must lead from every pose to a fix.

    Only a fix's own error averages out. The shared error is carried through the solution and added to its covariance.
    """
    poses, is_fix = chain.dead_reckoned(), chain.is_fix
    fix_weights, shared = np.zeros((2, len(poses), 3, 3))
    fix_weights[is_fix] = np.linalg.inv((1 - _SHARED) * chain.fix_covariances[is_fix])
    shared[is_fix] = np.linalg.cholesky(_SHARED * chain.fix_covariances[is_fix])
    step_weights = np.linalg.inv(chain.step_covariances) * chain.linked[:, None, None]
    for _ in range(_ROUNDS):
        reached = se2.compose(poses, chain.steps)
        backwards, weights = levers(poses, reached).swapaxes(1, 2), carried(turns(poses), step_weights)
        pulls = weights @ se2.difference(np.roll(poses, -1, axis=0), reached)[..., None]
        fix_pulls = fix_weights @ np.nan_to_num(se2.difference(chain.fixes, poses))[..., None]
        diagonal = fix_weights + carried(backwards, weights) + np.roll(weights, 1, axis=0)
        factor = scipy.linalg.cholesky_banded(_banded(diagonal, -backwards @ weights), lower=True)
        change = _solved(factor, fix_pulls + backwards @ pulls - np.roll(pulls, 1, axis=0))[..., 0]
        poses = se2.difference(poses, -change)
        if np.abs(change).max() < _SETTLED:
            break
    return poses, _marginals(factor) + carried(_solved(factor, fix_weights @ shared), np.eye(3))


def _banded(diagonal: Array, beside: Array) -> Array:
    """A symmetric block-tridiagonal matrix in LAPACK's lower band storage."""
    band = np.zeros((len(diagonal), 3, 6))
    band[:, _ROWS, _COLUMNS - _ROWS] = np.concatenate([diagonal, beside], axis=2)[:, _ROWS, _COLUMNS]
    return band.reshape(-1, 6).T


def _solved(factor: Array, sides: Array) -> Array:
    return scipy.linalg.cho_solve_banded((factor, True), sides.reshape(-1, sides.shape[2])).reshape(sides.shape)


def _marginals(factor: Array) -> Array:
    """The diagonal blocks of the inverse, by Takahashi's recursion.

    With the blocks D and E in a row of the upper factor, P[k] = D⁻¹ (I + E P[k + 1] Eᵀ) D⁻ᵀ.
    """
    rows = np.zeros((factor.shape[1] // 3, 3, 6))
    rows[:, _ROWS, _COLUMNS] = factor.T.reshape(-1, 3, 6)[:, _ROWS, _COLUMNS - _ROWS]
    inverses = np.linalg.inv(rows[..., :3])
    covariances, gains = carried(inverses, np.eye(3)), inverses @ rows[..., 3:]
    for index in range(len(rows) - 2, -1, -1):
        covariances[index] += gains[index] @ covariances[index + 1] @ gains[index].T
    return covariances
