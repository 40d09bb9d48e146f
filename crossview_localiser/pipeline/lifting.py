"""Height, roll and pitch for a planar pose, from the elevation model and the IMU."""

from dataclasses import astuple

import numpy as np

from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.se3 import Lift
from crossview_localiser.maps.layers import Elevation
from crossview_localiser.sensors.view import View

_GRID = np.indices((5, 5)).reshape(2, -1).T / 2 - 1
_PLANE = np.insert(_GRID, 0, 1, axis=1)
_IMU, _SWAY = 0.01, 0.025  # sigmas in radians: of an IMU's attitude, and of a rover's against the ground's plane


def lift(pose: Gaussian, view: View, elevation: Elevation | None) -> Lift:
    """The rover stands on the plane that fits the ground under it. What nothing measures stays unknown."""
    values, variances = astuple(Lift())
    if elevation:
        reach = max(0.5 * view.mount.height, elevation.frame.resolution)
        heights = elevation.at(se2.apply(pose.mean, reach * _GRID))
        plane = np.linalg.lstsq(_PLANE, heights, rcond=None)[0]
        (ahead, left), rough = plane[1:] / reach, np.mean(np.square(heights - _PLANE @ plane))
        values[:] = plane[0] + view.base_height, np.arctan(left / np.hypot(1, ahead)), -np.arctan(ahead)
        variances[0] = rough + (ahead**2 + left**2) * pose.sigma**2 + (0.1 * elevation.frame.resolution) ** 2
        variances[1:] = rough / reach**2 + _SWAY**2
    if view.attitude:
        values[1:], variances[1:] = view.attitude, _IMU**2
    return Lift(values, variances)
