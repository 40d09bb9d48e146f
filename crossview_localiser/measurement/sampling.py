"""A match by importance sampling, for a measurement that scores a batch of poses.

A view can be far sharper than particles are dense. So poses are drawn both from the prior and at the view's own
peaks, and the balance heuristic of multiple importance sampling lets both sets count without bias.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.particles import Particles, log_sum
from crossview_localiser.measurement.distortion import Distortion
from crossview_localiser.measurement.measurement import Match, Region

_OVERSHOOT = 1.35  # proposals are drawn wider than the peaks they stand for
_WIDEST = 0.35  # radians: a peak whose headings wrap around has no true density, and would be given any weight


@dataclass(frozen=True)
class Sampling:
    fewest: int = 200
    most: int = 1000
    seed: int = 0


@dataclass(frozen=True)
class Review:
    """A closer look at one pose than every particle can be given. The fields are those of a `Match`."""

    floor: tuple[float, float]
    penalty: float = 0.0  # a log-likelihood, for what should be in view and is not
    excuses: float = 0.0
    reach: float = 0.0


class Sampled(ABC):
    @property
    @abstractmethod
    def sampling(self) -> Sampling: ...

    @abstractmethod
    def log_likelihood(self, poses: Array) -> Array: ...

    @abstractmethod
    def review(self, pose: Array) -> Review: ...

    @abstractmethod
    def places(self, region: Region, effort: int) -> list[Gaussian]:
        """The peaks that a search finds."""

    def propose(self, prior: Gaussian) -> list[Gaussian]:
        """Peaks of the posterior that particles drawn from `prior` might miss."""
        return []

    def copies(self, pose: Array, region: Region) -> list[Gaussian]:
        """The peaks at look-alikes. A search that tries every place meets them all."""
        return self.places(region, 0)

    def distortion(self, pose: Array) -> Distortion | None:
        return None

    def match(self, prior: Gaussian) -> Match:
        return self._weighed(prior, [peak for peak in self.propose(prior) if peak.yaw_sigma < _WIDEST])

    def search(self, region: Region, effort: int) -> list[Match]:
        return self._at_peaks(self.places(region, effort))

    def look_alikes(self, pose: Array, region: Region) -> list[Match]:
        return self._at_peaks(self.copies(pose, region))

    def _at_peaks(self, peaks: list[Gaussian]) -> list[Match]:
        """Of those that score at least half as much as the best."""
        peaks = [peak for peak in peaks if peak.yaw_sigma < _WIDEST]
        scores = [float(self.log_likelihood(peak.mean[None])[0]) for peak in peaks]
        good = (peak for peak, score in zip(peaks, scores, strict=True) if score > max(0, *scores) / 2)
        return [self._weighed(peak.widened(3), [peak]) for peak in good]

    def _weighed(self, prior: Gaussian, peaks: list[Gaussian]) -> Match:
        most, rng = self.sampling.most, np.random.default_rng(self.sampling.seed)
        fewest = min(self.sampling.fewest, most)
        # Where the view is much sharper than the prior, only the poses at its peaks matter.
        sharpest = min((np.linalg.det(peak.covariance) for peak in peaks), default=np.inf)
        share = 4 * np.sqrt(sharpest / np.linalg.det(prior.covariance))
        draws = [(round(np.clip(most * share, fewest / 3, most / (2 if peaks else 1))), prior)]
        at_peaks = min(most // 2, fewest * (1 + len(peaks)) // 3)
        draws += [(max(2, at_peaks // len(peaks)), peak.widened(_OVERSHOOT)) for peak in peaks]
        poses = np.concatenate([part.sample(count, rng) for count, part in draws])
        log_drawn = np.logaddexp.reduce([np.log(count) + part.log_density(poses) for count, part in draws])
        scores = self.log_likelihood(poses)
        log_weights = scores + prior.log_density(poses) - log_drawn
        cloud = Particles.weighed(poses, log_weights)
        # A few heavy particles say little of the spread, so each stands for its share of the prior or of a peak.
        finest = min((part for _, part in draws), key=lambda part: np.linalg.det(part.covariance))
        pose = Gaussian(cloud.gaussian.mean, cloud.gaussian.covariance + finest.covariance * cloud.heaviest / 4)
        review = self.review(poses[np.argmax(log_weights)])
        ratio, peak = log_sum(log_weights) + review.penalty, float(scores.max()) + review.penalty
        return Match(prior, pose, ratio, peak, review.floor, review.excuses, review.reach)
