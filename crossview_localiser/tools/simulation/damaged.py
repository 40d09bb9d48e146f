"""A scenario seen through sketched masks that are damaged on purpose, in place of images and a segmenter."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import RockMap, SiteMap
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.view import View
from crossview_localiser.tools.simulation.scenario import Scenario
from crossview_localiser.tools.simulation.sketch import shapes, sketch_map, sketch_view


@dataclass(frozen=True, eq=False)
class DamagedMasks:
    scenario: Scenario
    missed: float = 0.2  # the share of rocks that each view lacks
    false: float = 0.07  # false rocks in each view, as a share of the true ones
    unmapped: float = 0.1  # the share of rocks that the map lacks
    imu: bool = True

    @cached_property
    def picture(self) -> Array:
        """The map's."""
        rng, frame = np.random.default_rng([self.scenario.seed, 3]), self.scenario.frame
        centres = self.scenario.renderer.site.rocks.centres
        kept = rng.random(len(centres)) >= self.unmapped
        shifted = centres[kept] + rng.normal(0, 0.25 * frame.resolution, (kept.sum(), 3))
        swell = np.exp(rng.normal(0, 0.12, (kept.sum(), 1, 1)))
        return sketch_map(shifted, self._shapes[kept] * swell, frame)

    @cached_property
    def site(self) -> SiteMap:
        return self.mapped(self.picture, self.scenario.frame)

    def mapped(self, picture: Array, frame: MapFrame) -> SiteMap:
        return SiteMap(frame, RockMap.from_mask(picture, frame))

    def view(self, tick: int, noise_seed: int = 0) -> View:
        """The lower the sun, the more its shadows drag each rock's outline aside."""
        scenario, rng = self.scenario, np.random.default_rng([self.scenario.seed, 4, tick, noise_seed])
        site, camera, light = scenario.renderer.site, scenario.camera, scenario.light
        seen = np.flatnonzero(rng.random(len(self._shapes)) >= self.missed)
        false = np.flatnonzero(rng.random(len(self._shapes)) < self.false)
        which = np.concatenate([seen, false])
        centres, soil = site.rocks.centres[which], self._soil[which]
        centres[:, :2] -= 0.08 * np.cos(light.elevation) * site.rocks.axes[which, :1] * light.direction[:2]
        centres[len(seen) :, :2] += rng.normal(0, 2 * site.plan.scale, (len(false), 2))
        lift = site.terrain.height(centres[len(seen) :]) - soil[len(seen) :]
        centres[len(seen) :, 2] += lift
        soil[len(seen) :] += lift
        ellipsoids = self._shapes[which] * np.exp(rng.normal(0, 0.1, (len(which), 1, 1)))
        mask = sketch_view(centres, ellipsoids, soil, scenario.eye(tick), camera.matrix, camera.width, camera.height)
        roll, pitch = scenario.drive.attitudes[tick].tolist()
        view = View(
            scenario.drive.stamps[tick], cv2.medianBlur(mask.astype(np.uint8), 3).view(bool), camera, scenario.mount
        )
        return replace(view, attitude=(roll, pitch)) if self.imu else view

    def odometry(self, tick: int) -> Odometry:
        return self.scenario.drive.reading(tick)

    @cached_property
    def _shapes(self) -> Array:
        return shapes(self.scenario.renderer.site.rocks)

    @cached_property
    def _soil(self) -> Array:
        site = self.scenario.renderer.site
        return site.terrain.height(site.rocks.centres)
