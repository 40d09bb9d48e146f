"""A scenario's pictures, as the localiser would be given them."""

from crossview_localiser.arrays import Array
from crossview_localiser.maps.layers import AerialMap, SiteMap
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.view import View
from crossview_localiser.tools.benchmarks.trials import Moment, Trial
from crossview_localiser.tools.simulation.scenario import Scenario


def rendered_site(scenario: Scenario, factory: Factory) -> SiteMap:
    aerial = AerialMap.from_image(scenario.aerial.image, scenario.frame)
    return SiteMap(scenario.frame, factory.rock_map(aerial) if factory.needs_rocks else None, aerial)


def rendered_view(scenario: Scenario, factory: Factory, tick: int, pixels: Array) -> View:
    image = factory.working_image(pixels)
    roll, pitch = scenario.drive.attitudes[tick].tolist()
    camera = scenario.camera.resized(image.shape[1], image.shape[0])
    return View(scenario.drive.stamps[tick], factory.mask(image), camera, scenario.mount, (roll, pitch), image)


def rendered_trial(scenario: Scenario, factory: Factory) -> Trial:
    drive = scenario.drive
    moments = [
        Moment(rendered_view(scenario, factory, tick, seen.image), Odometry(drive.odometry[tick]), drive.planar[tick])
        for tick, seen in scenario.pictures()
    ]
    return Trial(rendered_site(scenario, factory), moments)
