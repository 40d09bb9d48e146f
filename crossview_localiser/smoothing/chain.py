"""A pose graph that is a chain: odometry links each pose to the next, and some of the poses have a fix."""

from dataclasses import dataclass, replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2


@dataclass(frozen=True, eq=False)
class Chain:
    """Each step leads from a pose to the next one. The last step, like any that is not `linked`, is never used."""

    fixes: Array  # (n, 3), NaN where there is none
    fix_covariances: Array  # (n, 3, 3)
    steps: Array  # (n, 3), each in the frame of its start
    step_covariances: Array  # (n, 3, 3)
    linked: Array  # (n,) bool

    @property
    def is_fix(self) -> Array:
        return np.isfinite(self.fixes[:, 0])

    def only(self, kept: Array) -> "Chain":
        """The poses where `kept` is true. No link passes over one that is left out."""
        linked = self.linked & np.append(kept[1:], False)
        return Chain(*(each[kept] for each in vars(replace(self, linked=linked)).values()))

    def nearest(self, marked: Array) -> tuple[Array, Array]:
        """For each pose, the last `marked` one up to it and the first from it on, to which links lead; -1 for none."""
        index, pieces = np.arange(len(marked)), running_total(~self.linked)
        before = np.maximum.accumulate(np.where(marked, index, 0))
        after = np.minimum.accumulate(np.where(marked, index, len(index) - 1)[::-1])[::-1]
        before, after = (np.where(marked[each] & (pieces[each] == pieces), each, -1) for each in (before, after))
        return before, after

    def to_nearest(self, marked: Array, lengths: Array) -> Array:
        """The least sum of steps' `lengths` from each pose to a `marked` one; infinite if no links lead to one."""
        along = running_total(lengths)
        return np.min([np.where(end < 0, np.inf, np.abs(along - along[end])) for end in self.nearest(marked)], axis=0)

    def dead_reckoned(self) -> Array:
        """Each pose by the steps alone, from the fix before it or else from the one after it."""
        yaws = running_total(self.steps[:, 2])
        path = np.column_stack([running_total(se2.apply(np.outer(yaws, (0, 0, 1)), self.steps)), yaws])
        before, after = self.nearest(self.is_fix)
        anchors = np.where(before < 0, after, before)
        return se2.compose(self.fixes[anchors], se2.between(path[anchors], path))

    def misfits(self) -> Array:
        """For each step between two fixes, the squared Mahalanobis distance of the later fix from where the steps lead.

        It is 0 for any other step.
        """
        (before, after), poses = self.nearest(self.is_fix), self.dead_reckoned()
        inner = np.flatnonzero(self.linked & (before >= 0) & (np.roll(after, -1) >= 0))
        starts, firsts, gap = np.unique(before[inner], return_index=True, return_inverse=True)
        ends, reached = after[starts + 1], se2.compose(poses, self.steps)
        arrivals = reached[ends - 1]
        by_steps = carried(levers(reached[inner], arrivals[gap]) @ turns(poses[inner]), self.step_covariances[inner])
        by_start = carried(levers(poses[starts], arrivals), self.fix_covariances[starts])
        spread = np.add.reduceat(by_steps, firsts) + by_start + self.fix_covariances[ends]
        error, misfits = se2.difference(self.fixes[ends], arrivals), np.zeros(len(poses))
        misfits[inner] = np.einsum("ni,nij,nj->n", error, np.linalg.inv(spread), error)[gap]
        return misfits


def running_total(values: Array) -> Array:
    """For each entry, the sum of those before it."""
    return np.cumsum(values, axis=0) - values


def levers(starts: Array, ends: Array) -> Array:
    """(n, 3, 3): how each end moves with its start, if the two are rigidly joined."""
    jacobians = np.tile(np.eye(3), (len(starts), 1, 1))
    jacobians[:, 0, 2], jacobians[:, 1, 2] = starts[:, 1] - ends[:, 1], ends[:, 0] - starts[:, 0]
    return jacobians


def turns(poses: Array) -> Array:
    """(n, 3, 3): from each pose's own axes to the map's."""
    jacobians, cos, sin = np.tile(np.eye(3), (len(poses), 1, 1)), np.cos(poses[:, 2]), np.sin(poses[:, 2])
    jacobians[:, :2, :2] = np.column_stack([cos, -sin, sin, cos]).reshape(-1, 2, 2)
    return jacobians


def carried(jacobians: Array, covariances: Array) -> Array:
    """J P Jᵀ, for stacks of either."""
    return jacobians @ covariances @ jacobians.swapaxes(-1, -2)
