"""What a drive has shown to be wrong with its set-up, each with the setting that mends it."""

import numpy as np

from crossview_localiser.filtering.calibration import adjusted
from crossview_localiser.filtering.localiser import Localiser
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings

_SCALE = 0.12  # wheels are often wrong by less


def findings(localiser: Localiser, view: View, settings: Settings, resolution: float) -> dict[str, str]:
    """By subject. `view` is a recent one, as it was given."""
    found, (pitch, roll, height, focal) = dict[str, str](), localiser.calibration.correction
    mount = adjusted(view.camera, view.mount, localiser.calibration.correction)[1]
    if pitch or roll:
        found["tilt"] = (
            f"the camera's mount is off by {np.degrees(pitch):+.1f}° in pitch and {np.degrees(roll):+.1f}° in roll: "
            f"set camera.pitch_deg={np.degrees(mount.pitch):.1f} and camera.roll_deg={np.degrees(mount.roll):.1f}"
        )
    if focal:
        scale = settings.camera.focal_scale * np.exp(focal)
        found["lens"] = f"the focal length is off by {np.expm1(focal):+.1%}: set camera.focal_scale={scale:.3f}"
    model = localiser.motion.model
    scale, sigma = model.scale if model and model.is_metric else (1.0, np.inf)
    if height and abs(np.log(scale) - height) < abs(height) / 3 and abs(scale - 1) > 4 * sigma:
        found["map scale"] = (
            f"the odometry and the camera's height agree that the map is {scale:.2f} times too large: "
            f"set the map's resolution to {resolution / scale:.4g}"
        )
    else:
        if height:
            found["height"] = (
                f"the camera's height is off by {np.expm1(height):+.0%}: set camera.height={mount.height:.3f}"
            )
        if abs(scale - 1) > _SCALE + 3 * sigma:
            found["odometry scale"] = (
                f"the rover goes {scale:.2f} times as far on the map as its odometry says: correct the wheels' radius, "
                f"or if that is right, set the map's resolution to {resolution / scale:.4g}"
            )
    if offset := localiser.motion.clock.offset():
        found["clock"] = (
            f"the images are stamped {abs(offset):.2f} s {'early' if offset > 0 else 'late'} by the odometry's clock: "
            f"set camera.time_offset={settings.camera.time_offset + offset:.2f}"
        )
    return found
