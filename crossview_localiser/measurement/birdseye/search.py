"""The search of one region with one view: guesses by correlation, a quick fit to sift them, and full fits of the best.

Poses are the camera's, in the units of `fitting`.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import look_up
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.birdseye.fitting import Fit, Fitter
from crossview_localiser.measurement.birdseye.guesses import Guesses, Sweep, guess_poses
from crossview_localiser.measurement.birdseye.projection import grid_points
from crossview_localiser.measurement.measurement import distinct
from crossview_localiser.threads import in_parallel

SIDE = 512  # pixels a side of a region, at most, at the level that is searched first
_PLACES = 6
# From the quickest: the level, counted from that one; pooling; tilts; how many guesses are sifted, and fitted.
_PASSES = (
    (0, 2, range(1), 24, 5),
    (0, 2, range(1, 5), 70, 3),
    (1, 1, range(3), 80, 3),
    (-1, 2, range(1), 30, 2),
    (1, 1, range(3, 5), 70, 3),
    (0, 1, range(1), 40, 2),
    *((-1, 2, range(tilt, tilt + 1), 20, 2) for tilt in range(1, 5)),
)


@dataclass(eq=False)
class RegionSearch:
    fitter: Fitter
    vectors: Array  # (levels, rows, columns, channels)
    edges: Array  # top, bottom, left and right, in metres from the map's upper-left corner
    headings: tuple[float, float] | None  # the middle of those that are possible, and how far they go either way
    threads: int
    fits: list[Fit] = field(default_factory=list)  # the best so far
    swept: set[Sweep] = field(default_factory=set)

    @property
    def passes(self) -> dict[Sweep, tuple[int, int]]:
        levels = range(len(self.vectors))
        return {
            Sweep(min(self._first + step, levels[-1]), pool, tilts): (sifted, fitted)
            for step, pool, tilts, sifted, fitted in _PASSES
            if self._first + step >= 0 and (step <= 0 or self._first + step in levels)
        }

    @property
    def is_done(self) -> bool:
        return len(self.swept) == len(self.passes)

    def run(self, sweep: Sweep) -> None:
        self.swept.add(sweep)
        if (guesses := self._guesses(self.vectors[sweep.level], sweep)) is None:
            return
        fitter, (sifted, fitted) = self.fitter, self.passes[sweep]
        pivots = np.column_stack([se2.apply(guesses.poses, guesses.pivot), guesses.poses[:, 2]])
        chosen = distinct(pivots, -np.arange(len(pivots)), 2 * guesses.sigmas[0], 2 * guesses.sigmas[1], sifted)
        starts, finest = fitter.guessed(guesses, chosen), max(sweep.level + sweep.pool - 2, 0)
        rough = in_parallel(lambda start: fitter.match(start, 1, -5.0, finest), starts, self.threads)
        poses, ratios = np.array([state[:3] for _, (state, _) in rough]), np.array([ratio for ratio, _ in rough])
        best = [
            (starts[n], Gaussian.around(starts[n][0][:3], 0.5, 0.15))
            for n in distinct(poses, ratios, 0.1, 0.03, fitted)
        ]
        fits = self.fits + in_parallel(lambda each: fitter.fit(*each), best, self.threads)
        poses, ratios = np.array([fit.posterior.mean for fit in fits]), np.array([fit.ratio for fit in fits])
        self.fits = [fits[n] for n in distinct(poses, ratios, 1.0, 0.25, _PLACES)]

    def look_alikes(self, pose: Array) -> list[Fit]:
        """A search with the map's own embedding in place of the view's, which needs no tilt and has no noise."""
        fitter, level = self.fitter, self._first
        scale, centre = fitter.layout.scales[level], fitter.layout.centres[level]
        uv = se2.apply(pose * (scale, scale, 1), grid_points(centre, self.vectors.shape[1:], 1)) * (1, -1) - 0.5
        (left, top), (right, bottom) = np.floor([uv.min(axis=(0, 1)), uv.max(axis=(0, 1)) + 2]).astype(int)
        halves = np.dsplit(fitter.atlas.window(level, top, bottom, left, right), 2)
        mapped = np.dstack([look_up(half, uv - (left, top)) for half in halves])
        mapped *= self.vectors[level].any(axis=2)[..., None]
        if (guesses := self._guesses(mapped, Sweep(level, 2, range(1)))) is None:
            return []
        best = distinct(guesses.poses, -np.arange(len(guesses.poses)), 1.0, 0.25, 4)
        priors = [Gaussian.around(guesses.poses[n], 0.2, 0.06) for n in best]
        return in_parallel(lambda prior: fitter.fit(fitter.prior(prior), prior), priors, self.threads)

    @property
    def _first(self) -> int:
        top, bottom, left, right = self.edges
        sides = math.sqrt((bottom - top) * (right - left)) / np.array(self.fitter.atlas.pixels)
        return min(int((sides > SIDE).sum()), len(self.vectors) - 1)

    def _guesses(self, vectors: Array, sweep: Sweep) -> Guesses | None:
        layout, atlas, level = self.fitter.layout, self.fitter.atlas, sweep.level
        window = np.rint(self.edges / atlas.pixels[level]).astype(int)
        grid = vectors, layout.centres[level], layout.scales[level]
        return guess_poses(grid, atlas, sweep, window, self.headings, self.threads)
