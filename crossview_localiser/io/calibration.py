"""Calibration files: ROS's, OpenCV's, Kalibr's, VINS's and ORB-SLAM's, and a `CameraInfo` as `topic echo` prints it."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.calibration import Calibration, lens_model
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.io.files import read_bytes, write_atomically
from crossview_localiser.io.parameters import flatten
from crossview_localiser.io.text import MAX_BYTES, read_yaml

# Each field's names, in lower case and without separators.
_NAMES = {
    "image_width": "imagewidth width",
    "image_height": "imageheight height",
    "size": "resolution imagesize",
    "camera_matrix": "cameramatrix k intrinsicmatrix intrinsics mtx",
    "distortion_coefficients": "distortioncoefficients distortioncoeffs distcoeffs distcoeff distortion dist d",
    "distortion_model": "distortionmodel",
    "rectification_matrix": "rectificationmatrix r",
    "projection_matrix": "projectionmatrix p",
    **{name: name.replace("_", "") for name in ("roi", "binning_x", "binning_y", "camera_model", "fisheye_model")},
}
_FIELDS = {name: field for field, names in _NAMES.items() for name in names.split()}
# The same for a file that names each number, in any group. VINS's fisheye has names of its own.
_NUMBERS = r"f[xy]|c[xy]|[kps]\d|xi|skew|width|height|model"
_SYNONYMS = {
    **{"mu": "fx", "mv": "fy", "u0": "cx", "v0": "cy", "imagewidth": "width", "imageheight": "height"},
    **dict.fromkeys(("type", "modeltype", "cameramodel", "distortionmodel"), "model"),
}


def read_calibration(path: Path, rectified: bool = False) -> Calibration:
    content = _read_xml(path) if path.suffix.lower() == ".xml" else read_yaml(path, "calibration")
    try:
        if cameras := [name for name in content if re.fullmatch(r"cam\d+", name)]:
            if len(cameras) > 1:
                raise CrossviewError(f"it holds {', '.join(cameras)}: keep only the camera that took the images")
            content = content[cameras[0]]
        return _calibration(_named_numbers(content) or _fields(content), rectified)
    except KeyError as error:
        raise CrossviewError(f"the calibration {path} has no {error}") from error
    except (TypeError, ValueError, AttributeError, OverflowError, CrossviewError) as error:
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


def _read_xml(path: Path) -> dict[str, Any]:
    """OpenCV's storage: a matrix keeps its numbers in `data`."""
    try:
        root = ElementTree.fromstring(read_bytes(path, "calibration", MAX_BYTES).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise CrossviewError(f"the calibration {path} is not valid XML: {error}") from error
    words = {entry.tag: entry.findtext("data", entry.text or "").replace('"', "").split() for entry in root}
    return {name: found[0] if len(found) == 1 else found for name, found in words.items()}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _named_numbers(content: dict[str, Any]) -> dict[str, Any] | None:
    """The fields of a file that gives fx, fy, cx and cy one by one, and no matrix."""
    entries = [(_plain(name.rpartition(".")[2]), name, value) for name, value in flatten(content)]
    entries = [(_SYNONYMS.get(key, key), name, value) for key, name, value in entries]
    entries = [entry for entry in entries if re.fullmatch(_NUMBERS, entry[0])]
    named = {key: value for key, _, value in reversed(entries)}
    if "camera_matrix" in map(_FIELDS.get, map(_plain, content)) or not named.keys() & {"fx", "xi"}:
        return None
    if twice := [name for key, name, value in entries if value != named[key] and key != "model"]:
        raise CrossviewError(f"it also gives {twice[0]}: keep only the camera that took the images")
    models = {lens_model(str(value)) for key, _, value in entries if key == "model"}
    if unknown := models - {"plumb_bob", "equidistant"} or [key for key in ("xi", "skew") if float(named.get(key, 0))]:
        raise CrossviewError(f"its lens model has {min(unknown)}, which is not supported: calibrate as a pinhole")
    fields = {
        "camera_matrix": [named[key] for key in ("fx", "fy", "cx", "cy")],
        "size": (named["width"], named["height"]),
    }
    if not any(re.fullmatch(r"[kp]\d", key) for key in named):
        return _fields(content) | fields
    order = ["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4"]
    if "equidistant" in models:
        order = [f"k{n + ('k1' not in named)}" for n in range(1, 5)]  # VINS counts from k2
    elif "k4" in named and "p1" not in named:
        raise CrossviewError("k1 to k4 alone fit two lens models: add distortion_model: equidistant, or p1 and p2")
    model = "equidistant" if "equidistant" in models else "plumb_bob"
    return fields | {"distortion_model": model, "distortion_coefficients": [named.get(key, 0) for key in order]}


def _fields(content: dict[str, Any]) -> dict[str, Any]:
    fields, others = dict[str, Any](), []
    for name, value in content.items():
        field = _FIELDS.get(plain := _plain(name))
        value = value["data"] if isinstance(value, dict) and field and field != "roi" else value
        if field and value is not None and fields.setdefault(field, value) != value:
            raise CrossviewError(f"it gives {field} twice, the second time as {name}")
        if not field and re.search(r"dist|coef|radial|tangent|lens|(^|camera)[kpd]c?\d*$", plain):
            others.append(name)
    if others and "distortion_coefficients" not in fields:
        raise CrossviewError(f"it has {others[0]}, which is not understood: list the lens as distortion_coefficients")
    return fields


def _calibration(fields: dict[str, Any], rectified: bool) -> Calibration:
    if str(fields.get("camera_model", "pinhole")).lower() != "pinhole":
        raise CrossviewError(f"its camera_model is {fields['camera_model']}; calibrate as pinhole-radtan or -equi")
    k, d = (
        np.array(values, dtype=float) for values in (fields["camera_matrix"], fields.get("distortion_coefficients", ()))
    )
    if k.size == 4:
        fx, fy, cx, cy = k.ravel()
        k = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
    width, height = fields.get("size") or (fields["image_width"], fields["image_height"])
    model = fields.get("distortion_model", "equidistant" if int(fields.get("fisheye_model", 0)) else "")
    if d.size == 4 and d.any() and not {"distortion_model", "fisheye_model"} & fields.keys():
        raise CrossviewError("four coefficients fit two lens models: add distortion_model, plumb_bob or equidistant")
    region = [fields["roi"][name] for name in ("x_offset", "y_offset", "width", "height")] if "roi" in fields else []
    r, p = fields.get("rectification_matrix", ()), fields.get("projection_matrix", ())
    binning = fields.get("binning_x", 0), fields.get("binning_y", 0)
    return Calibration.of((_whole(width), _whole(height)), k, model, d, r, p, region, binning, rectified)


def _whole(pixels: Any) -> int:
    if not float(pixels).is_integer():
        raise CrossviewError(f"an image cannot be {pixels} px across")
    return int(float(pixels))
