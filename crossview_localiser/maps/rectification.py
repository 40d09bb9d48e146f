"""From an oblique photograph of flat ground to a map."""

from dataclasses import dataclass

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.camera import Camera, look_up
from crossview_localiser.geometry.resizing import require_same_shape
from crossview_localiser.maps.frame import MapFrame

_MARGIN = 0.5  # of the markers' extent: further out, a fit to them says little
_MAX_PIXELS = 50_000_000
_WORST_RESIDUAL = 0.02  # of the markers' extent


@dataclass(frozen=True, eq=False)
class GroundPlane:
    camera: Camera
    homography: Array  # from the ground, measured from the markers' centre, to directions
    markers: Array  # (n, 2) metres
    residuals: Array  # (n,) metres

    def pixels(self, xy: Array) -> Array:
        local = xy - self.markers.mean(axis=0)
        return self.camera.project(local @ self.homography[:, :2].T + self.homography[:, 2])

    def lay_out(self, photo: Array, resolution: float) -> tuple[Array, MapFrame]:
        """RGBA around the markers, transparent where the photograph does not reach."""
        extent = np.ptp(self.markers, axis=0)
        low, high = self.markers.min(axis=0) - _MARGIN * extent, self.markers.max(axis=0) + _MARGIN * extent
        survey = np.dstack(np.meshgrid(*np.linspace(low, high, 201).T))
        uv = self.pixels(survey)
        seen = survey[((uv >= 0) & (uv <= np.array(photo.shape[1::-1]) - 1)).all(axis=-1)]
        low, high = np.maximum(low, seen.min(axis=0) - extent / 100), np.minimum(high, seen.max(axis=0) + extent / 100)
        width, height = np.ceil((high - low) / resolution).astype(int).tolist()
        if width * height > _MAX_PIXELS or not 16 <= min(width, height) <= max(width, height) < 32_000:
            raise CrossviewError(
                f"at {resolution:g} m a pixel the map would be {width}x{height} px: are the markers in metres?"
            )
        frame = MapFrame(width, height, resolution, (float(low[0]), float(low[1]), 0.0))
        # Where a map pixel covers several of the photograph's, they are averaged rather than picked from.
        steps = self.pixels(self.markers.mean(axis=0) + resolution * np.array([[0, 0], [1, 0], [0, 1]]))
        spacing = np.linalg.norm(steps[1:] - steps[0], axis=1).min()
        rgba = cv2.cvtColor(
            cv2.GaussianBlur(photo, (0, 0), 0.4 * spacing) if spacing > 1.5 else photo, cv2.COLOR_RGB2RGBA
        )
        bands = [
            look_up(rgba, self.pixels(frame.to_xy(np.dstack(np.meshgrid(np.arange(width), np.arange(top, bottom))))))
            for top, bottom in frame.bands()
        ]
        image = np.concatenate(bands)
        return image * (image[..., 3:] == 255), frame


def fit_ground(uv: Array, xy: Array, width: int, height: int, camera: Camera | None) -> GroundPlane:
    """Without a calibration the lens is taken to be ideal, and then its focal length does not matter."""
    if len(uv) < 4:
        raise CrossviewError(f"rectifying needs at least four markers, not {len(uv)}")
    if camera:
        require_same_shape("the calibration", camera.width, camera.height, width, height)
    camera = camera.resized(width, height) if camera else Camera.ideal(width, height, 1.2)
    rays, local = camera.rays(uv), xy - xy.mean(axis=0)
    outside = ~(np.isfinite(rays).all(axis=1) & ((uv >= -0.5) & (uv <= (width, height))).all(axis=1))
    if outside.any():
        raise CrossviewError(
            f"the marker at u, v = {uv[outside][0].tolist()} lies outside the {width}x{height} px photograph"
        )
    # Every marker but any one must still span an area, or the plane's tilt is not fixed.
    spans = [np.linalg.svd((rest := np.delete(local, n, axis=0)) - rest.mean(axis=0))[1] for n in range(len(xy))]
    homography = cv2.findHomography(local, rays[:, :2] / rays[:, 2:])[0]
    if homography is None or any(not narrow > 0.01 * wide for wide, narrow in spans):
        raise CrossviewError("the markers lie on one line, or all but one do: use four that make a quadrilateral")
    landed = rays @ np.linalg.inv(homography).T
    residuals = np.linalg.norm(landed[:, :2] / landed[:, 2:] - local, axis=1)
    if residuals.max() > _WORST_RESIDUAL * np.hypot(*np.ptp(xy, axis=0)) or (landed[:, 2] <= 0).any():
        raise CrossviewError(
            f"the markers do not fit one flat ground: the residual is {residuals.max():.3f} m at x, y = "
            f"{xy[residuals.argmax()].tolist()}; look for a typing error or a swap, and give --camera for a wide lens"
        )
    if np.linalg.det(homography) > 0:
        raise CrossviewError("the markers would make a mirrored map: seen from above, y must be 90° anticlockwise of x")
    return GroundPlane(camera, homography, xy, residuals)
