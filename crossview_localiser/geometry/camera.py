"""Lens models. Integer `u, v` is a pixel's centre."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError

_COEFFICIENTS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}


@dataclass(frozen=True)
class Camera:
    """Intrinsics. Directions are (..., 3) in the optical frame: x right, y down, z forward."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        numbers = [self.fx, self.fy, self.cx, self.cy, *self.distortion]
        if not np.isfinite(numbers).all() or min(self.width, self.height, self.fx, self.fy) <= 0:
            raise CrossviewError(
                f"the camera is not calibrated: {self.width}x{self.height} px, "
                f"focal lengths {self.fx:g} and {self.fy:g}, distortion {self.distortion}"
            )
        if any(self.distortion) and len(self.distortion) not in _COEFFICIENTS.get(self.model, ()):
            raise CrossviewError(
                f"unknown lens model {self.model!r} with {len(self.distortion)} coefficients; "
                f"known models are {', '.join(_COEFFICIENTS)}"
            )

    @classmethod
    def ideal(cls, width: int, height: int, field_of_view: float) -> "Camera":
        """A pinhole without distortion, from its horizontal field of view."""
        focal = float(width / 2 / np.tan(field_of_view / 2))
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def panorama(cls, width: int, height: int) -> "Camera":
        """A full circle, with the horizon in the middle row and straight ahead in the middle column."""
        scale = width / (2 * np.pi)
        return cls(width, height, scale, scale, (width - 1) / 2, (height - 1) / 2, "equirectangular")

    def resized(self, width: int, height: int) -> "Camera":
        """The same lens for the image scaled to `width` x `height`."""
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return replace(self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy)

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], dtype=float)

    def rays(self, uv: Array) -> Array:
        """Unit directions through pixels (..., 2); NaN where the lens model cannot be inverted."""
        uv = np.asarray(uv, dtype=float)
        distorted = (uv - (self.cx, self.cy)) / (self.fx, self.fy)
        if self.model == "equirectangular":
            right, down = distorted[..., 0], distorted[..., 1]
            return np.stack([np.cos(down) * np.sin(right), np.sin(down), np.cos(down) * np.cos(right)], axis=-1)
        plane = distorted
        if self._bends:
            table, images = self._radial_table()
            radius = np.maximum(np.linalg.norm(distorted, axis=-1, keepdims=True), 1e-12)
            plane = distorted / radius * np.interp(radius, images, table, right=np.nan)
            # The table inverts the radial part; the small tangential part follows by iteration.
            for _ in range(3 if self.model != "equidistant" else 0):
                radial = distorted - (self._distort(plane) - self._distort(plane, radial_only=True))
                radius = np.maximum(np.linalg.norm(radial, axis=-1, keepdims=True), 1e-12)
                plane = radial / radius * np.interp(radius, images, table, right=np.nan)
        rays = np.concatenate([plane, np.ones_like(plane[..., :1])], axis=-1)
        return np.asarray(rays / np.sqrt(np.einsum("...i,...i", rays, rays))[..., None])

    def project(self, directions: Array) -> Array:
        """Pixels (..., 2) of directions; NaN behind the camera and where the lens model folds back."""
        if self.model == "equirectangular":
            x, y, z = np.moveaxis(directions, -1, 0)
            u, v = np.arctan2(x, z) * self.fx + self.cx, np.arctan2(y, np.hypot(x, z)) * self.fy + self.cy
            return np.stack([u.clip(0, self.width - 1), v], axis=-1)
        depth = np.where(directions[..., 2:] > 1e-9, directions[..., 2:], np.nan)
        plane = directions[..., :2] / depth
        if self._bends:
            folded = np.linalg.norm(plane, axis=-1, keepdims=True) > self._radial_table()[0][-1]
            plane = self._distort(np.where(folded, np.nan, plane))
        return np.asarray(plane * (self.fx, self.fy) + (self.cx, self.cy))

    @property
    def _bends(self) -> bool:
        return self.model == "equidistant" or any(self.distortion)

    def _distort(self, plane: Array, radial_only: bool = False) -> Array:
        """Where the lens images points (..., 2) of the plane z = 1, in focal lengths."""
        k = np.zeros(14)
        k[: len(self.distortion)] = self.distortion
        x, y = plane[..., 0], plane[..., 1]
        r2 = x * x + y * y
        if self.model == "equidistant":
            radius = np.maximum(np.sqrt(r2), 1e-12)
            theta = np.arctan(radius)
            return np.asarray(plane * (theta * np.polyval([*k[3::-1], 1], theta**2) / radius)[..., None])
        gain = np.polyval([k[4], k[1], k[0], 1], r2) / np.polyval([k[7], k[6], k[5], 1], r2)
        if radial_only:
            return np.asarray(plane * gain[..., None])
        shift_x = 2 * k[2] * x * y + k[3] * (r2 + 2 * x * x) + r2 * (k[8] + k[9] * r2)
        shift_y = 2 * k[3] * x * y + k[2] * (r2 + 2 * y * y) + r2 * (k[10] + k[11] * r2)
        return np.stack([x * gain + shift_x, y * gain + shift_y], axis=-1)

    def _radial_table(self) -> tuple[Array, Array]:
        """Radii on the plane z = 1 and their images, for as long as the images keep growing.

        OpenCV's inverse diverges in the corners of wide lenses without saying so; a table cannot.
        """
        radii = np.tan(np.linspace(0, np.radians(88), 2048))
        images = self._distort(np.stack([radii, 0 * radii], axis=-1), radial_only=True)[:, 0]
        end = 1 + np.append(np.flatnonzero(np.diff(images) <= 0), len(radii))[0]
        return radii[:end], images[:end]


@lru_cache(maxsize=4)
def pixel_rays(camera: Camera) -> Array:
    """The direction (height, width, 3) of every pixel."""
    uv = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), axis=-1)
    return camera.rays(uv).astype(np.float32)


@lru_cache(maxsize=4)
def pixels_with_rays(camera: Camera) -> Array:
    return np.asarray(np.isfinite(pixel_rays(camera)[..., 2]))


def look_up(image: Array, uv: Array, outside: float = 0.0) -> Array:
    """Sample `image` bilinearly at pixels (rows, columns, 2) that may be NaN."""
    table = np.fmin(np.fmax(uv.astype(np.float32), -9), 30_000)
    return cv2.remap(image, table, None, cv2.INTER_LINEAR, borderValue=(outside,))  # type: ignore[call-overload]
