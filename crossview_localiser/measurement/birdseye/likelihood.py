"""The bird's-eye measurement: the view's embedding against the map's, with the ground's shape fitted."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.layers import AerialMap, Elevation
from crossview_localiser.measurement.birdseye import projection
from crossview_localiser.measurement.birdseye.atlas import Atlas
from crossview_localiser.measurement.birdseye.blocks import Patches, cut_blocks, random_patches
from crossview_localiser.measurement.birdseye.features import Embedder, conditioned
from crossview_localiser.measurement.birdseye.fitting import Fit, Fitter
from crossview_localiser.measurement.birdseye.guesses import Index
from crossview_localiser.measurement.birdseye.layout import lay_out
from crossview_localiser.measurement.birdseye.search import SIDE, Trial, ViewSearch, Window
from crossview_localiser.measurement.distortion import Distortion
from crossview_localiser.measurement.measurement import Depth, Pass, Region, Review
from crossview_localiser.sensors.view import View

_FINEST, _COARSEST = 100, 3.4  # pixels a camera height, between which the pyramid's levels lie
_REGION = 90.0  # camera heights a side
_OVERCONFIDENCE = 1.2, 3.0  # at least, and before any search has measured it
_FADING = 0.98  # of that, with each pass that finds no worse
_BRIEF = 2  # levels: the finest give all the sharpness, and the others only a wider basin
_BRIEF_PATCHES = 64
_BEYOND_THE_FIT = -8.0  # the log-likelihood ratio of a pose that no fit has reached


class Birdseye:
    is_quick = True

    def __init__(
        self, aerial: AerialMap, camera_height: float, embedder: Embedder, elevation: Elevation | None, threads: int
    ) -> None:
        self.frame, self.embedder, self.elevation, self.threads = aerial.frame, embedder, elevation, threads
        pixels = camera_height / self.frame.resolution
        first = max(0, math.ceil(math.log2(pixels / _FINEST)))
        last = max(first, math.floor(math.log2(pixels / _COARSEST)))
        self.atlas = Atlas(aerial, embedder, [2**power for power in range(first, last + 1)])
        self.origin = se2.compose(self.frame.pose, np.array([0, self.frame.size[1], 0]))
        self.convergence_radius = 0.3 * camera_height + self.frame.resolution
        # Under another sun, all shading moves one way.
        self.floor = float(np.hypot(0.004 * camera_height, 0.35 * self.atlas.pixels[0])), 0.002
        self.search_side = max(_REGION * camera_height, SIDE * self.atlas.pixels[-1])
        self.overconfidence = _OVERCONFIDENCE[1]
        """What scores are divided by. Blocks count as independent, which one stone seen at four levels is not."""

    def observe(self, view: View, brief: bool = False) -> "BirdseyeObservation | None":
        mount = Mount(*np.round([view.mount.height, view.mount.pitch, view.mount.roll], 4).tolist())
        pixels = self.atlas.pixels[:_BRIEF] if brief else self.atlas.pixels
        if view.image is None or not (layout := lay_out(view.camera, mount, pixels)):
            return None
        chain = projection.mip_chain(view.image, view.visible)
        pictures = np.stack([conditioned(projection.project(chain, table)) for table in layout.tables])
        planes = self.embedder.ground(np.concatenate([pictures, layout.geometry], axis=1))
        vectors = np.stack([cv2.merge(list(level)) for level in planes])
        blocks = cut_blocks(layout, vectors, self.patches, _BRIEF_PATCHES if brief else None)
        if blocks.chance.max() < 0.01:
            return None
        return BirdseyeObservation(self, vectors, Fitter(view, layout, blocks, self.atlas, self.elevation, self.origin))

    @cached_property
    def patches(self) -> list[Patches]:
        return [random_patches(self.atlas, level) for level in range(len(self.atlas.pixels))]

    @cached_property
    def index(self) -> Index:
        return Index(self.atlas, self.patches)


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
        (left, bottom), (right, top) = local[:, :2].min(axis=0).tolist(), local[:, :2].max(axis=0).tolist()
        for fit in self.fits:
            x, y, _ = fit.posterior.mean.tolist()
            if max(left - x, x - right, bottom - y, y - top) < 5 * fit.prior.sigma:
                # Where the view leaves a direction free, the fit says nothing beyond the ground that it tried.
                beyond = 0.5 * (fit.prior.mahalanobis(local) - fit.prior.mahalanobis(fit.posterior.mean) - 9).clip(0)
                excess = max(fit.ratio, 0) * (1 - 1 / self.source.overconfidence)
                scores = np.maximum(scores, np.minimum(fit.log_likelihood(local), fit.height + 1) - beyond - excess)
        return scores

    def propose(self, prior: Gaussian) -> list[Gaussian]:
        local = prior.seen_from(self.source.origin).scaled(1 / self._units)
        return self._kept([self.fitter.fit(self.fitter.prior(local), local)])

    def passes(self, region: Region, depth: Depth) -> list[Pass]:
        return [partial(self._pass, region, trial) for trial in self._search.trials(self._window(region), depth)]

    def look_alikes(self, pose: Array, region: Region) -> list[Gaussian]:
        local = se2.between(self.source.origin, pose) / self._units
        return self._kept(self._search.look_alikes(self._window(region), local))

    def review(self, pose: Array) -> Review:
        return Review(self.source.floor)

    def distortion(self, pose: Array) -> Distortion | None:
        if len(self.vectors) < len(self.source.atlas.pixels):
            return None  # near ground alone tells little
        return self.fitter.distortion(se2.between(self.source.origin, pose) / self._units)

    def _pass(self, region: Region, trial: Trial) -> list[Gaussian]:
        source, window = self.source, self._window(region)
        fits = self._search.run(window, trial)
        # The best place may be true and the next its look-alike. The third shows what a coincidence scores here,
        # which should be less than the log of the number of places that were tried. One pass may miss the worst.
        for third in fits[2:3]:
            places = math.log(region.area / self._units[0] ** 2 * 2 * np.pi)
            tried = places + float(third.prior.log_density(third.posterior.mean))
            earlier = 0 if self._search.is_done(window) else _FADING * source.overconfidence
            source.overconfidence = max(_OVERCONFIDENCE[0], earlier, third.ratio / max(tried - 2, 2.0))
        return [place for place in self._kept(fits) if region.admits(place.mean[2])]

    def _window(self, region: Region) -> Window:
        source, top = self.source, self.source.frame.size[1]
        headings = region.yaw and (region.yaw[0] - source.origin[2], 3 * region.yaw[1] + 0.1)
        return Window(top - region.top, top - region.bottom, region.left, region.right, headings)

    @cached_property
    def _search(self) -> ViewSearch:
        return ViewSearch(self.fitter, self.vectors, self.source.index, self.source.threads)

    def _kept(self, fits: list[Fit]) -> list[Gaussian]:
        """Their places in the map, which can be weighed from now on."""
        self.fits.extend(fit for fit in fits if fit not in self.fits)
        return [fit.posterior.scaled(self._units).placed(self.source.origin) for fit in fits]

    @cached_property
    def _units(self) -> Array:
        return np.array([self.fitter.view.mount.height] * 2 + [1.0])
