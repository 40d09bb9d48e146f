"""The bird's-eye measurement: the view's embedding against the map's, with the ground's shape fitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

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
from crossview_localiser.measurement.birdseye.search import DEEP, QUICK, SIDE, SURVEY, ViewSearch, Window
from crossview_localiser.measurement.distortion import Distortion
from crossview_localiser.measurement.measurement import Effort, Match, Region
from crossview_localiser.sensors.view import View

_FINEST, _COARSEST = 100, 3.4  # pixels a camera height, between which the pyramid's levels lie
_FROM_ABOVE = 3  # times as fine, for a camera that looks down: it sees only about a height of ground
_REGION, _BLOCK = 64.0, 90.0  # camera heights a side of what is searched at once, and at least of what is surveyed
_PASSES = (*SURVEY, *QUICK, *DEEP)
_BRIEF = 2  # levels: the finest give all the sharpness, and the others only a wider basin
_BRIEF_PATCHES = 64
_BASIN, _NEARBY = (0.6, 0.15), 2.5  # sigmas of the widest prior that a fit can start from, and that is searched
_TIE = 0.7  # of the best fit's ratio


class Pyramid:
    """The map at the levels that suit one height of the camera."""

    def __init__(self, aerial: AerialMap, embedder: Embedder, powers: range) -> None:
        self.atlas = Atlas(aerial, embedder, [2**power for power in powers])

    @cached_property
    def patches(self) -> list[Patches]:
        return [random_patches(self.atlas, level) for level in range(len(self.atlas.pixels))]

    @cached_property
    def index(self) -> Index:
        return Index(self.atlas, self.patches)


class Birdseye:
    is_quick, needs_mask = True, False

    def __init__(
        self, aerial: AerialMap, camera_height: float, embedder: Embedder, elevation: Elevation | None, threads: int
    ) -> None:
        self.frame, self.embedder, self.elevation, self.threads = aerial.frame, embedder, elevation, threads
        self._pyramid = lru_cache(maxsize=3)(partial(Pyramid, aerial, embedder))
        self.origin = se2.compose(self.frame.pose, np.array([0, self.frame.size[1], 0]))
        self.convergence_radius = 0.3 * camera_height + self.frame.resolution
        region = _REGION * camera_height
        block = max(_BLOCK * camera_height, SIDE * self.frame.resolution * 2 ** self._powers(Mount(camera_height))[-1])
        self.efforts = [Effort(block if one in SURVEY else region, one.seconds, one not in DEEP) for one in _PASSES]

    def observe(self, view: View, brief: bool = False) -> "BirdseyeObservation | None":
        mount = Mount(*np.round([view.mount.height, view.mount.pitch, view.mount.roll], 4).tolist())
        pyramid = self._pyramid(self._powers(mount))
        pixels = pyramid.atlas.pixels[: _BRIEF if brief else None]
        if view.image is None or not (layout := lay_out(view.camera, mount, pixels)):
            return None
        chain = projection.mip_chain(view.image, view.visible)
        pictures = np.stack([conditioned(projection.project(chain, table)) for table in layout.tables])
        planes = self.embedder.ground(np.concatenate([pictures, layout.geometry], axis=1))
        vectors = np.stack([cv2.merge(list(level)) for level in planes])
        blocks = cut_blocks(layout, vectors, pyramid.patches, _BRIEF_PATCHES if brief else None)
        if blocks.chance.max() < 0.01:
            return None
        fitter = Fitter(view, layout, blocks, pyramid.atlas, self.elevation, self.origin)
        return BirdseyeObservation(self, pyramid, vectors, fitter)

    def _powers(self, mount: Mount) -> range:
        """Of two, by which each level's pixels exceed the map's."""
        pixels = mount.height / self.frame.resolution / (_FROM_ABOVE if mount.is_steep else 1)
        first = max(0, math.ceil(math.log2(pixels / _FINEST)))
        return range(first, max(first, math.floor(math.log2(pixels / _COARSEST / (1 + 2 * mount.is_steep)))) + 1)


@dataclass(frozen=True, eq=False)
class BirdseyeObservation:
    source: Birdseye
    pyramid: Pyramid
    vectors: Array  # (levels, rows, columns, channels)
    fitter: Fitter

    def match(self, prior: Gaussian) -> Match:
        local = prior.seen_from(self.source.origin).scaled(1 / self._units)
        fits = self.fitter.fits(local)
        if (local.sigma > _BASIN[0] or local.yaw_sigma > _BASIN[1]) and local.sigma < _NEARBY and self._is_whole:
            fits += self._search.near(local)
        best = max(_with_ridges(fits), key=lambda fit: fit.ratio)
        ties = [fit for fit in fits if fit.ratio > _TIE * best.ratio > 0]
        return self._match(best, ties)

    def log_likelihood(self, poses: Array) -> Array:
        offsets, least = se2.difference(poses, poses[0]), Gaussian.around(poses[0], *self._floor(1.0))
        match = self.match(Gaussian(poses[0] + offsets.mean(axis=0), np.cov(offsets.T, ddof=0) + least.covariance))
        return np.minimum(match.ratio + match.pose.log_density(poses) - match.prior.log_density(poses), match.peak)

    def search(self, region: Region, effort: int) -> list[Match]:
        return [self._match(fit) for fit in _with_ridges(self._search.run(self._window(region), _PASSES[effort]))]

    def look_alikes(self, pose: Array, region: Region) -> list[Match]:
        local = se2.between(self.source.origin, pose) / self._units
        return [self._match(fit) for fit in self._search.look_alikes(self._window(region), local)]

    def distortion(self, pose: Array) -> Distortion | None:
        if not self._is_whole:
            return None  # near ground alone tells little
        return self.fitter.distortion(se2.between(self.source.origin, pose) / self._units)

    def _match(self, fit: Fit, ties: Sequence[Fit] = ()) -> Match:
        """In the map's frame, with a ratio that chance seldom reaches and a pose that spans any `ties`."""
        peak = fit.peak / (self._dependence if fit.peak > 0 else 1)
        ratio = peak + fit.ratio - fit.peak
        pose = fit.pose
        if fit.is_ridge:  # across it, too, one crest is easily taken for the next
            ratio = min(ratio, 0.0)
        apart = np.array([se2.difference(other.pose.mean, pose.mean) for other in ties]).reshape(-1, 3)
        apart = apart[pose.mahalanobis(pose.mean + apart) > 25]
        pose = Gaussian(pose.mean, pose.covariance + apart.T @ apart)
        prior, pose = (each.scaled(self._units).placed(self.source.origin) for each in (fit.prior, pose))
        return Match(prior, pose, ratio, peak, self._floor(fit.discord), tilt=fit.tilt)

    @cached_property
    def _dependence(self) -> float:
        """How many times over the blocks count the same evidence, as when one stone is seen at four levels.

        It grows with all that the view could tell. Measured, the best coincidence in a whole map then scores about
        the logarithm of the number of poses in it, as it must if exp(ratio) is to average 1.
        """
        return max(1.2, 0.4 + float(self.fitter.blocks.chance[:, 1].clip(max=6).sum()) / 250)

    def _floor(self, discord: float) -> tuple[float, float]:
        """Under another sun all shading moves one way, and each stone's by another amount, which shows as discord."""
        shading = 0.28 * min(discord, 1.3) ** 2 * self.pyramid.atlas.pixels[0]
        return math.hypot(0.001 * self.fitter.view.mount.height, shading), 0.002

    @property
    def _is_whole(self) -> bool:
        return len(self.vectors) == len(self.pyramid.atlas.pixels)

    def _window(self, region: Region) -> Window:
        source, top = self.source, self.source.frame.size[1]
        headings = region.yaw and (region.yaw[0] - source.origin[2], 3 * region.yaw[1] + 0.1)
        return Window(top - region.top, top - region.bottom, region.left, region.right, headings)

    @cached_property
    def _search(self) -> ViewSearch:
        return ViewSearch(self.fitter, self.vectors, self.pyramid.index, self.source.threads)

    @cached_property
    def _units(self) -> Array:
        return np.array([self.fitter.view.mount.height] * 2 + [1.0])


def _with_ridges(fits: list[Fit]) -> list[Fit]:
    """A view that fits a ridge about as well as it fits a place is no evidence for that place either."""
    best = max((fit.ratio for fit in fits if fit.is_ridge), default=0.0)
    return [replace(fit, is_ridge=fit.is_ridge or 0 < _TIE * fit.ratio < best) for fit in fits]
