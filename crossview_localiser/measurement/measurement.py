"""What the filter asks of a measurement. Poses here are the camera's: `View.viewpoint` in the map."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, Protocol

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.distortion import Distortion
from crossview_localiser.sensors.view import View

Pass = Callable[[], list[Gaussian]]
"""A bounded part of a search. It gives the likeliest places that it and the passes run before it have found."""
Depth = Literal["survey", "quick", "deep"]
"""A survey of much ground need only find a place that stands out. Deep passes go on where the quick ones leave off."""


@dataclass(frozen=True)
class Region:
    """A rectangle to search, in metres from the map's lower-left corner along its own axes."""

    left: float
    bottom: float
    right: float
    top: float
    yaw: tuple[float, float] | None = None  # the heading in the map and its standard deviation, if known

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.top - self.bottom)

    def admits(self, yaw: Array) -> Array:
        if self.yaw is None:
            return np.ones(np.shape(yaw), bool)
        return np.asarray(np.cos(yaw - self.yaw[0]) >= np.cos(min(3 * self.yaw[1], np.pi)))


@dataclass(frozen=True)
class Review:
    """A closer look at one pose than every particle can be given. Penalties are log-likelihoods, never positive."""

    floor: tuple[float, float]  # the error in metres and radians that no number of such views removes
    penalty: float = 0.0  # for what should be in view and is not
    newcomer_penalty: float = 0.0  # what counts only against a place that has yet to be believed
    reach: float = 0.0  # metres to what the pose is triangulated from, if it is


class Observation(Protocol):
    """One view, ready to be compared with the map."""

    def log_likelihood(self, poses: Array) -> Array:
        """For poses (n, 3), how much likelier the view is than by chance. Its exponential averages 1 at most."""

    def propose(self, prior: Gaussian) -> list[Gaussian]:
        """Peaks of the posterior that particles drawn from `prior` might miss."""

    def passes(self, region: Region, depth: Depth) -> list[Pass]:
        """The search of a region, with its likeliest pass first."""

    def look_alikes(self, pose: Array, region: Region) -> list[Gaussian]:
        """Places in a region where the map looks as it does from `pose`. A search by the view alone may miss them."""

    def review(self, pose: Array) -> Review: ...

    def distortion(self, pose: Array) -> Distortion | None:
        """`None` where this measurement, or this view, cannot tell."""


class Exhaustive(ABC):
    """For an observation whose search is one pass that tries every place, and so meets every look-alike too."""

    @abstractmethod
    def search(self, region: Region) -> list[Gaussian]: ...

    def passes(self, region: Region, depth: Depth) -> list[Pass]:
        return [partial(self._searched_once, region)] if depth == "quick" else []

    def look_alikes(self, pose: Array, region: Region) -> list[Gaussian]:
        return self._searched_once(region)

    @cached_property
    def _found(self) -> dict[Region, list[Gaussian]]:
        return {}

    def _searched_once(self, region: Region) -> list[Gaussian]:
        if region not in self._found:
            self._found[region] = self.search(region)
        return self._found[region]


class Measurement(Protocol):
    @property
    def convergence_radius(self) -> float:
        """The sigma in metres within which a pose counts as found."""

    @property
    def search_side(self) -> float:
        """The side in metres of the largest region to search in one frame."""

    @property
    def is_quick(self) -> bool:
        """Whether a hundred poses can be weighed in about the time of a camera's frame."""

    def observe(self, view: View, brief: bool = False) -> Observation | None:
        """`None` where the view holds nothing to go by. A `brief` look need only hold a pose that is known."""


def against_chance(scores: Array, chance: Array) -> Array:
    """Make scores into log-likelihood ratios, given the scores of random poses."""
    return np.asarray(scores - (np.logaddexp.reduce(chance) - np.log(len(chance))))


def distinct(poses: Array, scores: Array, metres: float, radians: float, most: int) -> list[int]:
    """The indices of the best poses, leaving out any that lies beside a better one."""
    remaining, chosen = np.argsort(-scores, kind="stable")[:4000], list[int]()
    while len(remaining) and len(chosen) < most:
        chosen.append(int(remaining[0]))
        delta = poses[remaining] - poses[remaining[0]]
        remaining = remaining[(np.hypot(delta[:, 0], delta[:, 1]) > metres) | (np.cos(delta[:, 2]) < np.cos(radians))]
    return chosen
