"""Several measurements of one view as one likelihood.

Any of them may be failing on this ground, so the likelihood is a mixture over which ones work. They all look at the
same pixels, so together they sharpen a pose, but are no more evidence for it than the best of them alone.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.particles import Particles, log_sum
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.distortion import Distortion
from crossview_localiser.measurement.measurement import Depth, Observation, Pass, Region, distinct

_PLACES = 8
_WIDEST = 0.35  # radians: a peak whose headings wrap around has no true density, and would be given any weight


@dataclass(frozen=True, eq=False)
class Update:
    """What one view makes of one prior. Ratios are logarithms of how much likelier than chance the view is."""

    particles: Particles
    ratio: float
    peak: float  # the same at the best pose, which does not depend on the prior
    working: dict[int, float]  # for each measurement that saw something, the probability that it worked
    alone: dict[int, float]  # and its own ratio
    floor: Array  # the variances of x, y and yaw that no number of such views removes
    reach: float  # the largest of the reviews'
    seen: "Observations"
    is_leap: bool = False  # the pose lies where no kind of motion would have put it

    @property
    def strongest(self) -> int:
        return max(self.alone, key=self.alone.__getitem__)

    def lead(self, ample: float) -> int | None:
        """The most general measurement whose ratio is `ample`, and which can therefore do without the others."""
        return max((n for n, ratio in self.alone.items() if ratio > ample), default=None)

    def peak_as_a_newcomer(self) -> float:
        """One that compares with those of places found since: a search may have recalibrated the scores."""
        return self.seen.weigh(self.particles.poses, self.particles.log_weights, True).peak


@dataclass(frozen=True, eq=False)
class Peak:
    """A place that one measurement suggests, before any particles are drawn there."""

    pose: Gaussian
    measurement: int
    score: float  # the log-likelihood ratio at its mean

    def ratio(self, log_volume: float) -> float:
        """Roughly, under an even prior over a volume of poses."""
        return self.score - float(self.pose.log_density(self.pose.mean)) - log_volume


@dataclass(frozen=True, eq=False)
class Observations:
    """Every measurement's observation of one view, by the measurement's number, for poses of the base.

    Each is made when it is first needed. The last measurement that sees something is the most general.
    """

    sources: dict[int, Callable[[], Observation | None]]  # which keep their answers
    failure: Sequence[float]  # how probable it is that each measurement fails while another works
    viewpoint: Array
    is_brief: bool = False
    unasked: tuple[int, ...] = ()  # measurements that are taken to have failed, which can only understate a ratio

    def by(self, measurement: int) -> Observation | None:
        """`None` if it saw nothing or was not asked."""
        return source() if (source := self.sources.get(measurement)) else None

    @cached_property
    def each(self) -> dict[int, Observation]:
        return {n: seen for n in self.sources if (seen := self.by(n))}

    @cached_property
    def general(self) -> int | None:
        return next((n for n in reversed(self.sources) if self.by(n)), None)

    def only(self, measurement: int) -> "Observations":
        """Or all of them, if that one saw nothing."""
        if not self.by(measurement):
            return self
        unasked = tuple(self.sources.keys() - {measurement})
        return replace(self, sources={measurement: self.sources[measurement]}, unasked=unasked)

    def weigh(self, poses: Array, log_weights: Array, newcomer: bool) -> Update:
        cameras = se2.compose(poses, self.viewpoint)
        scores, floors, reach = {}, {}, 0.0
        for n, observation in self.each.items():
            scores[n] = observation.log_likelihood(cameras)
            review = observation.review(Particles.weighed(cameras, log_weights + scores[n]).gaussian.mean)
            scores[n] = scores[n] + review.penalty + newcomer * review.newcomer_penalty
            floors[n], reach = np.square([review.floor[0], *review.floor]), max(reach, review.reach)
        alone = {n: log_sum(log_weights + score) for n, score in scores.items()}

        teams = [team for size in range(len(scores)) for team in itertools.combinations(scores, size + 1)]
        failure = {n: self.failure[n] for n in (*scores, *self.unasked)}
        priors = np.log([math.prod(1 - p if n in team else p for n, p in failure.items()) for team in teams])
        priors -= math.log(1 - math.prod(failure.values()))
        joint = np.array([log_weights + sum(scores[n] for n in team) for team in teams]) + priors[:, None]
        evidence = np.logaddexp.reduce(joint, axis=1)
        ratio = log_sum(np.minimum(evidence, priors + [max(alone[n] for n in team) for team in teams]))
        shares = np.exp(evidence - log_sum(evidence))
        working = {n: float(sum(shares[[n in team for team in teams]])) for n in scores}
        floor = shares @ [floors[max(team, key=alone.__getitem__)] for team in teams]
        particles = Particles.weighed(poses, np.logaddexp.reduce(joint, axis=0))
        peak = max(float(score.max()) for score in scores.values())
        return Update(particles, ratio, peak, working, alone, floor, reach, self)

    def propose(self, prior: Gaussian) -> list[Gaussian]:
        camera = prior.moved(self.viewpoint)
        return self._to_base([peak for observation in self.each.values() for peak in observation.propose(camera)])

    def passes(self, region: Region, depth: Depth) -> list[tuple[int, Pass]]:
        """By measurement: those of the most general, and after its first two, one for each of the others."""

        def own(n: int) -> list[Pass]:
            return seen.passes(region, depth) if (seen := self.by(n)) else []

        def whole(n: int) -> list[Gaussian]:
            return [[], *(one() for one in own(n))][-1]

        assert self.general is not None
        general = [(self.general, one) for one in own(self.general)]
        return [*general[:2], *((n, partial(whole, n)) for n in self.sources if n < self.general), *general[2:]]

    def look_alikes(self, pose: Array, measurements: list[int], region: Region) -> list[Peak]:
        camera = se2.compose(pose, self.viewpoint)
        return best_peaks(self.peaks(n, seen.look_alikes(camera, region)) for n in measurements if (seen := self.by(n)))

    def distortion(self, pose: Array, working: dict[int, float]) -> Distortion | None:
        """By the last measurement that works and can tell."""
        camera = se2.compose(pose, self.viewpoint)
        told = (self.each[n].distortion(camera) for n in reversed(working) if working[n] > 0.9)
        return next(filter(None, told), None)

    def peaks(self, measurement: int, cameras: list[Gaussian]) -> list[Peak]:
        """The camera's poses that a measurement suggests, as it judges them."""
        seen = self.by(measurement)
        return [
            Peak(base, measurement, float(seen.log_likelihood(camera.mean[None])[0]))
            for camera in cameras
            for base in self._to_base([camera])
            if seen
        ]

    def _to_base(self, cameras: list[Gaussian]) -> list[Gaussian]:
        return [camera.moved(se2.inverse(self.viewpoint)) for camera in cameras if camera.yaw_sigma < _WIDEST]


def best_peaks(groups: Iterable[list[Peak]]) -> list[Peak]:
    """The best few that are distinct, best first."""
    peaks = list(itertools.chain(*groups))
    poses, scores = np.array([peak.pose.mean for peak in peaks]), np.array([peak.score for peak in peaks])
    apart = 3 * min((peak.pose.sigma for peak in peaks), default=0)
    return [peaks[n] for n in distinct(poses.reshape(-1, 3), scores, apart, 0.03, _PLACES)]
