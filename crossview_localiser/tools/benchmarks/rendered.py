"""A scenario's pictures, as the localiser would be given them."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap, SiteMap
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.view import View
from crossview_localiser.tools.benchmarks.trials import Moment, Trial
from crossview_localiser.tools.simulation.scenario import Scenario


@dataclass(frozen=True, eq=False)
class Renders:
    """Each picture is rendered once, however many trials show it. It stands in for `DamagedMasks`."""

    scenario: Scenario
    factory: Factory
    has_elevation: bool = False
    _images: dict[int, Array] = field(default_factory=dict, init=False)

    @property
    def picture(self) -> Array:
        """The map's."""
        return self.scenario.aerial.image

    @cached_property
    def site(self) -> SiteMap:
        site = self.mapped(self.picture, self.scenario.frame)
        return replace(site, elevation=self.scenario.elevation) if self.has_elevation else site

    def mapped(self, picture: Array, frame: MapFrame) -> SiteMap:
        aerial = AerialMap.from_image(picture, frame)
        return SiteMap(frame, self.factory.rock_map(aerial) if self.factory.needs_rocks else None, aerial)

    def view(self, tick: int, noise_seed: int = 0) -> View:
        scenario = self.scenario
        if tick not in self._images:
            body = scenario.body and scenario.body.placed(scenario.drive.truth[tick])
            self._images[tick] = scenario.renderer.ground(
                scenario.camera, scenario.eye(tick), scenario.light, body=body
            ).image
        image, rng = self._images[tick], np.random.default_rng([scenario.seed, 4, tick, noise_seed])
        noise = 1.5 * rng.standard_normal((*image.shape[:2], 1), dtype=np.float32)
        return rendered_view(scenario, self.factory, tick, (image + noise + 0.5).clip(0, 255).astype(np.uint8))

    def odometry(self, tick: int) -> Odometry:
        return self.scenario.drive.reading(tick)


def rendered_view(scenario: Scenario, factory: Factory, tick: int, pixels: Array) -> View:
    image = factory.working_image(pixels)
    roll, pitch = scenario.drive.attitudes[tick].tolist()
    camera = scenario.camera.resized(image.shape[1], image.shape[0])
    return View(
        scenario.drive.stamps[tick], cache(partial(factory.mask, image)), camera, scenario.mount, (roll, pitch), image
    )


def rendered_trial(scenario: Scenario, factory: Factory) -> Trial:
    drive = scenario.drive
    moments = [
        Moment(rendered_view(scenario, factory, tick, seen.image), Odometry(drive.odometry[tick]), drive.planar[tick])
        for tick, seen in scenario.pictures()
    ]
    return Trial(Renders(scenario, factory).site, moments)
