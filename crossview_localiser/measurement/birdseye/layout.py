"""Which ground a camera sees at each level of the pyramid, and how that ground may depart from a plane.

Lengths are in camera heights, in the heading frame. The image is laid on the plane of the rover's wheels. A pixel
that this puts at p really lies at p / (1 + rise(p)), and the rise is linear in the ground's height and tilt.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.camera import Camera, pixel_rays
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.measurement.birdseye import projection
from crossview_localiser.measurement.birdseye.features import BLOCK, LARGEST, viewing_geometry

MODES = 16
_DEPTH, _AREA = 60, 5500  # pixels of each level, at least: from the nearest ground in view to the furthest, and in all
_FARTHEST = 16.0
_BLURRIEST = 5.0  # pixels of a level to one of the image, along the line of sight
_UNDER_THE_ROVER = 0.9  # a panorama shows the vehicle there
# The prior on the ground: sigmas of the mount's height and tilt, then each scale of relief with its slope's sigma.
_HEIGHT, _TILT = 0.04, 0.025
_RELIEF = ((0.8, 0.015), (2.5, 0.03), (7.0, 0.05))
_WHEELS = 0.5 * np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])


@dataclass(frozen=True, eq=False)
class Layout:
    """Every level has a grid of the same size, so that they are embedded as one batch."""

    scales: Array  # (levels,) pixels a camera height
    centres: Array  # (levels, 2) of each grid, in its pixels
    tables: Array  # (levels, ...) for `projection.project`
    geometry: Array  # (levels, 3, rows, columns) for the network
    cells: Array  # (blocks, 3) the level, and the first row and column in its grid
    corners: Array  # (blocks, 2) the upper-left corner of each block
    modes: Array  # (blocks, 4, MODES) the rise at each corner, row by row, for one sigma of each mode
    tilt: Array  # (2, MODES) the slope of each mode's rise over the near ground, ahead and to the left
    planes: Array  # (MODES, 3) the modes that make up a rise of 1, of x and of y
    discs: Array  # (levels, 3) x, y and radius, in its pixels, of the ground that each level may be matched with


@lru_cache(maxsize=16)
def lay_out(camera: Camera, mount: Mount, pixels: tuple[float, ...]) -> Layout | None:
    """For levels of `pixels` metres. `None` where the camera sees no ground that they could match."""
    scales, turn = mount.height / np.array(pixels), mount.heading_from_optical
    rays = pixel_rays(camera)[::4, ::4].reshape(-1, 3) @ turn.T
    rays = rays[rays[:, 2] < -0.02]
    if not len(rays):
        return None
    seen = rays[:, :2] / -rays[:, 2:]
    blind = _UNDER_THE_ROVER if camera.model == "equirectangular" else 0.0
    nearest = max(blind, np.hypot(*seen.T).min())
    # A narrow lens looks deeper, to have as much to match. No grid may outgrow the network's input.
    sector = np.ptp(np.arctan2(seen[:, 1], seen[:, 0])) + 1e-3
    depth = np.maximum(nearest * scales + _DEPTH, np.sqrt((nearest * scales) ** 2 + 2 * _AREA / sector))
    widest = (LARGEST - BLOCK) / 2 / np.sin(min(sector, np.pi) / 2)
    sharp = np.minimum(np.sqrt(_BLURRIEST * camera.fy / scales), _FARTHEST)
    reach = np.minimum(np.minimum(depth, np.minimum(widest, nearest * scales + LARGEST / 2)) / scales, sharp)
    within = [seen / np.maximum(np.hypot(*seen.T) / each, 1)[:, None] for each in reach]
    low, high = (np.array([end(points, axis=0) for points in within]) * scales[:, None] for end in (np.min, np.max))
    columns, rows = (
        np.ceil((high - low).max(axis=0) / BLOCK - 0.2).astype(int).clip(1, LARGEST // BLOCK) * BLOCK
    ).tolist()
    centres = np.column_stack([low[:, 0] + columns / 2, (low + high)[:, 1] / 2])

    tables, geometry, cells = [], [], []
    for level, (scale, centre) in enumerate(zip(scales, centres, strict=True)):
        xy = projection.grid_points(centre, (rows, columns)) / scale
        table = projection.lookup_table(camera, np.dstack([xy, -np.ones_like(xy[..., 0])]) @ turn.astype(np.float32))
        distance = np.hypot(xy[..., 0], xy[..., 1])
        table[(distance < blind) | (distance > reach[level] + 4 / scale)] = projection.UNSEEN
        share = (table[..., 0] >= 0).reshape(rows // BLOCK, -1, columns // BLOCK, 3 * BLOCK).mean(axis=(1, 3))
        cells += [(level, BLOCK * row, BLOCK * column) for row, column in np.argwhere(share > 0.2).tolist()]
        tables.append(table)
        geometry.append(viewing_geometry(projection.grid_points(centre, (rows, columns), 1), scale, camera.fy))
    if not cells:
        return None
    levels, tops, lefts = np.array(cells).T
    corners = (centres[levels] + np.column_stack([lefts - columns / 2, rows / 2 - tops])) / scales[levels, None]
    square = BLOCK * np.array([[0, 0], [1, 0], [0, -1], [1, -1]]) / scales[levels, None, None]
    modes, tilt, planes = _shape_modes((corners[:, None] + square).reshape(-1, 2), np.repeat(scales[levels], 4))
    modes = np.ascontiguousarray(modes).reshape(-1, 4, MODES)
    discs = np.column_stack([centres, np.hypot(rows, columns) / 2 + 0.3 * reach * scales])
    return Layout(
        scales, centres, np.stack(tables), np.stack(geometry), np.array(cells), corners, modes, tilt, planes, discs
    )


def _shape_modes(points: Array, scales: Array) -> tuple[Array, Array, Array]:
    """The principal components of a Gaussian process for the rise, which is zero on the plane of the wheels."""
    unique, first, again = np.unique(points.round(6), axis=0, return_index=True, return_inverse=True)
    nodes = np.vstack([unique, _WHEELS])
    squared = np.square(nodes[:, None] - nodes).sum(axis=2)
    heights = sum((length * slope) ** 2 * np.exp(-squared / (2 * length**2)) for length, slope in _RELIEF)
    above_deck = np.hstack([np.eye(len(unique)), -(0.25 + unique @ _WHEELS.T)])
    covariance = above_deck @ heights @ above_deck.T + _HEIGHT**2 + _TILT**2 * unique @ unique.T
    # Keep the modes that move the most pixels, but let no distant ground crowd out the near.
    distance = np.hypot(*unique.T)
    weights = (distance + 0.3) * scales[first] / (1 + distance)
    values, vectors = np.linalg.eigh(weights[:, None] * covariance * weights)
    modes = np.zeros((len(unique), MODES))
    kept = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :MODES] / weights[:, None]
    modes[:, : kept.shape[1]] = kept
    near, plane = np.exp(-distance / 2)[:, None], np.insert(unique, 0, 1, axis=1)
    tilt = np.linalg.lstsq(near * plane, near * modes, rcond=None)[0][1:]
    return (
        modes[again.ravel()],
        tilt,
        np.linalg.lstsq(weights[:, None] * modes, weights[:, None] * plane, rcond=1e-6)[0],
    )
