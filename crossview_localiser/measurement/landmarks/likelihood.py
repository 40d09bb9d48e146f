"""The landmark measurement: metres and the map's frame outside, the kernels' units inside."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.layers import Elevation, LaterRocks, RockMap
from crossview_localiser.measurement.distortion import LOOSE, Distortion, exchange
from crossview_localiser.measurement.landmarks import matching
from crossview_localiser.measurement.landmarks.blobs import Blobs, find_blobs
from crossview_localiser.measurement.landmarks.catalogue import Catalogue, build_catalogue
from crossview_localiser.measurement.landmarks.guesses import copies, guess_poses, rocks_within
from crossview_localiser.measurement.landmarks.matching import NEVER, Bar
from crossview_localiser.measurement.measurement import Effort, Region, distinct
from crossview_localiser.measurement.sampling import Review, Sampled, Sampling
from crossview_localiser.sensors.view import View
from crossview_localiser.threads import in_parallel

# Guesses that are tried and that are kept, and the gain that is asked of each blob. That saves much among pebbles too
# small for the map, where a wrong guess loses nothing, but it also drops some true guesses.
_SEARCH = (3000, 20, 0.3), (16_000, 80, 0.0)
_TRACKING_GUESSES = 600
_BATCH = 64  # poses for a thread, at least
_OWN_SLOPE = 0.035, 0.04, 0.008  # sigmas of tilt and curvature under which a valley is not taken for a bent mount
_TELLING = 8  # fewer matches may be just those that happen to suit a wrong calibration
_BEYOND_RIVALS = 12.0  # a prediction that grows into a fit this good needs no other guesses
# How likely a plain rock of the map is to be missing from the mask, and the prior on that: some maps are full of
# craters and weeds that pass for rocks from above.
_MISSED, _MISSED_PRIOR = np.array([0.4, 0.9]), np.array([0.8, 0.2])
# Rocks that the map could not show cost a pose nothing, so a search is drawn to places with such excuses,
# like the map's edge. Until a place is believed, each such excuse counts against it.
_EXCUSE = -0.3


class Landmarks:
    is_quick = True

    def __init__(
        self,
        rocks: RockMap | LaterRocks,
        camera_height: float,
        elevation: Elevation | None,
        sampling: Sampling,
        threads: int = 1,
    ) -> None:
        self._rocks, self.origin, self.elevation = rocks, rocks.frame.pose, elevation
        self.units, self.sampling, self.threads = np.array([camera_height, camera_height, 1.0]), sampling, threads
        self.convergence_radius = 0.3 * camera_height + rocks.frame.resolution
        self.floor = float(np.hypot(0.004 * camera_height, 0.13 * rocks.frame.resolution)), 0.001
        self.efforts = Effort(64 * camera_height, 0.04), Effort(64 * camera_height, 0.2, is_quick=False)

    @property
    def needs_mask(self) -> bool:
        """Not until it has the map's rocks."""
        return not (isinstance(self._rocks, LaterRocks) and self._rocks.are_awaited)

    @cached_property
    def catalogue(self) -> Catalogue:
        rocks = self._rocks.get() if isinstance(self._rocks, LaterRocks) else self._rocks
        return build_catalogue(rocks, self.units[0], self.elevation)

    def observe(self, view: View, brief: bool = False) -> "LandmarkObservation | None":
        if not self.needs_mask:
            return None
        if view.mount.is_steep:
            return None  # a blob is taken for the side of a rock
        blobs = find_blobs(view, self.catalogue.smallest * self.units[0] / view.mount.height)
        # On a mast that rises and falls, a drop stands for another range than at the catalogue's height.
        blobs = blobs._replace(drop=blobs.drop * self.units[0] / view.mount.height)
        return LandmarkObservation(self, view, blobs) if len(blobs.drop) else None


