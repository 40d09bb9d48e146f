"""Rock masks drawn as ellipses: hundreds of times quicker than rendering, for work that needs volume."""

import math

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.kernels import kernel
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.tools.simulation.solids import Solids

_FILL = 0.88  # facets and erosion leave about this much of a rock's ellipsoid, across
_SUBPIXEL = 4


def shapes(rocks: Solids) -> Array:
    """Each rock's ellipsoid as a matrix S (n, 3, 3): its reach along a unit n is sqrt(n S n)."""
    stretched = rocks.turns * (_FILL * rocks.axes[:, None])
    return np.asarray(stretched @ stretched.transpose(0, 2, 1))


def sketch_map(centres: Array, ellipsoids: Array, frame: MapFrame) -> Array:
    """The rocks from above, as a bool mask."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    outlines = np.linalg.cholesky(ellipsoids[:, :2, :2]) @ np.array([np.cos(angles), np.sin(angles)])
    outlines = outlines.transpose(0, 2, 1)
    # OpenCV paints every pixel that an edge touches, so draw half a pixel inside.
    outlines *= (1 - 0.5 * frame.resolution / np.linalg.norm(outlines, axis=-1, keepdims=True)).clip(0)
    mask = np.zeros((frame.height, frame.width), np.uint8)
    for outline in np.rint(frame.to_uv(centres[:, None, :2] + outlines) * 2**_SUBPIXEL).astype(np.int32):
        cv2.fillConvexPoly(mask, outline, (1,), shift=_SUBPIXEL)
    return mask.view(bool)


@kernel
def sketch_view(
    centres: Array, ellipsoids: Array, soil: Array, map_from_optical: Array, matrix: Array, width: int, height: int
) -> Array:
    """The rocks through a pinhole, cut off at the heights `soil`. Hills hide nothing."""
    mask = np.zeros((height, width), np.float32)
    turn, eye = map_from_optical[:3, :3], map_from_optical[:3, 3]
    for n in range(len(centres)):
        x = y = z = wide = tall = deep = 0.0
        for i in range(3):
            offset = centres[n, i] - eye[i]
            x, y, z = x + offset * turn[i, 0], y + offset * turn[i, 1], z + offset * turn[i, 2]
        if z < 0.3 * (eye[2] - soil[n]) or z <= 0 or abs(x) > 3 * z:
            continue
        for i in range(3):
            for j in range(3):
                wide += (turn[i, 0] - x / z * turn[i, 2]) * ellipsoids[n, i, j] * (turn[j, 0] - x / z * turn[j, 2])
                tall += (turn[i, 1] - y / z * turn[i, 2]) * ellipsoids[n, i, j] * (turn[j, 1] - y / z * turn[j, 2])
                deep += turn[i, 2] * ellipsoids[n, i, j] * turn[j, 2]
        u0, v0 = matrix[0, 2] + matrix[0, 0] * x / z, matrix[1, 2] + matrix[1, 1] * y / z
        du, dv = matrix[0, 0] * math.sqrt(wide) / z, matrix[1, 1] * math.sqrt(tall) / z
        # Below its centre the outline ends at the foot, where the near side meets the soil.
        foot = (centres[n, 2] - soil[n]) + 0.9 * math.sqrt(deep) * (eye[2] - soil[n]) / z
        below = min(dv, max(matrix[1, 1] * foot / z, 0.15 * dv))
        for v in range(max(0, math.ceil(v0 - dv)), min(height, math.floor(v0 + below) + 1)):
            half = du * math.sqrt(max(0.0, 1 - ((v - v0) / (dv if v < v0 else below)) ** 2))
            for u in range(max(0, math.ceil(u0 - half)), min(width, math.floor(u0 + half) + 1)):
                mask[v, u] = 1
    return mask
