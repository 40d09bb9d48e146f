"""The bird's-eye measurement: the view's embedding against the map's, with the ground's shape fitted."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import look_up
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.layers import AerialMap, Elevation
from crossview_localiser.measurement.birdseye import projection
from crossview_localiser.measurement.birdseye.atlas import Atlas
from crossview_localiser.measurement.birdseye.blocks import cut_blocks, random_patches
from crossview_localiser.measurement.birdseye.features import Embedder, conditioned
from crossview_localiser.measurement.birdseye.fitting import Fit, Fitter
from crossview_localiser.measurement.birdseye.layout import lay_out
from crossview_localiser.measurement.birdseye.search import Guesses, guess_poses
from crossview_localiser.measurement.distortion import Distortion
from crossview_localiser.measurement.measurement import Region, Review, distinct
from crossview_localiser.sensors.view import View

_FINEST, _COARSEST = 100, 3.4  # pixels a camera height, between which the pyramid's levels lie
_REGION = 90.0  # camera heights a side
_SMALL, _LARGE = 330, 800  # pixels a side of a region, at the first level that is searched and at the last
_SIFTED, _FITS, _PLACES = 100, 12, 6  # of a search's guesses: those fitted roughly, in full, and given
_DECISIVE = 3.0  # times the next best place's score: a finer level need not be searched
_OVERCONFIDENCE = 1.2, 3.0  # at least, and before any search has measured it
_BEYOND_THE_FIT = -8.0  # the log-likelihood ratio of a pose that no fit has reached


class Birdseye:
    is_quick = True

    def __init__(
        self, aerial: AerialMap, camera_height: float, embedder: Embedder, elevation: Elevation | None
    ) -> None:
        self.frame, self.embedder, self.elevation = aerial.frame, embedder, elevation
        pixels = camera_height / self.frame.resolution
        first = max(0, math.ceil(math.log2(pixels / _FINEST)))
        last = max(first, math.floor(math.log2(pixels / _COARSEST)))
        self.atlas = Atlas(aerial, embedder, [2**power for power in range(first, last + 1)])
        self.origin = se2.compose(self.frame.pose, np.array([0, self.frame.size[1], 0]))
        self.convergence_radius = 0.3 * camera_height + self.frame.resolution
        # Under another sun, all shading moves one way.
        self.floor = float(np.hypot(0.004 * camera_height, 0.35 * self.atlas.pixels[0])), 0.002
        self.search_side = max(_REGION * camera_height, _SMALL * self.atlas.pixels[-1])
        self.overconfidence = _OVERCONFIDENCE[1]
        """What scores are divided by. Blocks count as independent, which one stone seen at four levels is not."""

    def observe(self, view: View) -> "BirdseyeObservation | None":
        mount = Mount(*np.round([view.mount.height, view.mount.pitch, view.mount.roll], 4).tolist())
        if view.image is None or not (layout := lay_out(view.camera, mount, self.atlas.pixels)):
            return None
        chain = projection.mip_chain(view.image, view.visible)
        pictures = np.stack([conditioned(projection.project(chain, table)) for table in layout.tables])
        vectors = self.embedder.ground(np.concatenate([pictures, layout.geometry], axis=1)).transpose(0, 2, 3, 1)
        blocks = cut_blocks(layout, vectors, self.patches)
        if blocks.chance.max() < 0.01:
            return None
        return BirdseyeObservation(self, vectors, Fitter(view, layout, blocks, self.atlas, self.elevation, self.origin))

    @cached_property
    def patches(self) -> list[Array]:
        return [random_patches(self.atlas, level) for level in range(len(self.atlas.pixels))]


@dataclass(frozen=True, eq=False)
class BirdseyeObservation:
    source: Birdseye
    vectors: Array  # (levels, rows, columns, channels)
    fitter: Fitter
    fits: list[Fit] = field(default_factory=list)

    def log_likelihood(self, poses: Array) -> Array:
        if not self.fits:
            offsets, least = se2.difference(poses, poses[0]), Gaussian.around(poses[0], *self.source.floor)
            self.propose(Gaussian(poses[0] + offsets.mean(axis=0), np.cov(offsets.T, ddof=0) + least.covariance))
        local, scores = se2.between(self.source.origin, poses) / self._units, np.full(len(poses), _BEYOND_THE_FIT)
        for fit in self.fits:
            if np.abs(local[:, :2] - fit.posterior.mean[:2]).min(axis=0).max() < 5 * fit.prior.sigma:
                # Where the view leaves a direction free, the fit says nothing beyond the ground that it tried.
                beyond = 0.5 * (fit.prior.mahalanobis(local) - fit.prior.mahalanobis(fit.posterior.mean) - 9).clip(0)
                excess = max(fit.ratio, 0) * (1 - 1 / self.source.overconfidence)
                scores = np.maximum(scores, np.minimum(fit.log_likelihood(local), fit.height + 1) - beyond - excess)
        return scores

    def propose(self, prior: Gaussian) -> list[Gaussian]:
        local = prior.seen_from(self.source.origin).scaled(1 / self._units)
        self.fits.append(self.fitter.fit(self.fitter.prior(local), local))
        return [self._in_map(self.fits[-1])]

    def search(self, region: Region) -> list[Gaussian]:
        """From a level at which the region is small, to ever finer ones until one place stands out."""
        source, area = self.source, region.area
        fits: list[Fit] = []
        for level in self._levels(region):
            tilts = 5 if math.sqrt(area) / source.atlas.pixels[level] < 1.3 * _SMALL else 1
            fits = self._best(fits + self._fitted(self._guesses(self.vectors[level], region, level, tilts), level))
            if len(fits) > 1 and fits[0].ratio > _DECISIVE * max(fits[1].ratio, 10):
                break
        # The best place may be true and the next its look-alike. The third shows what a coincidence scores here,
        # which should be less than the log of the number of places that were tried.
        if len(fits) > 2:
            tried = math.log(area / self._units[0] ** 2 * 2 * np.pi) + fits[2].prior.log_density(fits[2].posterior.mean)
            source.overconfidence = max(_OVERCONFIDENCE[0], fits[2].ratio / max(float(tried) - 2, 2.0))
        self.fits.extend(fits)
        return [self._in_map(fit) for fit in fits if region.admits(fit.posterior.mean[2] + source.origin[2])]

    def look_alikes(self, pose: Array, region: Region) -> list[Gaussian]:
        """A search with the map's own embedding in place of the view's, which needs no tilt and has no noise."""
        layout, level = self.fitter.layout, self._levels(region)[0]
        local = se2.between(self.source.origin, pose) / self._units * (layout.scales[level], layout.scales[level], 1)
        uv = se2.apply(local, projection.grid_points(layout.centres[level], self.vectors.shape[1:], 1)) * (1, -1) - 0.5
        (left, top), (right, bottom) = np.floor([uv.min(axis=(0, 1)), uv.max(axis=(0, 1)) + 2]).astype(int)
        halves = np.dsplit(self.source.atlas.window(level, top, bottom, left, right), 2)
        mapped = np.dstack([look_up(half, uv - (left, top)) for half in halves])
        mapped *= self.vectors[level].any(axis=2)[..., None]
        guesses = self._guesses(mapped, region, level, 1)
        if guesses is None:
            return []
        best = distinct(guesses.poses, -np.arange(len(guesses.poses)), 1.0, 0.25, 4)
        starts = (
            Gaussian.around(guesses.poses[n], 0.2, 0.04).scaled(self._units).placed(self.source.origin) for n in best
        )
        return [peak for start in starts for peak in self.propose(start)]

    def review(self, pose: Array) -> Review:
        return Review(self.source.floor)

    def distortion(self, pose: Array) -> Distortion:
        return self.fitter.distortion(se2.between(self.source.origin, pose) / self._units)

    def _levels(self, region: Region) -> range:
        """Those at which a region can be searched, from the coarsest."""
        sides = math.sqrt(region.area) / np.array(self.source.atlas.pixels)
        first = min(int((sides >= _SMALL).sum()), len(sides) - 1)
        return range(first, min(first, int((sides > _LARGE).sum())) - 1, -1)

    def _guesses(self, vectors: Array, region: Region, level: int, tilts: int) -> Guesses | None:
        source, layout, top = self.source, self.fitter.layout, self.source.frame.size[1]
        edges = np.array([top - region.top, top - region.bottom, region.left, region.right])
        window = np.rint(edges / source.atlas.pixels[level]).astype(int)
        headings = region.yaw and (region.yaw[0] - source.origin[2], 3 * region.yaw[1] + 0.1)
        grid = vectors, layout.centres[level], layout.scales[level]
        return guess_poses(grid, source.atlas, level, window, headings, tilts)

    def _fitted(self, guesses: Guesses | None, level: int) -> list[Fit]:
        """One quick sweep over the coarser levels sifts the guesses."""
        if guesses is None:
            return []
        pivots = np.column_stack([se2.apply(guesses.poses, guesses.pivot), guesses.poses[:, 2]])
        chosen = distinct(pivots, -np.arange(len(pivots)), 2 * guesses.sigmas[0], 2 * guesses.sigmas[1], _SIFTED)
        starts = [self.fitter.guessed(guesses, index) for index in chosen]
        ratios, states = zip(*(self.fitter.match(start, 1, -5.0, max(level - 1, 0)) for start in starts), strict=True)
        best = distinct(np.array([state[:3] for state, _ in states]), np.array(ratios), 0.1, 0.03, _FITS)
        return [self.fitter.fit(starts[n], Gaussian.around(starts[n][0][:3], 0.5, 0.15)) for n in best]

    def _best(self, fits: list[Fit]) -> list[Fit]:
        poses, ratios = np.array([fit.posterior.mean for fit in fits]), np.array([fit.ratio for fit in fits])
        return [fits[n] for n in distinct(poses.reshape(-1, 3), ratios, 1.0, 0.25, _PLACES)]

    def _in_map(self, fit: Fit) -> Gaussian:
        return fit.posterior.scaled(self._units).placed(self.source.origin)

    @cached_property
    def _units(self) -> Array:
        return np.array([self.fitter.view.mount.height] * 2 + [1.0])
