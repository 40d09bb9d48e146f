"""A scenario's pictures, as the localiser would be given them."""

from crossview_localiser.arrays import Array
from crossview_localiser.assembly import Parts
from crossview_localiser.geometry.maps import AerialMap, SiteMap
from crossview_localiser.simulation.scenario import Scenario
from crossview_localiser.view import View


def rendered_site(scenario: Scenario, parts: Parts) -> SiteMap:
    aerial = AerialMap.from_image(scenario.aerial.image, scenario.frame)
    return SiteMap(scenario.frame, parts.rock_map(aerial) if parts.needs_rocks else None, aerial)


def rendered_view(scenario: Scenario, parts: Parts, tick: int, pixels: Array) -> View:
    image = parts.working_image(pixels)
    roll, pitch = scenario.drive.attitudes[tick].tolist()
    camera = scenario.camera.resized(image.shape[1], image.shape[0])
    return View(scenario.drive.stamps[tick], parts.mask(image), camera, scenario.mount, (roll, pitch), image)
