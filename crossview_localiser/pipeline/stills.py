"""Images that come with no messages: the settings give their camera, and one alone can be looked for on the map."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.resizing import shrink
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.maps.true_scale import at_true_scale
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.locate import Place, locate
from crossview_localiser.sensors.mounting import seen_upright
from crossview_localiser.sensors.rig import Rig
from crossview_localiser.sensors.view import View

_STEEPEST = math.radians(45)


class Stills:
    """Refuses settings that do not describe a camera."""

    def __init__(self, factory: Factory) -> None:
        camera = factory.settings.camera
        if camera.height is None:
            raise CrossviewError("the camera's mount is not given: set camera.height and camera.pitch_deg")
        if camera.model == "calibrated" and not camera.calibration:
            raise CrossviewError(
                "the camera's calibration is not given: name its file with --camera or camera.calibration, "
                "or set camera.model=equirectangular"
            )
        self._factory, self._rig = factory, Rig(factory.settings)
        self._mount = self._rig.mount("", 0.0)

    def view(self, stamp: float, pixels: Array, attitude: Sequence[float] | None = None) -> View:
        """`pixels` are an image or, if boolean, its rocks. `attitude` is the base's roll and pitch against gravity."""
        if attitude and max(map(abs, attitude)) > _STEEPEST:
            raise CrossviewError(f"the attitude {attitude[0]:g}, {attitude[1]:g} is beyond 45°: give it in radians")
        if pixels.dtype == bool:
            view = self._rig.view(stamp, "", shrink(pixels, self._factory.settings.camera.working_size), None)
        else:
            image = self._factory.working_image(pixels)
            view = self._rig.view(stamp, "", partial(seen_upright, self._factory.mask, image, self._mount), image)
        return replace(view, attitude=(attitude[0], attitude[1])) if attitude else view


def located(factory: Factory, site: SiteMap, view: View, yaw: float | None = None) -> tuple[list[Place], bool]:
    """As `locate`, with `yaw` and the places in the map's own coordinates."""
    localiser, stretch = factory.localiser(at_true_scale(site), view.mount.height), site.frame.to_ground
    places, is_decisive = locate(localiser, view, float(stretch.yaw(yaw)) if stretch and yaw is not None else yaw)
    if stretch:
        own = stretch.inverse.poses(np.array([(place.x, place.y, place.yaw) for place in places]).reshape(-1, 3))
        places = [replace(place, x=x, y=y, yaw=yaw) for place, (x, y, yaw) in zip(places, own.tolist(), strict=True)]
    return places, is_decisive
