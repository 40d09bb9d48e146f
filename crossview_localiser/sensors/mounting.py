"""The camera's mount from TF and the settings, refused where no rover would have it."""

from dataclasses import replace

import numpy as np

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.sensors.transforms import TransformTree
from crossview_localiser.settings import Settings


def find_mount(settings: Settings, tree: TransformTree, frame: str, stamp: float) -> Mount:
    """TF's mount, with any part that the settings give put in its place."""
    given, base, frame = settings.camera, settings.base_frame_id, frame.lstrip("/")
    angles = {"pitch": given.pitch_deg, "roll": given.roll_deg, "yaw": given.yaw_deg}
    parts = {name: float(np.radians(value)) for name, value in angles.items() if value is not None}
    parts |= {name: value for name in ("height", "x", "y") if (value := getattr(given, name)) is not None}
    rigid = tree.lookup(base, frame, stamp) if frame not in ("", base) else None
    if rigid is None:
        if given.height is None:
            raise CrossviewError(
                f"TF has no transform from {base!r} to the camera's frame {frame!r}: "
                "publish one, set base_frame_id, or set camera.height and camera.pitch_deg"
            )
        mount = Mount(**parts)
    else:
        mount = Mount.from_transform(rigid)
        if given.pitch_deg is not None and _faces_wrongly(mount):  # the header names the camera's body frame
            mount = Mount.from_transform(rigid @ se3.transform(se3.BODY_FROM_OPTICAL, np.zeros(3)))
        if (above_ground := tree.lookup("base_footprint", frame, stamp)) is not None:
            mount = replace(mount, height=float(above_ground[2, 3]))
        mount = replace(mount, **parts)
    _require_plausible(mount, base, frame if rigid is not None else "")
    return mount


def _faces_wrongly(mount: Mount) -> bool:
    return bool(not -0.6 < mount.pitch < 1.5 or abs(np.cos(mount.roll)) < 0.7)


def _require_plausible(mount: Mount, base: str, frame: str) -> None:
    if _faces_wrongly(mount):
        cause = (
            f"{frame!r} is probably the camera's body frame, not its optical frame" if frame else "check the settings"
        )
        raise CrossviewError(f"the camera's mount is implausible ({mount}): {cause}")
    if not 0.05 <= mount.height <= 20:
        raise CrossviewError(
            f"the camera's mount is implausible ({mount}): {base!r} is probably not at ground level, "
            "or the height is not in metres; set camera.height"
        )
