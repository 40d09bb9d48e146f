"""What the filter asks of a measurement. Poses here are the camera's: `View.viewpoint` in the map."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import logsumexp

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.view import View


@dataclass(frozen=True)
class Region:
    """A rectangle to search, in metres from the map's lower-left corner along its own axes."""

    left: float
    bottom: float
    right: float
    top: float
    yaw: tuple[float, float] | None = None  # the heading in the map and its standard deviation, if known

    def admits(self, yaw: Array) -> Array:
        if self.yaw is None:
            return np.ones(np.shape(yaw), bool)
        return np.asarray(np.cos(yaw - self.yaw[0]) >= np.cos(min(3 * self.yaw[1], np.pi)))


@dataclass(frozen=True)
class Review:
    """A closer look at one pose than every particle can be given."""

    penalty: float = 0.0  # log-likelihood, never positive, for what should be in view and is not
    support: frozenset[int] = frozenset()  # the map's features that explain the view
    unexplained: int = 0  # what is in view without being one of those, for whatever reason
    scatter: float = 0.0  # metres by which those features typically miss their place in the view
    tilt: tuple[float, float] | None = None  # the camera's roll and pitch against the ground, beyond the mount's


class Observation(Protocol):
    """One view, ready to be compared with the map."""

    def log_likelihood(self, poses: Array) -> Array:
        """For poses (n, 3), how much likelier the view is than by chance. Its exponential averages 1 at most."""

    def propose(self, prior: Gaussian) -> list[Gaussian]:
        """Peaks of the posterior that particles drawn from `prior` might miss."""

    def search(self, region: Region) -> list[Gaussian]:
        """The likeliest places in a region, best first."""

    def review(self, pose: Array) -> Review: ...


class Measurement(Protocol):
    @property
    def precision(self) -> float:
        """The spread in metres within which a pose counts as found."""

    @property
    def floor(self) -> tuple[float, float]:
        """The error in metres and radians that no number of views removes."""

    @property
    def search_side(self) -> float:
        """The side in metres of the largest region to search in one frame."""

    @property
    def is_quick(self) -> bool:
        """Whether a hundred poses can be weighed in about the time of a camera's frame."""

    def observe(self, view: View) -> Observation | None:
        """`None` where the view holds nothing to go by."""


def against_chance(scores: Array, chance: Array) -> Array:
    """Make scores into log-likelihood ratios, given the scores of random poses."""
    return np.asarray(scores - (logsumexp(chance) - np.log(len(chance))))


def ground_support(pose: Array, cell: float) -> frozenset[int]:
    """Squares of the ground ahead, to stand in for features. They are negative, as no rock's number is."""
    ahead = se2.apply(pose, cell * np.array([[0.5, 0], [1.5, 1], [1.5, -1]]))
    return frozenset(-1 - abs(hash((x, y))) for x, y in np.floor(ahead / cell).tolist())


def distinct(poses: Array, scores: Array, metres: float, radians: float, most: int) -> list[int]:
    """The indices of the best poses, leaving out any that lies beside a better one."""
    remaining, chosen = np.argsort(-scores, kind="stable")[:4000], list[int]()
    while len(remaining) and len(chosen) < most:
        chosen.append(int(remaining[0]))
        delta = poses[remaining] - poses[remaining[0]]
        remaining = remaining[(np.hypot(delta[:, 0], delta[:, 1]) > metres) | (np.cos(delta[:, 2]) < np.cos(radians))]
    return chosen