@dataclass(frozen=True, eq=False)
class LandmarkObservation(Sampled):
    source: Landmarks
    view: View
    blobs: Blobs

    @property
    def sampling(self) -> Sampling:
        return self.source.sampling

    def log_likelihood(self, poses: Array) -> Array:
        return self._score(se2.between(self.source.origin, poses) / self.source.units)

    def propose(self, prior: Gaussian) -> list[Gaussian]:
        local = prior.seen_from(self.source.origin).scaled(1 / self.source.units)
        poses, covariances = local.mean[None].copy(), local.covariance[None].copy()
        if self._grow(poses, covariances)[0] > _BEYOND_RIVALS and local.sigma < 0.3:
            return self._polish(poses, covariances, local, 1)
        low, high = local.mean[:2] - 3.5 * local.sigma, local.mean[:2] + 3.5 * local.sigma
        guesses, spreads = self._guess(low, high, local, _TRACKING_GUESSES, 8)
        guesses, spreads = _product(local, guesses, spreads)
        return self._polish(np.concatenate([poses, guesses]), np.concatenate([covariances, spreads]), local, 4)

    def places(self, region: Region, effort: int) -> list[Gaussian]:
        guesses, kept, gain = _SEARCH[effort]
        low, high = self._corners(region)
        prior = None
        if region.yaw is not None:
            middle = np.append((low + high) / 2, region.yaw[0] - self.source.origin[2])
            prior = Gaussian.around(middle, float((high - low).max()), region.yaw[1])
        found = self._polish(*self._guess(low, high, prior, guesses, kept, gain), None, 8)
        # A pose that gets only one group of rocks right can also beat chance, and the true one is then nearby.
        for best in found[:1]:
            nearby = self.propose(Gaussian.around(best.mean, 1.5 * self.source.units[0], 0.3))[:1]
            found += [place for place in nearby if not place.overlaps(best, 3)]
        return [place for place in found if region.admits(place.mean[2])]

    def copies(self, pose: Array, region: Region) -> list[Gaussian]:
        local, (low, high) = se2.between(self.source.origin, pose) / self.source.units, self._corners(region)
        matches = self._fit(local[None], np.zeros((1, 3, 3)))[2]
        poses = copies(self.source.catalogue, matches[matches >= 0], local, low, high)
        poses = poses[distinct(poses, -np.arange(len(poses)), 0.3, 0.05, 6)]
        return self._polish(poses, np.tile(np.diag([0.03, 0.03, 0.01]) ** 2, (len(poses), 1, 1)), None, 3)

    def review(self, pose: Array) -> Review:
        rocks, local = self.source.catalogue, se2.between(self.source.origin, pose) / self.source.units
        _, (state,), (matches,) = self._fit(local[None], np.zeros((1, 3, 3)))
        unmatched = np.setdiff1d(rocks_within(rocks, state[:2] - 9, state[:2] + 9), matches)
        # Shadows that scatter the map's rocks also drag them all one way, by about as much.
        floor = float(np.hypot(self.source.floor[0], self._scatter(matches, state))), self.source.floor[1]
        missed = float(np.log(_MISSED_PRIOR @ _MISSED ** self._missing(unmatched, state)))
        ranges = np.hypot(*(rocks.xy[matches[matches >= 0]] - state[:2]).T) * self.source.units[0]
        excuses = _EXCUSE * int((matches == matching.EXCUSED).sum())
        return Review(floor, missed, excuses, float(np.median(ranges)) if len(ranges) else 0.0)

    def distortion(self, pose: Array) -> Distortion | None:
        local = se2.between(self.source.origin, pose) / self.source.units
        matches = self._fit(local[None], np.zeros((1, 3, 3)))[2]
        if (matches >= 0).sum() < 4:
            return None
        mean, sigmas = np.pad(local, (0, matching.STATES - 3)), np.array([*_OWN_SLOPE, *self._sigmas[3:-1], LOOSE])
        loose, prior = ((mean, np.diag(np.square([0.3, 0.3, 0.05, *sigmas[:-1], last]))) for last in (LOOSE, 1e-3))
        # A wrong lens can mislead the matching itself, so that is also done afresh from a squeeze either way.
        states, covariances = np.tile(mean, (3, 1)), np.tile(loose[1], (3, 1, 1))
        states[1:, matching.SQUEEZE], matches = (
            (-2 * LOOSE, 2 * LOOSE),
            np.pad(matches, ((0, 2), (0, 0)), constant_values=-1),
        )
        starts, grounds = states.copy(), self._grounds(states[:, :3])
        matching.fit(self.blobs, self.source.catalogue, states, covariances, sigmas, grounds, matches, NEVER)
        best = int(np.argmax((matches >= 0).sum(axis=1) - np.array([0, 2, 2])))
        if (matches[best] >= 0).sum() < _TELLING:
            return None
        posterior = exchange((states[best], covariances[best]), (starts[best], loose[1]), prior)[1]
        effects = np.zeros((matching.STATES, 4))
        effects[[matching.HEIGHT, matching.AHEAD, matching.LEFT, matching.SQUEEZE], range(4)] = -1, -1, -1, 1
        return Distortion.of(prior, posterior, effects, self.source.units[0])

    @cached_property
    def _sigmas(self) -> Array:
        """Of the errors that all blobs share, from `matching.AHEAD` on."""
        return np.array(
            [0.028, 0.035, 0.0012, 0.05, 0.3 * self.source.catalogue.pixel + 0.003, 0.4 * self.blobs.pixel, 0]
        )

    def _corners(self, region: Region) -> Array:
        return np.array([[region.left, region.bottom], [region.right, region.top]]) / self.source.units[0]

    def _scatter(self, matches: Array, state: Array) -> float:
        whole = (matches >= 0) & ~self.blobs.cut.any(axis=1)
        x, y = (self.source.catalogue.xy[matches[whole]] - state[:2]).T
        bearing = state[matching.YAW] + self.blobs.bearing[whole]
        aside = np.abs(y * np.cos(bearing) - x * np.sin(bearing))
        return float(np.median(aside) * self.source.units[0]) if len(aside) > 3 else 0.0

    def _missing(self, candidates: Array, state: Array) -> int:
        """How many of these rocks should be plain to see, yet have nothing in the mask near them."""
        rocks, mask = self.source.catalogue, self.view.mask
        xy = se2.between(state[:3], np.column_stack([rocks.xy[candidates], 0 * candidates]))[:, :2]
        distance, radius = np.hypot(*xy.T), rocks.radius[candidates]
        fall = self.view.mount.height / self.source.units[0] + xy @ state[[matching.AHEAD, matching.LEFT]]
        uv = self.view.pixels(np.column_stack([xy, 0.3 * radius - fall]))
        half = radius / distance / self.blobs.pixel
        inside = ((uv > half[:, None]) & (uv < np.array(mask.shape[::-1]) - half[:, None])).all(axis=1)
        plain = inside & (distance < 9) & (half > 3) & (radius > 2.5 * rocks.pixel)
        tall, missing = 0.04 / self.blobs.pixel, 0
        for (u, v), wide in zip(uv[plain], half[plain], strict=True):
            window = np.s_[max(0, int(v - wide - tall)) : int(v + wide + tall), int(u - wide) : int(u + wide)]
            hidden = self.view.visible is not None and not self.view.visible[window].all()
            missing += not (hidden or mask[window].any())
        return missing

    def _guess(
        self, low: Array, high: Array, prior: Gaussian | None, tries: int, kept: int, gain: float = 0.0
    ) -> tuple[Array, Array]:
        poses, covariances, pairs = guess_poses(self.blobs, self.source.catalogue, low, high, prior, tries)
        # The fewer the guesses, the longer each can afford to go on through clutter.
        scores = self._grow(poses, covariances, pairs, (-3.0 * max(1, tries / 2 / (len(poses) + 1)), gain))
        if prior is not None:
            scores -= 0.5 * Gaussian(prior.mean, prior.covariance + np.diag([0.1, 0.1, 0.003])).mahalanobis(poses)
        best = distinct(poses, scores, 0.15, 0.03, kept)
        return poses[best], covariances[best]

    def _polish(self, poses: Array, covariances: Array, prior: Gaussian | None, most: int) -> list[Gaussian]:
        """Fit again from each fit, as its first matches were made in ignorance, then rank by evidence."""
        for _ in range(2):
            covariances = 6 * covariances
            if prior is not None:
                poses, covariances = _product(prior, poses, covariances)
            self._grow(poses, covariances)
        scores = self._score(poses) + 0.5 * np.linalg.slogdet(covariances)[1]
        if prior is not None:
            scores -= 0.5 * prior.mahalanobis(poses)
        units, best = self.source.units, distinct(poses, scores, 0.08, 0.015, most)
        if prior is not None:
            best = [index for index in best if scores[index] > scores[best[0]] - 7]
        return [Gaussian(poses[i], covariances[i]).scaled(units).placed(self.source.origin) for i in best]

    def _grow(self, poses: Array, covariances: Array, pairs: Array | None = None, give_up: Bar = NEVER) -> Array:
        """Fit poses in place and score them. Rows of `pairs` are a blob, its rock, another blob and its rock."""
        scores, states, _ = self._fit(poses, covariances, pairs, give_up)
        poses[:] = states[:, :3]
        return scores

    def _score(self, poses: Array) -> Array:
        return self._fit(poses, np.zeros((len(poses), 3, 3)))[0]

    def _fit(
        self, poses: Array, covariances: Array, pairs: Array | None = None, give_up: Bar = NEVER
    ) -> tuple[Array, Array, Array]:
        states, matches = np.zeros((len(poses), matching.STATES)), np.full((len(poses), len(self.blobs.drop)), -1)
        states[:, :3] = poses
        if pairs is not None:
            np.put_along_axis(matches, pairs[:, ::2], pairs[:, 1::2], axis=1)
        rocks, grounds, threads = self.source.catalogue, self._grounds(poses), self.source.threads
        size = max(_BATCH, -(-len(poses) // (4 * threads)))

        def fit(at: slice) -> Array:
            return matching.fit(
                self.blobs, rocks, states[at], covariances[at], self._sigmas, grounds[at], matches[at], give_up
            )

        batches = [slice(first, first + size) for first in range(0, max(len(poses), 1), size)]
        return np.concatenate(in_parallel(fit, batches, threads)), states, matches

    def _grounds(self, poses: Array) -> Array:
        """The height under each pose and, where no IMU gives the deck's lean, the ground's gradient."""
        grounds = np.full((len(poses), 3), np.nan)
        source = self.source
        if source.elevation is not None:
            unturned = se2.compose(source.origin, poses * source.units * (1, 1, 0))
            grounds[:, 0] = source.elevation.at(unturned) / source.units[0]
            if self.view.attitude is None:
                grounds[:, 1:] = source.elevation.slope(unturned, source.units[0] / 2)
        return grounds


def _product(prior: Gaussian, means: Array, covariances: Array) -> tuple[Array, Array]:
    """Each of several Gaussians multiplied by the prior."""
    gain = covariances @ np.linalg.inv(covariances + prior.covariance)
    means = means + (gain @ se2.difference(prior.mean, means)[..., None])[..., 0]
    covariances = covariances - gain @ covariances
    return means, np.ascontiguousarray(covariances + covariances.transpose(0, 2, 1)) / 2
