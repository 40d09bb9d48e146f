"""Importance sampling: from a prediction and a view to a posterior, and the evidence for it."""

from collections.abc import Callable, Sequence

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.particles import Particles, log_sum
from crossview_localiser.filtering.steps import SLIP_SHARE, SLIP_WIDENING
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.measurement import Observation, Region, Review

_HOPELESS = 14.0  # a particle this far behind the best is not worth the next measurement's time
_WIDEST = 0.35  # radians
_OVERSHOOT = 1.35  # proposals are drawn wider than the peaks they stand for


class Evidence:
    """Every observation of one view, for poses of the base."""

    def __init__(self, observations: Sequence[Observation], viewpoint: Array) -> None:
        self.observations, self.viewpoint = observations, viewpoint

    def weigh(self, poses: Array, log_weights: Array) -> tuple[Particles, float]:
        """The posterior, and the logarithm of how much likelier than chance the view is under the prior."""
        cameras, log_weights = se2.compose(poses, self.viewpoint), log_weights.copy()
        for observation in self.observations:
            alive = log_weights > log_weights.max() - (np.inf if observation is self.observations[0] else _HOPELESS)
            log_weights[alive] += observation.log_likelihood(cameras[alive])
            log_weights[~alive] = -np.inf
        return Particles.weighed(poses, log_weights), log_sum(log_weights)

    def peaks(self, prior: Gaussian) -> list[Gaussian]:
        camera = prior.moved(self.viewpoint)
        return self._to_base([peak for observation in self.observations for peak in observation.propose(camera)])

    def search(self, region: Region) -> list[Gaussian]:
        """What later, blunter measurements suggest is sharpened by the first."""
        sharpest, *others = self.observations
        suggested = [peak for observation in others for peak in observation.search(region)]
        sharpened = [next(iter(sharpest.propose(peak)), peak) for peak in suggested]
        return self._to_base(sharpest.search(region) + sharpened)

    def _to_base(self, cameras: list[Gaussian]) -> list[Gaussian]:
        """A peak so wide that its headings wrap around has no true density, and would be given any weight."""
        return [camera.moved(se2.inverse(self.viewpoint)) for camera in cameras if camera.yaw_spread < _WIDEST]

    def review(self, pose: Array) -> Review:
        reviews = [observation.review(se2.compose(pose, self.viewpoint)) for observation in self.observations]
        tilt = next((review.tilt for review in reviews if review.tilt), None)
        support = frozenset[int]().union(*(review.support for review in reviews))
        penalty, unexplained = sum(r.penalty for r in reviews), sum(r.unexplained for r in reviews)
        return Review(penalty, support, unexplained, max(r.scatter for r in reviews), tilt)


def update(
    predicted: Particles, evidence: Evidence, counts: tuple[int, int], rng: np.random.Generator
) -> tuple[Particles, float]:
    """Weigh the predicted particles together with fresh ones drawn at the view's own peaks.

    A view can be far sharper than the particles are dense. The balance heuristic of multiple
    importance sampling lets both sets count without bias. `counts` is the fewest and most particles.
    """
    prior = predicted.gaussian
    peaks = evidence.peaks(prior.widened(1.3))
    if not peaks:
        return evidence.weigh(predicted.poses, predicted.log_weights)
    # Where the view is much sharper than the prediction, only the fresh particles matter.
    sharpening = np.sqrt(np.linalg.det(peaks[0].covariance) / np.linalg.det(prior.covariance))
    kept = predicted.resampled(int(np.clip(counts[1] * sharpening * 4, counts[0] / 3, counts[1] / 2)), rng)
    fresh, log_fresh = _draw(peaks, min(counts[1] // 2, counts[0] * (1 + len(peaks)) // 3), rng)
    poses = np.concatenate([kept.poses, fresh])
    core = Gaussian(prior.mean, prior.covariance / (1 + SLIP_SHARE * SLIP_WIDENING**2 / 2))
    log_prior = np.logaddexp(
        np.log(1 - SLIP_SHARE) + core.log_density(poses),
        np.log(SLIP_SHARE) + core.widened(SLIP_WIDENING).log_density(poses),
    )
    log_drawn = np.logaddexp(np.log(len(kept.poses)) + log_prior, log_fresh(poses))
    return evidence.weigh(poses, log_prior - log_drawn)


def birth(
    peak: Gaussian, log_volume: float, evidence: Evidence, count: int, rng: np.random.Generator
) -> tuple[Particles, float]:
    """The posterior around one peak, when the rover could be anywhere in a volume of poses."""
    poses, log_drawn = _draw([peak], count, rng)
    return evidence.weigh(
        poses, np.minimum(-log_volume - log_drawn(poses), -np.log(count))
    )  # a prior sums to 1 at most


def _draw(peaks: list[Gaussian], count: int, rng: np.random.Generator) -> tuple[Array, Callable[[Array], Array]]:
    """Poses around the peaks, half for the first; and the log of their expected number a unit of volume."""
    rest = max(2, count // (2 * max(1, len(peaks) - 1)))
    shares = [(peak.widened(_OVERSHOOT), rest) for peak in peaks]
    shares[0] = (shares[0][0], max(2, count - rest * (len(peaks) - 1)))

    def log_intensity(poses: Array) -> Array:
        return np.asarray(np.logaddexp.reduce([np.log(n) + peak.log_density(poses) for peak, n in shares]))

    return np.concatenate([peak.sample(n, rng) for peak, n in shares]), log_intensity
