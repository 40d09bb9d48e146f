"""The measurement update, by importance sampling.

A view can be far sharper than particles are dense. So poses are drawn both from the prediction and at the view's own
peaks, and the balance heuristic of multiple importance sampling lets both sets count without bias.
"""

from dataclasses import replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.fusion import Observations, Update
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.motion.steps import Mixture

_OVERSHOOT = 1.35  # proposals are drawn wider than the peaks they stand for
_STRAINED, _LEAP = 4.0, 8.0  # squared Mahalanobis distances
_AMPLE = 8.0  # a log-likelihood ratio


def update(
    prior: Mixture,
    observations: Observations,
    counts: tuple[int, int],
    proven: bool,
    expected: float,
    rng: np.random.Generator,
) -> Update:
    """`counts` is the fewest and most particles.

    Peaks are sought from the prior's likeliest part. If the view then falls well short of the `expected`
    log-likelihood ratio, or strains at that part, they are sought from the widest part too.
    """
    likeliest, widest = (max(prior, key=key)[1] for key in (lambda part: part[0], lambda part: part[1].sigma))
    peaks = observations.propose(likeliest.widened(1.3))
    result = _weighed(prior, likeliest, peaks, observations, counts, proven, rng)
    strained = likeliest.mahalanobis(result.particles.gaussian.mean) > _STRAINED
    if widest is likeliest or expected == -np.inf or (result.ratio > max(0.7 * expected, _AMPLE) and not strained):
        return result
    peaks += [peak for peak in observations.propose(widest) if not any(peak.overlaps(old, 1) for old in peaks)]
    result = _weighed(prior, likeliest, peaks, observations, counts, proven, rng)
    return replace(result, is_leap=all(part.mahalanobis(result.particles.gaussian.mean) > _LEAP for _, part in prior))


def _weighed(
    prior: Mixture,
    likeliest: Gaussian,
    peaks: list[Gaussian],
    observations: Observations,
    counts: tuple[int, int],
    proven: bool,
    rng: np.random.Generator,
) -> Update:
    # Where the view is much sharper than the prediction, only the poses at its peaks matter.
    sharpest = min((np.linalg.det(peak.covariance) for peak in peaks), default=np.inf)
    share = 4 * np.sqrt(sharpest / np.linalg.det(likeliest.covariance))
    predicted = np.clip(counts[1] * share, counts[0] / 3, counts[1] / (2 if peaks else 1))
    roots = np.sqrt([probability for probability, _ in prior])  # so that the unlikely parts are tried too
    draws = [(round(predicted * root / roots.sum()), part) for root, (_, part) in zip(roots, prior, strict=True)]
    poses, log_drawn = _draw(draws + _around(peaks, min(counts[1] // 2, counts[0] * (1 + len(peaks)) // 3)), rng)
    return observations.weigh(poses, log_density(prior, poses) - log_drawn, newcomer=not proven)


def birth(
    peaks: list[Gaussian], log_volume: float, observations: Observations, count: int, rng: np.random.Generator
) -> Update:
    """The posterior around the peaks at one place, when the rover could be anywhere in a volume of poses."""
    poses, log_drawn = _draw(_around(peaks, count), rng)
    # However wide the peak, a prior sums to 1 at most.
    return observations.weigh(poses, np.minimum(-log_volume - log_drawn, -np.log(len(poses))), newcomer=True)


def log_density(mixture: Mixture, poses: Array) -> Array:
    return np.asarray(np.logaddexp.reduce([np.log(weight) + part.log_density(poses) for weight, part in mixture]))


def _around(peaks: list[Gaussian], count: int) -> list[tuple[int, Gaussian]]:
    return [(max(2, count // len(peaks)), peak.widened(_OVERSHOOT)) for peak in peaks]


def _draw(draws: list[tuple[int, Gaussian]], rng: np.random.Generator) -> tuple[Array, Array]:
    """Poses, and at each the log of their expected number a unit of volume."""
    poses = np.concatenate([part.sample(count, rng) for count, part in draws])
    poses[:, 2] = se2.wrap(poses[:, 2])
    return poses, log_density([(count, part) for count, part in draws if count], poses)
