"""The camera's mount from TF and the settings, refused where no vehicle would have it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.calibration import Calibration
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.sensors.transforms import TransformTree
from crossview_localiser.settings import Settings

_OPTICAL = se3.transform(se3.BODY_FROM_OPTICAL, np.zeros(3))
_HIGHEST = 500.0  # metres


def find_mount(
    settings: Settings,
    tree: TransformTree,
    frame: str,
    stamp: float,
    calibration: Calibration | None = None,
    source: int = 0,
) -> Mount:
    """TF's mount, with any part that the settings give put in its place."""
    given, base, frame = settings.cameras[source], settings.base_frame_id, frame.lstrip("/")
    group = settings.camera_name(source)
    angles = {"pitch": given.pitch_deg, "roll": given.roll_deg, "yaw": given.yaw_deg}
    parts = {name: float(np.radians(value)) for name, value in angles.items() if value is not None}
    parts |= {name: value for name in ("height", "x", "y") if (value := getattr(given, name)) is not None}
    rigid, is_body_frame = tree.lookup(base, frame, stamp) if frame not in ("", base) else None, False
    if rigid is None:
        if given.height is None:
            raise CrossviewError(
                f"TF has no transform from {base!r} to the camera's frame {frame!r}: "
                f"publish one, set base_frame_id, set {group}.height and {group}.pitch_deg, "
                "or run 'crossview calibrate'"
            )
        mount = Mount(**parts)
    else:
        images = _images_in_frame(tree, frame, stamp, calibration)
        as_optical, as_body = (Mount.from_transform(rigid @ axes) for axes in (np.eye(4), _OPTICAL))
        is_body_frame = _faces_wrongly(as_optical) and not _faces_wrongly(as_body) and abs(np.cos(as_body.roll)) > 0.9
        if is_body_frame and given.pitch_deg is not None:
            images, is_body_frame = _OPTICAL @ images, False
            _say_once(f"TF's {frame!r} has the axes of a camera's body frame, and is taken as one")
        elif given.pitch_deg is not None and abs(np.sin(as_optical.pitch) - np.sin(parts["pitch"])) > 0.7:
            _say_once(
                f"TF's {frame!r} is taken as an optical frame although {group}.pitch_deg is far from its pitch, "
                f"so the rest of the mount is TF's ({as_optical}): if it is a body frame, name the optical one"
            )
        elif as_optical.pitch > 0.9 and "optical" not in frame:
            _say_once(f"TF's {frame!r} is taken as an optical frame that looks down, and not as an upturned body frame")
        mount, footprint = Mount.from_transform(rigid @ images), tree.footprint(base)
        if footprint and (above_ground := tree.lookup(footprint, frame, stamp)) is not None:
            mount = replace(mount, height=float((above_ground @ images)[2, 3]))
        mount = replace(mount, **parts)

    if _faces_wrongly(mount):
        cause = "it looks too far up; check " + (f"{group}.pitch_deg" if "pitch" in parts else f"TF's {frame!r}")
        if is_body_frame:
            cause = f"{frame!r} has the axes of a camera's body frame; name its optical frame, or set {group}.pitch_deg"
    elif mount.height > _HIGHEST:
        cause = (f"{group}.height" if "height" in parts else "TF") + f" must be in metres, and at most {_HIGHEST:.0f}"
    elif mount.height < 0.05:
        cause = "it must be 5 cm or more above the ground"
        if "height" not in parts:
            cause += f"; if {base!r} is not at ground level, set {group}.height"
    else:
        return mount
    raise CrossviewError(f"the camera's mount is implausible ({mount}): {cause}")


def seen_upright(segment: Callable[[Array], Array], image: Array, mount: Mount | None) -> Array:
    """The mask of an image whose camera may lie on its side or on its back: a segmenter expects the sky on top."""
    turns = round(mount.roll / (np.pi / 2)) if mount and not mount.is_steep else 0
    return np.ascontiguousarray(np.rot90(segment(np.ascontiguousarray(np.rot90(image, -turns))), turns))


@cache
def _say_once(text: str) -> None:
    logging.getLogger(__name__).warning("%s", text)


def _faces_wrongly(mount: Mount) -> bool:
    """A camera may lie on its side. So does a body frame that is taken for an optical one, but it looks far up."""
    return bool(np.sin(mount.pitch) < (-0.2 if abs(np.cos(mount.roll)) < 0.7 else -0.565))


def _images_in_frame(tree: TransformTree, frame: str, stamp: float, calibration: Calibration | None) -> Array:
    """CameraInfo places a stereo pair's second camera in the first one's frame, but some drivers name its own."""
    if calibration is None:
        return np.eye(4)
    offset = calibration.offset
    if offset.any() and any(is_offset(tree, other, frame, stamp, offset) for other in tree.frames):
        offset = np.zeros(3)
    return se3.transform(calibration.turn, offset)


def is_offset(tree: TransformTree, origin: str, frame: str, stamp: float, offset: Array) -> bool:
    """Whether TF has `frame` at `offset` in `origin`, facing the same way."""
    rigid = tree.lookup(origin, frame, stamp)
    if rigid is None or np.abs(rigid[:3, :3] - np.eye(3)).max() > 0.05:
        return False
    return bool(np.linalg.norm(rigid[:3, 3] - offset) <= 0.001 + 0.1 * np.linalg.norm(offset))
