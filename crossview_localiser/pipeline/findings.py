"""What a drive has shown to be wrong with its set-up, each with the setting that mends it."""

import numpy as np

from crossview_localiser.filtering.localiser import Localiser
from crossview_localiser.filtering.self_calibration import adjusted
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings

_SCALE = 0.12  # wheels are often wrong by less


def calibrations(localiser: Localiser) -> dict[str, str]:
    """What has been learnt of each camera, as corrections to what was given."""
    found = {}
    for source, channel in localiser.channels.items():
        pitch, roll, height, focal = channel.calibration.correction
        found[f"{Settings.camera_name(source)} calibration"] = (
            f"pitch {np.degrees(pitch):+.1f}°, roll {np.degrees(roll):+.1f}°, "
            f"height {np.expm1(height):+.1%}, focal length {np.expm1(focal):+.1%}"
        )
    return found


def findings(localiser: Localiser, view: View, settings: Settings, frame: MapFrame) -> dict[str, str]:
    """By subject. `view` is a recent one, as it was given."""
    pitch, roll, height, focal = correction = localiser.channels[view.source].calibration.correction
    found, mount = dict[str, str](), adjusted(view.camera, view.mount, correction)[1]
    name, given = settings.camera_name(view.source), settings.of_camera(view.source)
    resolution = frame.resolution
    if pitch or roll:
        found[f"{name} tilt"] = (
            f"the camera's mount is off by {np.degrees(pitch):+.1f}° in pitch and {np.degrees(roll):+.1f}° in roll: "
            f"set {name}.pitch_deg={np.degrees(mount.pitch):.1f} and {name}.roll_deg={np.degrees(mount.roll):.1f}"
            + f" and {name}.yaw_deg={np.degrees(mount.yaw):.1f}"
            * mount.is_steep
        )
    if focal:
        scale = given.focal_scale * np.exp(focal)
        found[f"{name} lens"] = f"the focal length is off by {np.expm1(focal):+.1%}: set {name}.focal_scale={scale:.3f}"
    model = localiser.motion.model
    scale, sigma = model.scale if model and model.is_metric else (1.0, np.inf)
    if height and abs(np.log(scale) - height) < abs(height) / 2 and abs(scale - 1) > 4 * sigma:
        scale = np.exp(localiser.channels[view.source].calibration.seen[2])  # wheels are seldom as true as a ruler
        found["map scale"] = (
            f"the odometry and the camera's height agree that the map is {abs(scale - 1):.0%} too "
            f"{'large' if scale > 1 else 'small'}: "
            f"set the map's resolution to {resolution / scale:.4g}"
        )
    else:
        if height:
            found[f"{name} height"] = (
                f"the camera's height is off by {np.expm1(height):+.0%}: set {name}.height={mount.height:.3f}"
            )
        if abs(scale - 1) > _SCALE + 3 * sigma:
            found["odometry scale"] = (
                f"the rover goes {scale:.2f} times as far on the map as its odometry says: correct the wheels' radius, "
                f"or if that is right, set the map's resolution to {resolution / scale:.4g}"
            )
    if offset := localiser.motion.clocks[view.source].offset:
        found[f"{name} clock"] = (
            f"the images are stamped {abs(offset):.2f} s {'early' if offset > 0 else 'late'} by the odometry's clock: "
            f"set {name}.time_offset={given.time_offset + offset:.2f}"
        )
    if localiser.motion.stalls > 2:
        found["odometry"] = "the odometry stands still while the ground moves, so it is left out: check its driver"
    if view.has_level_imu and localiser.motion.odometer > 5 * view.mount.height:
        found["imu"] = "the IMU's orientation never tilts, so it is left out: run an attitude filter on its data"
    if worst := localiser.motion.seams.worst:
        x, y = frame.to_ground.inverse.points(worst[1][:2]) if frame.to_ground else worst[1][:2]
        found["map seam"] = (
            f"near x {x:.1f}, y {y:.1f} the pose jumped {worst[0]:.2f} m against the odometry, and no slip was seen: "
            "look for a seam or a warp in the map there, for which the covariance now allows"
        )
    return found
