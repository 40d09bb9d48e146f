"""The rocks of a mask as angles: two sharp edges and a foot each."""

from typing import NamedTuple

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.camera import pixel_rays, pixels_with_rays
from crossview_localiser.kernels import inner, kernel
from crossview_localiser.sensors.view import View

MOST = 36
_FEWEST_PIXELS = 6


class Blobs(NamedTuple):
    """The most telling first. Bearings run anticlockwise from the camera's heading."""

    bearing: Array  # (n,) of the middle
    half_width: Array  # (n,) radians
    drop: Array  # (n,) how far the ray to the foot falls a unit of range, against the rover's deck
    cut: Array  # (n, 2) whether the left and the right edge hide behind another rock or the frame
    footless: Array  # (n,) whether the foot is out of the picture
    lean: Array  # (n,) how fast the deck's plane climbs along the bearing; zero without an IMU
    pixel: float  # radians


def find_blobs(view: View, smallest: float = 0.0) -> Blobs:
    """`smallest` is the radius, in camera heights, of the smallest rock that the map shows."""
    mask = view.mask if view.visible is None else view.mask & view.visible
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    seen = pixels_with_rays(view.camera)
    turn = view.level_from_heading
    angles = _measure(
        labels,
        stats,
        seen if view.visible is None else seen & view.visible,
        pixel_rays(view.camera),
        view.mount.heading_from_optical,
        turn @ view.mount.heading_from_optical,
    )
    left, right, drop = angles[:, :3].T
    cut, footless = angles[:, 3:5] > 0, angles[:, 5] > 0
    # Near, wide and whole rocks say most. At the horizon, blobs are many rocks in one.
    worth = (left - right) * (drop + 0.03).clip(0.01, 0.22) ** 2 * 0.35 ** (cut.sum(axis=1) + footless)
    # Pebbles at the wheels look large, but no map has them, and they must not crowd out the rocks.
    size = (left - right) / 2 / (drop - 0.02).clip(1e-3) / max(smallest, 1e-9)
    worth *= np.minimum(size / 2, 1) ** 2
    usable = np.flatnonzero((size > 0.7) & (drop > -0.08) & (left - right < 1.2) & (drop < 8))
    best = usable[np.argsort(-worth[usable], kind="stable")[:MOST]]
    bearing = (left + right)[best] / 2
    lean = turn[2, 0] * np.cos(bearing) + turn[2, 1] * np.sin(bearing)
    pixel = 1 / view.camera.fx
    return Blobs(bearing, (left - right)[best] / 2, drop[best], cut[best], footless[best], lean, pixel)


@kernel
def _measure(labels: Array, stats: Array, seen: Array, rays: Array, deck: Array, level: Array) -> Array:
    """Rows of left bearing, right bearing, drop, left cut, right cut and footless: one a piece of a blob."""
    height, width = labels.shape
    upright = deck[2, 1] <= 0
    rows = [(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)]
    for n in range(1, len(stats)):
        u0, v0, columns, tall, area = stats[n]
        if area < _FEWEST_PIXELS or columns < 3:
            continue
        feet = np.zeros(columns)
        for v in range(v0, v0 + tall):
            for u in range(u0, u0 + columns):
                if labels[v, u] == n:
                    feet[u - u0] = max(feet[u - u0], v if upright else height - v)
        cuts = _notches(feet)
        for piece in range(len(cuts) - 1):
            first, last = u0 + cuts[piece], u0 + cuts[piece + 1] - 1
            left, right, drop, middle = -np.inf, np.inf, -np.inf, np.nan
            left_cut = right_cut = footless = False
            for v in range(v0, v0 + tall):
                for u in range(first, last + 1):
                    if labels[v, u] != n or not seen[v, u]:
                        continue
                    hidden, outline = False, u in (first, last)
                    for du, dv in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                        if not (0 <= u + du < width and 0 <= v + dv < height and seen[v + dv, u + du]):
                            hidden = True
                        elif labels[v + dv, u + du] != n:
                            outline = True
                    if not (outline or hidden):
                        continue
                    bearing, fall = _angles(rays[v, u], deck, level)
                    beside = rays[v, u + 1] if u + 1 < width and seen[v, u + 1] else rays[v, u - 1]
                    half_pixel = 0.45 * abs(_wrapped(_angles(beside, deck, level)[0] - bearing))
                    middle = bearing if np.isnan(middle) else middle
                    bearing = middle + _wrapped(bearing - middle)
                    joined = (u == first and piece > 0) or (u == last and piece < len(cuts) - 2)
                    if bearing + half_pixel > left:
                        left, left_cut = bearing + half_pixel, hidden or joined
                    if bearing - half_pixel < right:
                        right, right_cut = bearing - half_pixel, hidden or joined
                    if fall + half_pixel > drop:
                        drop, footless = fall + half_pixel, hidden
            if left > right:
                rows.append((left, right, drop, 1.0 * left_cut, 1.0 * right_cut, 1.0 * footless))
    return np.array(rows)[1:]


@inner
def _wrapped(angle: float) -> float:
    return (angle + np.pi) % (2 * np.pi) - np.pi


@inner
def _angles(ray: Array, deck: Array, level: Array) -> tuple[float, float]:
    """A ray's bearing about gravity, and its fall against the deck."""
    x = level[0, 0] * ray[0] + level[0, 1] * ray[1] + level[0, 2] * ray[2]
    y = level[1, 0] * ray[0] + level[1, 1] * ray[1] + level[1, 2] * ray[2]
    up = deck[2, 0] * ray[0] + deck[2, 1] * ray[1] + deck[2, 2] * ray[2]
    return np.arctan2(y, x), -up / np.sqrt(max(1 - up * up, 1e-9))


@kernel
def _notches(feet: Array) -> list[int]:
    """The columns at which a blob falls into rocks: one rock's lower outline is convex, two leave a notch."""
    cuts, spans = [0, len(feet)], [(0, len(feet))]
    while spans:
        start, stop = spans.pop()
        hull = [start]
        for u in range(start + 1, stop):
            while len(hull) > 1 and (feet[hull[-1]] - feet[hull[-2]]) * (u - hull[-2]) <= (feet[u] - feet[hull[-2]]) * (
                hull[-1] - hull[-2]
            ):
                hull.pop()
            hull.append(u)
        deepest, where = max(1.8, 0.07 * (stop - start)), -1
        for k in range(len(hull) - 1):
            a, b = hull[k], hull[k + 1]
            slope = (feet[b] - feet[a]) / (b - a)
            for u in range(max(a + 1, start + 3), min(b, stop - 3)):
                depth = (feet[a] + slope * (u - a) - feet[u]) / np.sqrt(1 + slope * slope)
                if depth > deepest:
                    deepest, where = depth, u + (slope > 0)
        if where >= 0:
            cuts.append(where)
            spans.append((start, where))
            spans.append((where, stop))
    return sorted(cuts)
