"""The search with one view: guesses by correlation, a quick fit to sift them, and full fits of the best.

Poses are the camera's, in the units of `fitting`.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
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
from crossview_localiser.measurement.measurement import Depth, distinct
from crossview_localiser.threads import in_parallel

SIDE = 512  # pixels a side of a region, at most, at the level that is searched first
_PLACES, _FITTED = 6, 3  # that a search keeps; and of a pass's guesses, those that get a full fit
_SHARP = 6.0  # pixels a camera height: a quick fit of coarser levels alone tells few places apart
_ALIKE = 0.3  # of a place's ratio in a quick fit, which a look-alike of it reaches at least
_TELLING = 45.0  # a quick fit's ratio that chance seldom gives. So much ground has matched that coarser levels show it


class Trial(NamedTuple):
    """One pass."""

    sweep: Sweep
    sifted: range  # the ranks of its guesses that get a quick fit
    finest: int  # the level down to which that goes
    least: float  # and the ratio that it has to give, for a full fit


# Each sweep, with levels counted from the first, and how many of its guesses are sifted in a survey, in a quick pass
# and by the end of a deep one. The truth is mostly among the first few of some sweep, but on poor ground far down.
_SWEEPS = (
    (Sweep(0, 2, range(1)), 8, 14, 130),
    (Sweep(0, 2, range(1, 5)), 10, 20, 160),
    (Sweep(1, 1, range(3)), 0, 20, 160),
    (Sweep(-1, 2, range(1)), 6, 16, 40),
    *((Sweep(-1, 2, range(tilt, tilt + 1)), 6, 16, 16) for tilt in range(1, 5)),
    (Sweep(1, 1, range(3, 5)), 0, 20, 70),
    (Sweep(0, 1, range(1)), 0, 0, 50),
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
        self._templates: dict[Sweep, Template] = {}
        self._models: dict[tuple[int, bytes], tuple[Template, float]] = {}  # the map from a pose, and its quick fit
        self._swept: dict[tuple[Window, Sweep], Guesses] = {}
        self._fits, self._tried = defaultdict[Window, list[Fit]](list), defaultdict[Window, set[Trial]](set)
        self._bars = defaultdict[Trial, list[float]](lambda: [-np.inf] * 2 * _FITTED)  # its best quick fits anywhere

    def trials(self, window: Window, depth: Depth) -> list[Trial]:
        (first, sharp), trials = self._levels(window), []
        for sweep, survey, quick, deep in _SWEEPS:
            sifted = {"survey": range(survey), "quick": range(quick), "deep": range(quick, deep)}[depth]
            if sifted and 0 <= (level := first + sweep.level) < len(self._vectors):
                finest, least = min(max(level + sweep.pool - 2, 0), sharp), _TELLING if depth == "survey" else -np.inf
                trials.append(Trial(replace(sweep, level=level), sifted, finest, least))
        return trials

    def is_done(self, window: Window) -> bool:
        return self._tried[window].issuperset(self.trials(window, "quick") + self.trials(window, "deep"))

    def run(self, window: Window, trial: Trial) -> list[Fit]:
        """The best places that this and the earlier passes have found in a window."""
        sweep, bar = trial.sweep, self._bars[trial]
        if sweep not in self._templates:
            self._templates[sweep] = self._template(self._vectors[sweep.level], sweep)
        if (window, sweep) not in self._swept:
            self._swept[window, sweep] = self._guesses(window, self._templates[sweep])
        guesses = self._swept[window, sweep]
        starts = self._fitter.guessed(guesses, _distinct(guesses, trial.sifted.stop)[trial.sifted.start :])
        best = self._sifted(starts, trial.finest, max(bar[0], trial.least))
        bar[:] = sorted([*bar, *(ratio for ratio, _ in best)])[-len(bar) :]
        fits = self._fits[window] + self._fitted(best)
        poses, ratios = np.array([fit.posterior.mean for fit in fits]), np.array([fit.ratio for fit in fits])
        self._fits[window] = [fits[n] for n in distinct(poses.reshape(-1, 3), ratios, 1.0, 0.25, _PLACES)]
        self._tried[window].add(trial)
        return self._fits[window]

    def look_alikes(self, window: Window, pose: Array) -> list[Fit]:
        """A search with the map's own embedding in place of the view's, which needs no tilt and has no noise."""
        sharp = self._levels(window)[1]
        if (key := (sharp, pose.tobytes())) not in self._models:
            own = self._fitter.match(self._fitter.prior(Gaussian.around(pose, 0.2, 0.06)), 1, -5.0, sharp)[0]
            level = min(sharp + (own > _TELLING), len(self._vectors) - 1)
            self._models[key] = self._template(self._mapped(level, pose), Sweep(level, 2, range(1))), own
        template, own = self._models[key]
        guesses = self._guesses(window, template)
        sigmas = 0.7 * guesses.sigmas[0], 0.55 * guesses.sigmas[1]
        starts = [self._fitter.prior(Gaussian.around(guesses.poses[n], *sigmas)) for n in _distinct(guesses, _PLACES)]
        return self._fitted(self._sifted(starts, sharp, min(own, _ALIKE * own)))

    def _levels(self, window: Window) -> tuple[int, int]:
        """The level that is searched first, and the coarsest that quick fits go down to."""
        side = math.sqrt((window.bottom - window.top) * (window.right - window.left))
        first = min(sum(side > SIDE * pixel for pixel in self._index.atlas.pixels), len(self._vectors) - 1)
        return first, min(first, int((self._fitter.layout.scales[1:] >= _SHARP).sum()))

    def _sifted(self, starts: list[State], finest: int, least: float) -> list[tuple[float, State]]:
        """The few starts that do best in a quick fit, if their ratios reach `least`."""
        rough = in_parallel(lambda start: self._fitter.match(start, 1, -5.0, finest), starts, self._threads)
        poses, ratios = np.array([state[:3] for _, (state, _) in rough]), np.array([ratio for ratio, _ in rough])
        most = _PLACES if ratios.max(initial=0) > _TELLING else _FITTED  # a find is to be set against its rivals
        best = distinct(poses.reshape(-1, 3), ratios, 0.1, 0.03, most)
        return [(float(ratios[n]), starts[n]) for n in best if ratios[n] >= least]

    def _fitted(self, sifted: list[tuple[float, State]]) -> list[Fit]:
        starts = [start for _, start in sifted]
        return in_parallel(
            lambda start: self._fitter.fit(start, Gaussian.around(start[0][:3], 0.5, 0.15)), starts, self._threads
        )

    def _template(self, vectors: Array, sweep: Sweep) -> Template:
        layout = self._fitter.layout
        return Template((vectors, layout.centres[sweep.level], layout.scales[sweep.level]), self._index, sweep)

    def _guesses(self, window: Window, template: Template) -> Guesses:
        return template.guess((window.top, window.bottom, window.left, window.right), window.headings, self._threads)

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
