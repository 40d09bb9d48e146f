"""A rover's route across a site, and what its wheels and IMU make of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2, se3
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.tools.simulation.site import Site

TICKS = 10  # poses a second
START_TIME = 1_700_000_000.0
_STRIDE = 0.88  # camera heights a second


@dataclass(frozen=True, eq=False)
class Drive:
    """One row a tick."""

    stamps: Array
    truth: Array  # (n, 4, 4) map from base
    odometry: Array  # (n, 3)
    attitudes: Array  # (n, 2) roll and pitch as an IMU gives them

    @property
    def planar(self) -> Array:
        return se3.to_planar(self.truth)

    @cached_property
    def velocities(self) -> Array:
        """(n, 3) in the base's frame, as the odometry has them over the tick to come."""
        steps = se2.between(self.odometry[:-1], self.odometry[1:])
        return np.concatenate([steps, steps[-1:]]) * TICKS

    def reading(self, tick: int) -> Odometry:
        """As the odometry's topic gives it."""
        recent = slice(max(0, tick - 3 * TICKS), tick + 1)
        trail = np.column_stack([self.stamps[recent] - self.stamps[tick], self._totals[recent]])
        return Odometry(self.odometry[tick], trail=trail)

    @cached_property
    def _totals(self) -> Array:
        """Of the odometry's turn and way."""
        return np.cumsum(np.vstack([np.zeros(2), self.velocities[:-1, [2, 0]] / TICKS]), axis=0)


def wander(site: Site, seconds: float, rng: np.random.Generator, waypoints: Array | None = None) -> Drive:
    """Drive from goal to goal, around the large rocks. Without `waypoints` (n, 2) the goals are random."""
    height = site.plan.scale
    obstacles, radii = site.obstacles(0.22 * height)
    clearance = radii + 0.7 * height

    def next_goal(number: int, here: Array) -> Array:
        if waypoints is not None:
            return np.asarray(waypoints[number % len(waypoints)])
        options = site.size * rng.uniform(0.22, 0.78, (6, 2))
        room = np.linalg.norm(options[:, None] - obstacles, axis=-1) - clearance
        return np.asarray(options[np.argmax(np.hypot(*(options - here).T) - 1e3 * (room < 0).any(axis=1))])

    start = next_goal(0, site.size / 2)
    number, goal = 1, next_goal(1, start)
    poses, turn = [np.append(start, np.arctan2(*(goal - start)[::-1]))], 0.0
    while len(poses) < round(seconds * TICKS):
        pose = poses[-1]
        if np.hypot(*(goal - pose[:2])) < 2.2 * height:
            number += 1
            goal = next_goal(number, pose[:2])
        away = pose[:2] - obstacles
        distance = np.hypot(*away.T)
        push = (away / distance[:, None]).T @ (1 - (distance - clearance) / (1.6 * height)).clip(0, 2) ** 2
        pull = (goal - pose[:2]) / np.hypot(*(goal - pose[:2])) + 1.2 * push
        wanted = float(se2.wrap(np.arctan2(pull[1], pull[0]) - pose[2])) + 0.25 * np.sin(len(poses) / 23)
        turn += 0.3 * (np.clip(0.9 * wanted, -0.5, 0.5) / TICKS - turn)
        poses.append(se2.compose(pose, np.array([_STRIDE * height / TICKS, 0, turn])))
    return sense(site, np.array(poses), rng)


def sense(site: Site, poses: Array, rng: np.random.Generator) -> Drive:
    """Odometry with a wrong wheel size and track, a pull to one side, and patches where the wheels spin."""
    truth = np.array([site.terrain.stand(pose, 0.5 * site.plan.scale) for pose in poses])
    steps = se2.between(poses[:-1], poses[1:])
    length, count = np.hypot(steps[:, 0], steps[:, 1]), len(steps)
    roughness = rng.uniform(0.5, 1.6)

    def slow_noise(sigma: float) -> Array:
        smooth = np.convolve(rng.standard_normal(count + TICKS - 1), np.ones(TICKS) / np.sqrt(TICKS), "valid")
        return np.asarray(sigma * roughness * smooth)

    spin = 0.3 * (slow_noise(1 / roughness) > 2.2)
    ahead = steps[:, 0] * (rng.normal(1.03, 0.04) + slow_noise(0.04) + spin)
    veer = (rng.normal(0, 0.008) + slow_noise(0.013)) * length / site.plan.scale
    turn = steps[:, 2] * (rng.normal(1.0, 0.05) + slow_noise(0.04)) + veer
    odometry = [np.zeros(3)]
    for step in np.column_stack([ahead, steps[:, 1] + length * slow_noise(0.02), turn]):
        odometry.append(se2.compose(odometry[-1], step))
    attitudes = np.array([se3.angles(rigid[:3, :3])[:2] for rigid in truth]) + rng.normal(0, 0.004, (len(poses), 2))
    return Drive(START_TIME + np.arange(len(poses)) / TICKS, truth, np.array(odometry), attitudes)
