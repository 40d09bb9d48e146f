"""The search with one view: guesses by correlation, a quick fit to sift them, and full fits of the best.

Poses are the camera's, in the units of `fitting`.
"""

import math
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
from crossview_localiser.measurement.measurement import distinct
from crossview_localiser.threads import in_parallel

SIDE = 512  # pixels a side of a region, at most, at the level that is searched first
_PLACES, _FITTED = 6, 3  # guesses that get a full fit: beside a telling one, and otherwise
_SHARP = 6.0  # pixels a camera height: a quick fit of coarser levels alone tells few places apart
_ALIKE = 0.3  # of a place's ratio in a quick fit, which a look-alike of it reaches at least
_TELLING = 45.0  # a quick fit's ratio that chance seldom gives. So much ground has matched that coarser levels show it


class Pass(NamedTuple):
    sweep: Sweep  # with levels counted from the first that is searched
    sifted: range  # the ranks of its guesses that get a quick fit
    seconds: float
    least: float = -np.inf  # the ratio that a quick fit has to give, for a full one


_TILTED = [Sweep(-1, 2, range(tilt, tilt + 1)) for tilt in range(5)]
_SWEEPS = Sweep(0, 2, range(1)), Sweep(0, 2, range(1, 5)), Sweep(1, 1, range(3)), Sweep(1, 1, range(3, 5))
# The truth is mostly among the first few guesses of some sweep, but on poor ground far down.
SURVEY = (
    Pass(_SWEEPS[0], range(8), 0.03, _TELLING),
    Pass(_SWEEPS[1], range(10), 0.06, _TELLING),
    *(Pass(sweep, range(6), 0.08, _TELLING) for sweep in _TILTED),
)
"""Of much ground at once, for a place that stands out."""
QUICK = (
    Pass(_SWEEPS[0], range(14), 0.03),
    Pass(_SWEEPS[1], range(20), 0.05),
    Pass(_SWEEPS[2], range(20), 0.04),
    *(Pass(sweep, range(16), 0.05) for sweep in _TILTED),
    Pass(_SWEEPS[3], range(20), 0.04),
)
DEEP = (
    Pass(_SWEEPS[0], range(14, 130), 0.06),
    Pass(_SWEEPS[1], range(20, 160), 0.07),
    Pass(_SWEEPS[2], range(20, 160), 0.07),
    Pass(_TILTED[0], range(16, 40), 0.03),
    Pass(_SWEEPS[3], range(20, 70), 0.03),
    Pass(Sweep(0, 1, range(1)), range(50), 0.1),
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

    def run(self, window: Window, one: Pass) -> list[Fit]:
        first, sharp = self._levels(window)
        if not 0 <= (level := first + one.sweep.level) < len(self._vectors):
            return []
        sweep, finest = replace(one.sweep, level=level), min(max(level + one.sweep.pool - 2, 0), sharp)
        if (window, sweep) not in self._swept:
            self._swept[window, sweep] = self._guesses(window, self._own_template(sweep))
        guesses = self._swept[window, sweep]
        starts = self._fitter.guessed(guesses, _distinct(guesses, one.sifted.stop)[one.sifted.start :])
        return self._fitted(self._sifted(starts, finest, one.least))

    def near(self, prior: Gaussian) -> list[Fit]:
        """Within a prior that is too wide to fit from. It is quick enough to be on the way to a pose."""
        level = self._levels(Window(0, np.inf, 0, np.inf, None))[1]
        template, height = self._own_template(Sweep(level, 1 + (level == 0), range(3))), self._fitter.view.mount.height
        pivot = prior.moved(np.append(template.pivot, 0))
        (x, y), reach = pivot.mean[:2] * height, 3 * pivot.sigma * height
        window = Window(-y - reach, -y + reach, x - reach, x + reach, (prior.mean[2], 2.5 * prior.yaw_sigma))
        guesses = self._guesses(window, template)
        chosen = [n for n in _distinct(guesses, 40) if prior.widened(1.2).mahalanobis(guesses.poses[n]) < 12][:10]
        starts = self._sifted(self._fitter.guessed(guesses, chosen), level, 0.0) if chosen else []
        return self._fitted(starts[:2], prior)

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

    def _sifted(self, starts: list[State], finest: int, least: float) -> list[State]:
        """The few starts that do best in a quick fit, if their ratios reach `least`."""
        rough = in_parallel(lambda start: self._fitter.match(start, 1, -5.0, finest), starts, self._threads)
        poses, ratios = np.array([each.posterior[0][:3] for each in rough]), np.array([each.ratio for each in rough])
        most = _PLACES if ratios.max(initial=0) > _TELLING else _FITTED  # a find is to be set against its rivals
        best = distinct(poses.reshape(-1, 3), ratios, 0.1, 0.03, most)
        return [starts[n] for n in best if ratios[n] >= least]

    def _fitted(self, starts: list[State], prior: Gaussian | None = None) -> list[Fit]:
        def fit(start: State) -> Fit:
            if prior is None:
                return self._fitter.fit(start, Gaussian.around(start[0][:3], 0.5, 0.15))
            unwrapped = start[0][:3] + se2.difference(prior.mean, start[0][:3])
            return self._fitter.fit(start, Gaussian(unwrapped, prior.covariance))

        return in_parallel(fit, starts, self._threads)

    def _own_template(self, sweep: Sweep) -> Template:
        if sweep not in self._templates:
            self._templates[sweep] = self._template(self._vectors[sweep.level], sweep)
        return self._templates[sweep]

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
