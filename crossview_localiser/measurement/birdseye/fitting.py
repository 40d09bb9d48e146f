"""Priors for the fit of a pose and the ground's shape, and what the fit says of the pose alone.

Lengths are in camera heights, from the map's upper-left corner along its own axes.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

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
from crossview_localiser.measurement.birdseye.matching import SHAPE, SQUEEZE, STATES, TIP_AHEAD, Blocks, Ground
from crossview_localiser.measurement.distortion import LOOSE, Distortion, State, exchange
from crossview_localiser.measurement.measurement import Tilt
from crossview_localiser.sensors.view import STEADY, View

_SWEEPS = 2
_DRAPED = 0.7  # of the relief is left, beside an elevation model
_SQUEEZE_IF_LEVELLED, _SQUEEZE = 0.002, 0.01  # sigmas; a slope that nothing measures foreshortens the ground
_RIDGE = 0.4  # the share of a match that survives its best move, beyond the usual one: under 0.3 on ordinary ground
_EXTRAPOLATED = 0.006  # the relief between the rover and the ground that matched moves the pose by this times range²

_LURCHES, _LOG_LURCH = (-0.13, 0.13), math.log(0.05)  # radians of pitch, and the probability of each
_WEAK = 25.0  # a log-likelihood ratio
_MATCHED, _MISS = 2.3, 0.11  # the log ratio of a block that has matched, and the pixels by which it usually lies aside
_SHAKE = slice(TIP_AHEAD, SHAPE)


class Matched(NamedTuple):
    """As `matching.fit` leaves it."""

    ratio: float
    posterior: State
    decoys: Array
    blocks: Array
    misses: Array


@dataclass(frozen=True, eq=False)
class Fit:
    """Its ratios take the blocks as independent."""

    ratio: float  # the log-likelihood ratio under the prior
    prior: Gaussian
    posterior: Gaussian
    is_ridge: bool  # the ground is the same along some direction, so the fit has only followed its grain
    looseness: float  # a sigma to add where only far ground has matched
    discord: float  # the variance with which its blocks disagree, over the usual one
    tilt: Tilt

    @property
    def peak(self) -> float:
        """The log-likelihood ratio of the best pose."""
        best = self.posterior.mean
        return self.ratio + float(self.posterior.log_density(best) - self.prior.log_density(best))

    @property
    def pose(self) -> Gaussian:
        """The fit allows each block the usual error. Blocks that agree better than that fix the pose better."""
        if self.is_ridge:
            return self.prior
        before, after = np.linalg.inv(self.prior.covariance), np.linalg.inv(self.posterior.covariance)
        covariance = np.linalg.inv(before + (after - before) / (0.15 + 0.85 * min(self.discord, 1) ** 1.5))
        spread = Gaussian.around(self.prior.mean, self.looseness, self.looseness / 5).covariance
        return Gaussian(self.posterior.mean, covariance + spread)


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
        (tip, lift), shape = self.view.shake, [_DRAPED if self.elevation else 1.0] * MODES
        covariance = np.diag(np.square([0, 0, 0, squeeze, squeeze, tip, tip, lift, *shape]))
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
        rows[:, 2:, TIP_AHEAD : TIP_AHEAD + 2], rows[:, :2, SHAPE - 1] = np.eye(2), levers
        for axis, way in enumerate(np.eye(2)):
            rows[:, :2, TIP_AHEAD + axis] = -se2.apply(poses * (0, 0, 1), way) - levers * guesses.pivot[axis]
        noise, across = np.diag(np.repeat(guesses.sigmas[::2], 2) ** 2), covariance @ rows.transpose(0, 2, 1)
        gains = across @ np.linalg.inv(rows @ across + noise)
        seen = np.column_stack([-(tilts @ guesses.pivot)[:, None] * levers, tilts])
        states = np.pad(poses, ((0, 0), (0, STATES - 3))) + (gains @ seen[..., None])[..., 0]
        return list(zip(states, covariance - gains @ rows @ covariance, strict=True))

    def fits(self, pose: Gaussian) -> list[Fit]:
        """From a prior, by one start or several. A mount that shakes also lurches now and then, beyond one's reach."""
        mean, covariance = prior = self.prior(pose)
        fits = [self.fit(prior, prior)]
        if fits[0].ratio < _WEAK:  # weak blocks cannot narrow the ground's shape enough for the rest to join in
            smoother = np.where(np.arange(STATES) < SHAPE, 1, 0.4)
            fits.append(self.fit((mean, covariance * np.outer(smoother, smoother)), prior))
        for lurch in _LURCHES if self.view.shake[0] > STEADY else ():
            tipped = np.arange(STATES) == TIP_AHEAD
            prior = mean + lurch * tipped, covariance + np.diag((0.3 * lurch * tipped) ** 2)
            fit = self.fit(prior, prior)
            fits.append(replace(fit, ratio=fit.ratio + _LOG_LURCH))
        return fits

    def fit(self, start: State, meant: State) -> Fit:
        """Fit from one Gaussian, then exchange that for the prior that is meant."""
        ratio, fitted, decoys, each, misses = self.match(start, _SWEEPS, -40.0)
        prior = Gaussian(meant[0][:3], meant[1][:3, :3])
        change, (state, covariance) = exchange(fitted, start, meant)
        after, before = np.linalg.inv(covariance[_SHAKE, _SHAKE]), np.linalg.inv(meant[1][_SHAKE, _SHAKE])
        alone = np.linalg.inv(after - before + np.eye(3))
        tilt = Tilt(alone @ (after @ state[_SHAKE] - before @ meant[0][_SHAKE]), alone, state[_SHAKE][:2])
        pose = Gaussian(state[:3], covariance[:3, :3])
        survives, whole = np.array([decoys[:-1].max(), decoys[-1]]) - np.median(decoys[:-1])
        is_ridge, could = bool(survives > _RIDGE * whole), self.blocks.chance[:, 1].clip(max=6)
        reach = max(0.0, self._range_of(each) ** 2 - self._range_of(could) ** 2) if ratio > 0 else 0.0
        matched = misses[each > _MATCHED]
        discord = (matched.sum() / _MISS**2 + 4 * 1.5) / (len(matched) + 4)  # a few blocks are taken to agree poorly
        discord = max(discord, self.view.shake[0] > STEADY)  # the tip, and not the blocks, then limits the pose
        return Fit(ratio + change, prior, pose, is_ridge, _EXTRAPOLATED * reach, float(discord), tilt)

    def distortion(self, pose: Array) -> Distortion:
        mean, covariance = prior = self.prior(Gaussian.around(pose, 0.3, 0.05))
        loose = mean, covariance + np.diag(LOOSE**2 * (np.arange(STATES) == SQUEEZE))
        effects = np.zeros((STATES, 4))
        effects[SQUEEZE, 3], effects[SHAPE:, :3] = 1, self.layout.planes
        posterior = exchange(self.match(loose, _SWEEPS + 1, -np.inf)[1], loose, prior)[1]
        return Distortion.of(prior, posterior, effects, self.view.mount.height)

    def match(self, start: State, sweeps: int, give_up: float, finest: int = 0) -> Matched:
        """By the levels from `finest` up."""
        state, covariance = start[0].copy(), start[1].copy()
        (x, y, yaw), first = state[:3].tolist(), int(np.searchsorted(self.blocks.level, finest))
        for level, (ahead, left, reach) in list(enumerate(self.layout.discs.tolist()))[finest:]:
            scale, cos, sin = float(self.layout.scales[level]), math.cos(yaw), math.sin(yaw)
            u, v = x * scale + cos * ahead - sin * left, -y * scale - sin * ahead - cos * left
            self.atlas.load(level, v - reach, v + reach, u - reach, u + reach)
        blocks = Blocks(*(part[first:] for part in self.blocks))
        ground = self._ground(state[:3])
        # `View.viewpoint` allows for the mast's lean only where an IMU gives it.
        lean = se2.apply(state[:3] * (0, 0, 1), (ground.level - self.view.level_from_heading)[:2, 2])
        state[:2] += lean
        ratio, *details = matching.fit(blocks, self.atlas.tiles, ground, state, covariance, sweeps, give_up)
        state[:2] -= lean
        return Matched(ratio, (state, covariance), *details)

    def _range_of(self, weights: Array) -> float:
        """Within which the nearest fifth of the blocks' weight lies."""
        order, ranges = self._by_range
        running = np.cumsum(weights[order])
        return float(ranges[np.argmax(running >= 0.2 * running[-1])])

    @cached_property
    def _by_range(self) -> tuple[Array, Array]:
        ranges = np.hypot(*(self.blocks.corner + self.blocks.centre * (1, -1) / self.blocks.scale[:, None]).T)
        return np.argsort(ranges), np.sort(ranges)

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
