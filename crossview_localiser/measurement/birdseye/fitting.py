"""Priors for the fit of a pose and the ground's shape, and what the fit says of the pose alone.

Lengths are in camera heights, from the map's upper-left corner along its own axes.
"""

import math
from dataclasses import dataclass

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.layers import Elevation
from crossview_localiser.measurement.birdseye import matching
from crossview_localiser.measurement.birdseye.atlas import Atlas
from crossview_localiser.measurement.birdseye.features import BLOCK
from crossview_localiser.measurement.birdseye.guesses import Guesses
from crossview_localiser.measurement.birdseye.layout import MODES, Layout
from crossview_localiser.measurement.birdseye.matching import SHAPE, SQUEEZE, STATES, Blocks, Ground
from crossview_localiser.measurement.distortion import LOOSE, Distortion, State, exchange
from crossview_localiser.sensors.view import View

_SWEEPS = 2
_DRAPED = 0.7  # of the relief is left, beside an elevation model
_SQUEEZE_IF_LEVELLED, _SQUEEZE = 0.002, 0.01  # sigmas; a slope that nothing measures foreshortens the ground


@dataclass(frozen=True, eq=False)
class Fit:
    ratio: float  # the log-likelihood ratio under the prior
    prior: Gaussian
    posterior: Gaussian

    @property
    def height(self) -> float:
        """The log-likelihood ratio of the best pose."""
        return float(self.log_likelihood(self.posterior.mean))

    def log_likelihood(self, poses: Array) -> Array:
        return np.asarray(self.ratio + self.posterior.log_density(poses) - self.prior.log_density(poses))


@dataclass(frozen=True, eq=False)
class Fitter:
    view: View
    layout: Layout
    blocks: Blocks
    atlas: Atlas
    elevation: Elevation | None
    origin: Array  # the pose of the map's upper-left corner

    def prior(self, pose: Gaussian) -> State:
        squeeze = _SQUEEZE_IF_LEVELLED if self.view.attitude or self.elevation else _SQUEEZE
        covariance = np.diag(np.square([0, 0, 0, squeeze, squeeze, *[_DRAPED if self.elevation else 1.0] * MODES]))
        covariance[:3, :3] = pose.covariance
        return np.append(pose.mean, np.zeros(STATES - 3)), covariance

    def guessed(self, guesses: Guesses, chosen: list[int]) -> list[State]:
        """The prior, narrowed to each of a search's guesses: where its pivot lies, and how the ground tilts."""
        poses, tilts, blocks = guesses.poses[chosen], guesses.tilts[chosen], self.blocks
        covariance = self.prior(Gaussian.around(np.zeros(3), 1.0, guesses.sigmas[1]))[1]
        levers = se2.apply(poses * (0, 0, 1), guesses.pivot)
        middles = blocks.corner + np.array([BLOCK, -BLOCK]) / 2 / blocks.scale[:, None]
        rise = blocks.modes[np.argmin(np.hypot(*(middles - guesses.pivot).T))].mean(axis=0)
        rows = np.zeros((len(poses), 4, STATES))
        rows[:, :2, :2], rows[:, :2, 2] = np.eye(2), levers[:, ::-1] * (-1, 1)
        rows[:, :2, SHAPE:], rows[:, 2:, SHAPE:] = -levers[..., None] * rise, self.layout.tilt
        noise, across = np.diag(np.repeat(guesses.sigmas[::2], 2) ** 2), covariance @ rows.transpose(0, 2, 1)
        gains = across @ np.linalg.inv(rows @ across + noise)
        seen = np.column_stack([-(tilts @ guesses.pivot)[:, None] * levers, tilts])
        states = np.pad(poses, ((0, 0), (0, STATES - 3))) + (gains @ seen[..., None])[..., 0]
        return list(zip(states, covariance - gains @ rows @ covariance, strict=True))

    def fit(self, start: State, prior: Gaussian) -> Fit:
        """Fit from one Gaussian, then exchange that for the prior that is meant."""
        ratio, fitted = self.match(start, _SWEEPS, -40.0)
        change, (state, covariance) = exchange(fitted, start, self.prior(prior))
        return Fit(ratio + change, prior, Gaussian(state[:3], covariance[:3, :3]))

    def distortion(self, pose: Array) -> Distortion:
        mean, covariance = prior = self.prior(Gaussian.around(pose, 0.3, 0.05))
        loose = mean, covariance + np.diag(LOOSE**2 * (np.arange(STATES) == SQUEEZE))
        effects = np.zeros((STATES, 4))
        effects[SQUEEZE, 3], effects[SHAPE:, :3] = 1, self.layout.planes
        posterior = exchange(self.match(loose, _SWEEPS + 1, -np.inf)[1], loose, prior)[1]
        return Distortion.of(prior, posterior, effects, self.view.mount.height)

    def match(self, start: State, sweeps: int, give_up: float, finest: int = 0) -> tuple[float, State]:
        """The log-likelihood ratio and the posterior, by the levels from `finest` up."""
        state, covariance = start[0].copy(), start[1].copy()
        (x, y, yaw), first = state[:3].tolist(), int(np.searchsorted(self.blocks.level, finest))
        for level, (ahead, left, reach) in list(enumerate(self.layout.discs.tolist()))[finest:]:
            scale, cos, sin = float(self.layout.scales[level]), math.cos(yaw), math.sin(yaw)
            u, v = x * scale + cos * ahead - sin * left, -y * scale - sin * ahead - cos * left
            self.atlas.load(level, v - reach, v + reach, u - reach, u + reach)
        blocks = Blocks(*(part[first:] for part in self.blocks))
        ratio = matching.fit(blocks, self.atlas.tiles, self._ground(state[:3]), state, covariance, sweeps, give_up)
        return ratio, (state, covariance)

    def _ground(self, pose: Array) -> Ground:
        elevation, height, level = self.elevation, self.view.mount.height, self.view.level_from_heading
        if elevation is None:
            return Ground(level, np.zeros((1, 1)), np.zeros((2, 3)), height)
        if self.view.attitude is None:
            ahead, left = elevation.slope(se2.compose(self.origin, pose * (height, height, 1)), height / 2)
            level = se3.rotation(np.arctan(left), -np.arctan(ahead), 0.0)
        uv = elevation.frame.to_uv(se2.apply(self.origin, height * np.array([[1.0, 0], [0, 1], [0, 0]])))
        to_cells = np.column_stack([uv[0] - uv[2], uv[1] - uv[2], uv[2]])
        return Ground(level, np.asarray(elevation.heights, float), to_cells, height)
