"""Cameras from `CameraInfo` messages and from ROS and Kalibr calibration files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.io.files import write_atomically
from crossview_localiser.io.text import read_yaml

_MODELS = {"radtan": "plumb_bob", "none": "plumb_bob", "": "plumb_bob", "equi": "equidistant", "fisheye": "equidistant"}


def camera_from_info(info: Any, rectified: bool = False) -> Camera:
    """The camera of the images as they are published: after the region of interest and binning."""
    k, d, p = (getattr(info, name) if hasattr(info, name) else getattr(info, name.upper()) for name in "kdp")
    camera = _camera(info.width, info.height, k, info.distortion_model, d, p if rectified else None)
    if info.roi.width and info.roi.height:
        cx, cy = camera.cx - info.roi.x_offset, camera.cy - info.roi.y_offset
        camera = replace(camera, width=int(info.roi.width), height=int(info.roi.height), cx=cx, cy=cy)
    return camera.resized(camera.width // max(1, info.binning_x), camera.height // max(1, info.binning_y))


def read_calibration(path: Path, rectified: bool = False) -> Camera:
    content = read_yaml(path, "calibration")
    try:
        if cameras := [name for name in content if str(name).startswith("cam") and str(name)[3:].isdigit()]:
            if len(cameras) > 1:
                raise CrossviewError(f"it holds {', '.join(cameras)}: keep only the camera that took the images")
            return _kalibr(content[cameras[0]])
        if "camera_matrix" not in content and "k" in content:  # what `ros2 topic echo` prints
            size, lens = (content["width"], content["height"]), (content["distortion_model"], content["d"])
            return _camera(*size, content["k"], *lens, content["p"] if rectified else None)
        return _camera(
            content["image_width"],
            content["image_height"],
            content["camera_matrix"]["data"],
            content.get("distortion_model", "plumb_bob"),
            content.get("distortion_coefficients", {}).get("data", ()),
            content["projection_matrix"]["data"] if rectified and "projection_matrix" in content else None,
        )
    except KeyError as error:
        raise CrossviewError(f"the calibration {path} has no {error}") from error
    except (TypeError, ValueError, AttributeError, CrossviewError) as error:
        raise CrossviewError(f"cannot use the calibration {path}: {error}") from error


def write_calibration(path: Path, camera: Camera) -> None:
    coefficients = list(camera.distortion) or [0.0] * 5
    content = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"rows": 3, "cols": 3, "data": camera.matrix.ravel().tolist()},
        "distortion_model": camera.model,
        "distortion_coefficients": {"rows": 1, "cols": len(coefficients), "data": coefficients},
    }
    write_atomically(path, yaml.safe_dump(content, sort_keys=False, default_flow_style=None))


def _kalibr(entry: dict[str, Any]) -> Camera:
    if entry.get("camera_model", "pinhole") != "pinhole":
        raise CrossviewError(
            f"its camera_model is {entry['camera_model']}; calibrate as pinhole-radtan or pinhole-equi"
        )
    (fx, fy, cx, cy), (width, height) = entry["intrinsics"], entry["resolution"]
    lens = entry.get("distortion_model", "none"), entry.get("distortion_coeffs", ())
    return _camera(width, height, [fx, 0, cx, 0, fy, cy, 0, 0, 1], *lens, None)


def _camera(width: int, height: int, k: Any, model: str, distortion: Any, projection: Any) -> Camera:
    matrix = np.array(k, dtype=float).reshape(3, 3)
    if projection is not None:
        model, distortion = "plumb_bob", ()
        if np.any(np.array(projection, dtype=float)):
            matrix = np.array(projection, dtype=float).reshape(3, 4)
    (fx, _, cx), (_, fy, cy) = matrix[:2, :3].tolist()
    model, coefficients = _MODELS.get(model, model), tuple(map(float, distortion))
    if model == "equidistant" and not any(coefficients[4:]):  # some drivers pad to five
        coefficients = coefficients[:4]
    return Camera(int(width), int(height), fx, fy, cx, cy, model, coefficients)
