"""What a `CameraInfo` says of a camera. Calibration files are read into the same fields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.camera import Camera

# The names that drivers and tools give each lens model, in lower case and without separators.
_MODELS = {
    "plumb_bob": r"|none|pinhole|(full)?opencv|radtan\d?|radialtangential|plumbbob|rationalpolynomial|brown(conrady)?",
    "equidistant": r"equi(distant)?|(opencv)?fisheye|kannalabrandt\d?|kb4",
}


@dataclass(frozen=True, eq=False)
class Calibration:
    """The images as they are published: rectified or not, and after the region of interest and binning."""

    camera: Camera
    turn: Array  # from the images' axes to those of the frame that their header names
    offset: Array  # of a stereo pair's second camera, in the frame of the first

    @classmethod
    def from_info(cls, info: Any, rectified: bool = False) -> "Calibration":
        k, d, r, p = (getattr(info, name, getattr(info, name.upper(), ())) for name in "kdrp")
        region = (info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height) if info.roi.width else ()
        size, binning = (info.width, info.height), (info.binning_x, info.binning_y)
        return cls.of(size, k, info.distortion_model, d, r, p, region, binning, rectified)

    @classmethod
    def of(
        cls,
        size: Sequence[int],
        k: Any,
        model: str,
        d: Any,
        r: Any,
        p: Any,
        region: Sequence[int],
        binning: Sequence[int],
        rectified: bool,
    ) -> "Calibration":
        """A matrix that is empty or all zeros is absent, as in the message."""
        matrix, rectification, projection = _matrix("K", k, 3), _matrix("R", r, 3), _matrix("P", p, 4)
        if not rectification.any():
            rectification = np.eye(3)
        offset = np.zeros(3)
        if projection[0, 0] > 0 and projection[1, 1] > 0:
            offset = rectification.T @ np.append(-projection[:2, 3] / projection.diagonal()[:2], 0.0)
            matrix = projection[:, :3] if rectified else matrix
        if (rectified or offset.any()) and np.abs(rectification @ rectification.T - np.eye(3)).max() > 0.01:
            raise CrossviewError(f"the matrix R is not a rotation: {rectification.ravel().tolist()}")
        camera = _camera(size, matrix, *(("plumb_bob", ()) if rectified else _lens(model, d)))
        if len(region) and region[2] and region[3]:
            left, top, width, height = map(int, region)
            camera = replace(camera, width=width, height=height, cx=camera.cx - left, cy=camera.cy - top)
        camera = camera.resized(camera.width // max(1, int(binning[0])), camera.height // max(1, int(binning[1])))
        return cls(camera, rectification.T if rectified else np.eye(3), offset)


def lens_model(name: str) -> str:
    """`plumb_bob` or `equidistant` for any of their names, and otherwise the name itself."""
    plain = re.sub(r"[\W_]", "", name.lower())
    return next((model for model, names in _MODELS.items() if re.fullmatch(names, plain)), name)


def _matrix(name: str, values: Any, columns: int) -> Array:
    matrix = np.array(values, dtype=float)
    if matrix.size not in (0, 3 * columns) or not np.isfinite(matrix).all():
        raise CrossviewError(f"the matrix {name} needs {3 * columns} numbers, not {matrix.ravel()[:20].tolist()}")
    return matrix.reshape(3, columns) if matrix.size else np.zeros((3, columns))


def _lens(name: str, distortion: Any) -> tuple[str, tuple[float, ...]]:
    """Drivers pad the coefficients with zeros, and call OpenCV's whole series `plumb_bob`."""
    name, values = lens_model(name), tuple(np.array(distortion, dtype=float).ravel().tolist())
    if name == "equidistant":
        return "equidistant", values if any(values[4:]) else values[:4]
    if name != "plumb_bob":
        return name, values
    if any(values[12:]):
        raise CrossviewError("the lens model has a tilted sensor, which is not supported: rectify the images")
    return ("rational_polynomial", values) if any(values[5:]) else ("plumb_bob", values[:5])


def _camera(size: Sequence[int], matrix: Array, model: str, distortion: tuple[float, ...]) -> Camera:
    (fx, skew, cx), (below, fy, cy), last = matrix.tolist()
    camera = Camera(int(size[0]), int(size[1]), fx, fy, cx, cy, model, distortion)
    if last[0] or last[1]:
        raise CrossviewError(
            f"the camera matrix ends in {last}, not [0, 0, 1]: transpose MATLAB's, and take 1 from cx and cy"
        )
    if max(abs(skew) * camera.height / fy, abs(below) * camera.width / fx) > 4:  # two pixels at the edge
        raise CrossviewError(f"the camera matrix has a skew of {skew or below:g}, which is not supported")
    # A crop moves the principal point too, but not by one large factor on both axes.
    across, down = 2 * cx / camera.width, 2 * cy / camera.height
    if not 0.72 < across < 1.3 and abs(across - down) <= 0.2 * abs(across):
        raise CrossviewError(
            f"the principal point ({cx:g}, {cy:g}) is far from the middle of {camera.width}x{camera.height} px: "
            f"the camera matrix suits images of about {2 * cx:.0f}x{2 * cy:.0f}"
        )
    return camera
