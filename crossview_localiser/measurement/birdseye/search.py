"""The search with one view: guesses by correlation, a quick fit to sift them, and full fits of the best.

Poses are the camera's, in the units of `fitting`.
"""

import math
from collections import defaultdict
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import look_up
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.birdseye.fitting import Fit, Fitter
from crossview_localiser.measurement.birdseye.guesses import Guesses, Index, Sweep, Template
from crossview_localiser.measurement.birdseye.projection import grid_points
from crossview_localiser.measurement.distortion import State
from crossview_localiser.measurement.measurement import distinct
from crossview_localiser.threads import in_parallel

SIDE = 512  # pixels a side of a region, at most, at the level that is searched first
_PLACES = 6


class Trial(NamedTuple):
    """One pass."""

    sweep: Sweep
    sifted: range  # the ranks of its guesses that get a quick fit
    fitted: int  # how many of those get a full one


# From the quickest, with levels counted from the first. On poor ground the truth may be far down the guesses.
_TRIALS = (
    Trial(Sweep(0, 2, range(1)), range(24), 5),
    Trial(Sweep(0, 2, range(1, 5)), range(70), 3),
    Trial(Sweep(1, 1, range(3)), range(80), 3),
    Trial(Sweep(-1, 2, range(1)), range(40), 2),
    Trial(Sweep(0, 2, range(1)), range(24, 130), 2),
    Trial(Sweep(1, 1, range(3, 5)), range(70), 3),
    Trial(Sweep(0, 1, range(1)), range(50), 2),
    *(Trial(Sweep(-1, 2, range(tilt, tilt + 1)), range(20), 2) for tilt in range(1, 5)),
    Trial(Sweep(0, 2, range(1, 5)), range(70, 160), 2),
    Trial(Sweep(1, 1, range(3)), range(80, 160), 2),
)


@dataclass(frozen=True)
class Window:
    """A region, in metres from the map's upper-left corner."""

    top: float
    bottom: float
    left: float
    right: float
    headings: tuple[float, float] | None  # the middle of those that are possible, and how far they go either way


class ViewSearch:
    def __init__(self, fitter: Fitter, vectors: Array, index: Index, threads: int) -> None:
        """`vectors` is (levels, rows, columns, channels)."""
        self._fitter, self._vectors, self._index, self._threads = fitter, vectors, index, threads
        self._templates: dict[tuple[Sweep, bytes], Template] = {}
        self._fits, self._tried = defaultdict[Window, list[Fit]](list), defaultdict[Window, set[Trial]](set)
        self._bars = defaultdict[Trial, list[float]](list)  # the best ratios that sifting has given, in any window

    def trials(self, window: Window) -> list[Trial]:
        side = math.sqrt((window.bottom - window.top) * (window.right - window.left))
        first = min(sum(side > SIDE * pixel for pixel in self._index.atlas.pixels), len(self._vectors) - 1)
        moved = (each._replace(sweep=replace(each.sweep, level=first + each.sweep.level)) for each in _TRIALS)
        return [each for each in moved if 0 <= each.sweep.level < len(self._vectors)]

    def is_done(self, window: Window) -> bool:
        return len(self._tried[window]) == len(self.trials(window))

    def run(self, window: Window, trial: Trial) -> list[Fit]:
        """The best places that this and the earlier passes have found in a window."""
        guesses = self._guesses(window, trial.sweep)
        starts = self._fitter.guessed(guesses, _distinct(guesses, trial.sifted.stop)[trial.sifted.start :])
        fits = self._fits[window] + self._fitted(starts, trial)
        poses, ratios = np.array([fit.posterior.mean for fit in fits]), np.array([fit.ratio for fit in fits])
        self._fits[window] = [fits[n] for n in distinct(poses.reshape(-1, 3), ratios, 1.0, 0.25, _PLACES)]
        self._tried[window].add(trial)
        return self._fits[window]

    def look_alikes(self, window: Window, pose: Array) -> list[Fit]:
        """A search with the map's own embedding in place of the view's, which needs no tilt and has no noise."""
        trial = self.trials(window)[0]
        guesses = self._guesses(window, trial.sweep, pose)
        priors = [Gaussian.around(guesses.poses[n], 0.2, 0.06) for n in _distinct(guesses, _PLACES)]
        return self._fitted([self._fitter.prior(prior) for prior in priors], trial)

    def _fitted(self, starts: list[State], trial: Trial) -> list[Fit]:
        """Full fits of the starts that do best in a quick one, unless other windows have had enough that did better."""
        fitter, bar, finest = self._fitter, self._bars[trial], max(trial.sweep.level + trial.sweep.pool - 2, 0)
        rough = in_parallel(lambda start: fitter.match(start, 1, -5.0, finest), starts, self._threads)
        poses, ratios = np.array([state[:3] for _, (state, _) in rough]), np.array([ratio for ratio, _ in rough])
        least = sorted(bar)[-2 * _PLACES] if len(bar) >= 2 * _PLACES else -np.inf
        best = [n for n in distinct(poses.reshape(-1, 3), ratios, 0.1, 0.03, trial.fitted) if ratios[n] > least]
        bar += ratios[best].tolist()
        return in_parallel(
            lambda n: fitter.fit(starts[n], Gaussian.around(starts[n][0][:3], 0.5, 0.15)), best, self._threads
        )

    def _guesses(self, window: Window, sweep: Sweep, seen_from: Array | None = None) -> Guesses:
        layout, level = self._fitter.layout, sweep.level
        key = sweep, b"" if seen_from is None else seen_from.tobytes()
        if key not in self._templates:
            vectors = self._vectors[level] if seen_from is None else self._mapped(level, seen_from)
            self._templates[key] = Template((vectors, layout.centres[level], layout.scales[level]), self._index, sweep)
        edges = np.rint(np.array(astuple(window)[:4]) / self._index.atlas.pixels[level]).astype(int)
        return self._templates[key].guess(edges, window.headings, self._threads)

    def _mapped(self, level: int, pose: Array) -> Array:
        """The map's vectors under the view's."""
        scale, centre = self._fitter.layout.scales[level], self._fitter.layout.centres[level]
        uv = se2.apply(pose * (scale, scale, 1), grid_points(centre, self._vectors.shape[1:], 1)) * (1, -1) - 0.5
        (left, top), (right, bottom) = np.floor([uv.min(axis=(0, 1)), uv.max(axis=(0, 1)) + 2]).astype(int)
        halves = np.dsplit(self._index.atlas.window(level, top, bottom, left, right), 2)
        mapped = np.dstack([look_up(half, uv - (left, top)) for half in halves])
        return np.asarray(mapped * self._vectors[level].any(axis=2)[..., None])


def _distinct(guesses: Guesses, most: int) -> list[int]:
    pivots = np.column_stack([se2.apply(guesses.poses, guesses.pivot), guesses.poses[:, 2]])
    return distinct(pivots, -np.arange(len(pivots)), 2 * guesses.sigmas[0], 2 * guesses.sigmas[1], most)
