"""The bird's-eye measurement: a matcher's scores, set against those that chance gives."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import logsumexp

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.maps import AerialMap, Elevation
from crossview_localiser.measurement.birdseye.correlation import Correlation
from crossview_localiser.measurement.birdseye.descriptors import DescriptorGrid
from crossview_localiser.measurement.birdseye.warp import Overhead, Scorer, lay_flat
from crossview_localiser.measurement.measurement import Region, Review, against_chance, distinct, ground_support
from crossview_localiser.view import View

_REACH = 6.0  # camera heights of ground that are used
_RADII = (24, 48)  # the same in pixels, at least and at most
MAX_PIXELS = 25_000_000
_STRENGTHS = np.array([2.0, 3.5, 5.0])  # how many standard deviations above chance a true match may score
_WIDER_TAILS = 1.25  # chance has heavier tails than a Gaussian: trails look like other trails


class Birdseye:
    def __init__(self, aerial: AerialMap, camera_height: float, descriptor: str, elevation: Elevation | None) -> None:
        self.pixel = max(aerial.frame.resolution, _REACH * camera_height / _RADII[1])
        self.radius = max(_RADII[0], round(_REACH * camera_height / self.pixel))
        if aerial.frame.size.prod() / self.pixel**2 > MAX_PIXELS:
            side = MAX_PIXELS**0.5 * self.pixel
            raise CrossviewError(
                f"with this camera, birdseye takes maps of up to {side:.0f} x {side:.0f} m: crop the map"
            )
        rgba, self.frame = aerial.coarsened(self.pixel)
        whole = Overhead(rgba[..., :3], (rgba[..., 3] > 250).astype(np.float32))
        self.matcher = (
            Correlation(whole) if descriptor == "correlation" else DescriptorGrid(whole, descriptor, self.radius)
        )
        self.elevation, self.map_frame, self.is_quick = elevation, aerial.frame, descriptor == "correlation"
        step = self.pixel * self.matcher.spacing
        self.precision, self.floor = (
            2 * self.pixel + step,
            (float(np.hypot(0.4 * step, 0.07 * camera_height)), 0.15 * self.matcher.heading_step),
        )
        self.search_side = 1000 * self.pixel
        # Chance is sampled where the map has data, in a window small enough for a grid to keep.
        rng = np.random.default_rng(0)
        v, u = np.nonzero(whole.weight[::4, ::4] > 0)
        if not len(u):
            raise CrossviewError("the map holds no data")
        central = np.argsort(np.maximum(abs(u - np.median(u)), abs(v - np.median(v))), kind="stable")[: 200**2]
        chosen = rng.choice(central, 500)
        self.chance = np.column_stack([4 * u[chosen], 4 * v[chosen], rng.uniform(-np.pi, np.pi, len(chosen))])

    def observe(self, view: View) -> "BirdseyeObservation | None":
        if view.image is None:
            return None
        flat = lay_flat(view, self.radius, self.pixel)
        seen = flat.image[flat.weight > 0]
        if len(seen) < 100 or seen.std(axis=0).max() < 0.5:
            return None
        return BirdseyeObservation(self, view, _Calibrated.of(self, flat))

    def to_pixels(self, poses: Array) -> Array:
        return np.column_stack([self.frame.to_uv(poses), poses[:, 2] - self.frame.origin[2]])

    def to_map(self, poses: Array) -> Array:
        return np.column_stack([self.frame.to_xy(poses[:, :2]), se2.wrap(poses[:, 2] + self.frame.origin[2])])


@dataclass(frozen=True, eq=False)
class _Calibrated:
    scorer: Scorer
    chance: Array

    @classmethod
    def of(cls, source: Birdseye, ground: Overhead) -> "_Calibrated":
        scorer = source.matcher.scorer(ground)
        return cls(scorer, scorer.scores(source.chance))

    def log_ratio(self, scores: Array) -> Array:
        def ratio(values: Array) -> Array:
            z = (values - self.chance.mean()) / (_WIDER_TAILS * self.chance.std() + 1e-9)
            return np.asarray(logsumexp(z[:, None] * _STRENGTHS - _STRENGTHS**2 / 2, axis=1, b=1 / len(_STRENGTHS)))

        plain = ratio(scores)
        return np.minimum(plain, against_chance(plain, ratio(self.chance)))


@dataclass(frozen=True, eq=False)
class BirdseyeObservation:
    source: Birdseye
    view: View
    flat: _Calibrated
    _draped: list[tuple[Array, _Calibrated]] = field(default_factory=list)

    def log_likelihood(self, poses: Array) -> Array:
        match = self._match_near(poses[0])
        return match.log_ratio(match.scorer.scores(self.source.to_pixels(poses)))

    def propose(self, prior: Gaussian) -> list[Gaussian]:
        return [self._climb(prior, self._match_near(prior.mean), 250)]

    def search(self, region: Region) -> list[Gaussian]:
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
        return Review(support=ground_support(pose, self.source.radius * self.source.pixel / 2))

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
        for place, match in self._draped:
            x, y, yaw = se2.difference(pose, place)
            if np.hypot(x, y) < 6 * source.pixel and abs(yaw) < 0.2:
                return match
        ground = lay_flat(self.view, source.radius, source.pixel, (source.elevation, pose))
        self._draped.append((pose, _Calibrated.of(source, ground)))
        return self._draped[-1][1]
