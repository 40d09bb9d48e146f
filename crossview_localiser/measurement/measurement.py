"""What the filter asks of a measurement. Poses here are the camera's: `View.viewpoint` in the map.

Every answer depends on the view, the map and the question alone, so any thread may ask in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.distortion import Distortion
from crossview_localiser.sensors.view import View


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
class Effort:
    """One way to search a region."""

    side: float  # metres of the largest region that it takes
    seconds: float  # about what that costs on two cores
    is_quick: bool = True  # or else it only goes further down a quick one's list of guesses


class Tilt(NamedTuple):
    """How a view lies against the ground: its tip ahead and to the left in radians, and its lift in camera heights."""

    seen: Array  # (3,) if all of it were the mount's doing
    relief: Array  # (3, 3) the covariance of what the ground's own shape adds
    taken: Array  # (2,) the tip that the fit has put down to the mount


@dataclass(frozen=True, eq=False)
class Match:
    """What one view makes of one prior. Ratios are logarithms of how much likelier than chance the view is."""

    prior: Gaussian
    pose: Gaussian
    ratio: float  # averaged over the prior. Over random priors, its exponential averages 1 at most
    peak: float  # at the best pose, so that places with unlike priors can be compared
    floor: tuple[float, float]  # the error in metres and radians that no number of such views removes
    excuses: float = 0.0  # what to add to the ratio of a place that has yet to be confirmed; never positive
    reach: float = 0.0  # metres to what the pose is triangulated from, if it is
    tilt: Tilt | None = None

    def moved(self, step: Array) -> "Match":
        return replace(self, prior=self.prior.moved(step), pose=self.pose.moved(step))

    def evenly(self, log_volume: float) -> float:
        """The ratio under an even prior over a volume of poses."""
        return self.ratio + min(0.0, -float(self.prior.log_density(self.pose.mean)) - log_volume)


class Observation(Protocol):
    """One view, ready to be compared with the map."""

    def match(self, prior: Gaussian) -> Match: ...

    def log_likelihood(self, poses: Array) -> Array:
        """The ratio at each of a cloud of poses (n, 3)."""

    def search(self, region: Region, effort: int) -> list[Match]:
        """The likeliest places that one of `Measurement.efforts` finds."""

    def look_alikes(self, pose: Array, region: Region) -> list[Match]:
        """Places in a region where the map looks as it does from `pose`. A search by the view alone may miss them."""

    def distortion(self, pose: Array) -> Distortion | None:
        """`None` where this measurement, or this view, cannot tell."""


class Measurement(Protocol):
    @property
    def convergence_radius(self) -> float:
        """The sigma in metres within which a pose counts as found."""

    @property
    def efforts(self) -> Sequence[Effort]:
        """The likeliest to find the rover come first. A search for look-alikes costs what the first one does."""

    @property
    def is_quick(self) -> bool:
        """Whether a view can be matched in about the time of a camera's frame."""

    @property
    def needs_mask(self) -> bool: ...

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
