"""A descriptor's scores, set against those that chance gives."""

import math
from dataclasses import dataclass, field

import numpy as np
import scipy

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.layers import AerialMap, Elevation
from crossview_localiser.measurement.birdseye.whole_view.descriptors import DescriptorGrid, GridScorer
from crossview_localiser.measurement.birdseye.whole_view.warp import Overhead, lay_flat
from crossview_localiser.measurement.measurement import Effort, Region, against_chance, distinct
from crossview_localiser.measurement.sampling import Review, Sampled, Sampling
from crossview_localiser.sensors.view import View

_REACH = 6.0  # camera heights of ground that are used
_RADII = (24, 48)  # the same in pixels, at least and at most
_STRENGTHS = np.array([2.0, 3.5, 5.0])  # how many standard deviations above chance a true match may score
_WIDER_TAILS = 1.25  # chance has heavier tails than a Gaussian: trails look like other trails


class WholeView:
    is_quick, needs_mask = False, True  # it leaves out the rocks, where there is a mask

    def __init__(
        self, aerial: AerialMap, camera_height: float, descriptor: str, elevation: Elevation | None, sampling: Sampling
    ) -> None:
        self.sampling = sampling
        factor = math.ceil(_REACH * camera_height / _RADII[1] / aerial.frame.resolution - 1e-6)
        self.pixel = factor * aerial.frame.resolution
        self.radius = max(_RADII[0], round(_REACH * camera_height / self.pixel))
        self.frame, self.map_frame, self.elevation = aerial.frame.coarsened(self.pixel), aerial.frame, elevation
        self.matcher = DescriptorGrid(aerial, factor, descriptor, self.radius)
        step = self.pixel * self.matcher.spacing
        self.convergence_radius, self.efforts = 2 * self.pixel + step, (Effort(1000 * self.pixel, 0.4),)
        self.floor = float(np.hypot(0.4 * step, 0.07 * camera_height)), 0.15 * self.matcher.heading_step
        # Chance is sampled where the map has data, in a window small enough for a grid to keep.
        rng, top, left = np.random.default_rng(0), self.frame.height // 8 - 100, self.frame.width // 8 - 100
        v, u = np.nonzero(aerial.shrunk(4 * factor, top, left, 200)[..., 3] > 250)
        if not len(u):
            raise CrossviewError(f"birdseye.descriptor={descriptor} needs a map with data near its middle")
        chosen = rng.choice(len(u), 500)
        self.chance = np.column_stack([4 * (left + u[chosen]), 4 * (top + v[chosen]), rng.uniform(-np.pi, np.pi, 500)])

    def observe(self, view: View, brief: bool = False) -> "WholeViewObservation | None":
        if view.image is None:
            return None
        flat = lay_flat(view, self.radius, self.pixel)
        seen = flat.image[flat.weight > 0]
        if len(seen) < 100 or seen.std(axis=0).max() < 0.5:
            return None
        return WholeViewObservation(self, view, _Calibrated.of(self, flat))

    def to_pixels(self, poses: Array) -> Array:
        return np.column_stack([self.frame.to_uv(poses), poses[:, 2] - self.frame.origin[2]])

    def to_map(self, poses: Array) -> Array:
        return np.column_stack([self.frame.to_xy(poses[:, :2]), se2.wrap(poses[:, 2] + self.frame.origin[2])])


@dataclass(frozen=True, eq=False)
class _Calibrated:
    scorer: GridScorer
    chance: Array

    @classmethod
    def of(cls, source: WholeView, ground: Overhead) -> "_Calibrated":
        scorer = source.matcher.scorer(ground)
        return cls(scorer, scorer.scores(source.chance))

    def log_ratio(self, scores: Array) -> Array:
        def ratio(values: Array) -> Array:
            z = (values - self.chance.mean()) / (_WIDER_TAILS * self.chance.std() + 1e-9)
            return np.asarray(
                scipy.special.logsumexp(z[:, None] * _STRENGTHS - _STRENGTHS**2 / 2, axis=1, b=1 / len(_STRENGTHS))
            )

        plain = ratio(scores)
        return np.minimum(plain, against_chance(plain, ratio(self.chance)))


@dataclass(frozen=True, eq=False)
class WholeViewObservation(Sampled):
    source: WholeView
    view: View
    flat: _Calibrated
    _draped: dict[bytes, _Calibrated] = field(default_factory=dict)

    @property
    def sampling(self) -> Sampling:
        return self.source.sampling

    def log_likelihood(self, poses: Array) -> Array:
        match = self._match_near(np.median(poses, axis=0))
        return match.log_ratio(match.scorer.scores(self.source.to_pixels(poses)))

    def propose(self, prior: Gaussian) -> list[Gaussian]:
        return [self._climb(prior, self._match_near(prior.mean), 250)]

    def places(self, region: Region, effort: int) -> list[Gaussian]:
        source = self.source
        corners = se2.apply(source.map_frame.pose, np.array([[region.left, region.top], [region.right, region.bottom]]))
        pixels, scores = self.flat.scorer.peaks(
            *np.ceil(source.frame.to_uv(corners)).astype(int).ravel().clip(0).tolist()
        )
        poses = source.to_map(pixels)
        admitted = region.admits(poses[:, 2])
        poses, scores, step = poses[admitted], scores[admitted], source.pixel * source.matcher.spacing
        best = distinct(poses, scores, 2 * step + 6 * source.pixel, 0.35, 8)
        return [self._climb(Gaussian.around(poses[i], step, source.matcher.heading_step), self.flat, 60) for i in best]

    def review(self, pose: Array) -> Review:
        return Review(self.source.floor)

    def _climb(self, start: Gaussian, match: _Calibrated, count: int) -> Gaussian:
        """The peak near `start`, by drawing poses around the best of the last draw."""
        source, rng, peak = self.source, np.random.default_rng(0), start
        step = source.pixel * source.matcher.spacing
        finest = Gaussian.around(start.mean, 0.35 * step, 0.25 * source.matcher.heading_step).covariance
        for size in (count, count // 2):
            poses = peak.sample(size, rng)
            merit = match.log_ratio(match.scorer.scores(source.to_pixels(poses))) - 0.5 * start.mahalanobis(poses)
            peak = Gaussian(poses[np.argmax(merit)], peak.covariance / 9 + finest)
        # Never wider than where it started, which a well-known pose may be.
        return Gaussian(peak.mean, np.linalg.inv(np.linalg.inv(peak.covariance) + np.linalg.inv(start.covariance)))

    def _match_near(self, pose: Array) -> _Calibrated:
        """With an elevation model, the image is laid on the ground as it is around this pose."""
        source = self.source
        if source.elevation is None:
            return self.flat
        cell = np.array([6 * source.pixel, 6 * source.pixel, 0.2])
        place = np.rint(pose / cell) * cell
        if (key := place.tobytes()) not in self._draped:
            ground = lay_flat(self.view, source.radius, source.pixel, (source.elevation, place))
            self._draped[key] = _Calibrated.of(source, ground)
        return self._draped[key]
