"""Motion capture as the base's poses in a map with z up, on the camera's clock."""

from collections.abc import Iterable

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.resizing import shrink
from crossview_localiser.geometry.trajectory import Trajectory

_Z_UP_FROM_Y_UP = se3.transform(se3.rotation(np.pi / 2, 0, 0), np.zeros(3))  # x stays, and y is the old -z


def up_axis(poses: Trajectory) -> str:
    """The axis, y or z, along which a rover on a floor moves least."""
    _, y, z = np.ptp(poses.positions, axis=0)
    if min(y, z) > 0.5 * max(y, z) or max(y, z) == 0:
        raise CrossviewError(f"the poses move {y:.2f} m in y and {z:.2f} m in z, so which is up is unclear: give --up")
    return "y" if y < z else "z"


def to_base(markers: Trajectory, up: str, base_in_markers: Array) -> Trajectory:
    """`base_in_markers` is x, y, z and yaw, in the rigid body's frame once its z is up."""
    poses = _Z_UP_FROM_Y_UP @ markers.poses @ _Z_UP_FROM_Y_UP.T if up == "y" else markers.poses
    offset = se3.transform(se3.rotation(0, 0, base_in_markers[3]), base_in_markers[:3])
    return Trajectory(markers.stamps, poses @ offset)


def crab_angle(base: Trajectory) -> float:
    """How far the direction of travel lies from the base's x axis: near zero if the offset's yaw is right."""
    planar = se3.to_planar(base.poses)[:: max(1, len(base.stamps) // 200)]
    x, y, _ = se2.between(planar[:-1], planar[1:]).sum(axis=0)
    return float(np.arctan2(y, x))


def clock_offset(footage: Iterable[tuple[float, Array]], base: Trajectory) -> float:
    """The poses' time less the footage's, from when the picture pans and when the rover turns."""
    stamps, pans, previous = [], [], None
    for stamp, image in footage:
        grey = cv2.cvtColor(shrink(image, 320), cv2.COLOR_RGB2GRAY)
        if previous is not None:
            pans.append(_pan(previous, grey))
        stamps.append(stamp)
        previous = grey
    unclear = CrossviewError(
        "the rover turns too little to line up the video's and the poses' clocks: give --time-offset"
    )
    if len(pans) < 8:
        raise unclear
    times, headings = np.array(stamps), np.unwrap(se3.to_planar(base.poses)[:, 2])
    overlap = 0.6 * min(np.ptp(times), np.ptp(base.stamps))

    def agreement(offset: float) -> float:
        shifted = times + offset
        shared = (shifted[:-1] >= base.stamps[0]) & (shifted[1:] <= base.stamps[-1])
        turns, seen = np.diff(np.interp(shifted, base.stamps, headings))[shared], np.array(pans)[shared]
        return (
            float(np.corrcoef(turns, seen)[0, 1]) if shared.sum() > 4 and turns.std() > 1e-4 and seen.std() > 0 else 0.0
        )

    offsets = np.arange(base.stamps[0] - times[-1] + overlap, base.stamps[-1] - times[0] - overlap, 0.04)
    scores = np.array([agreement(offset) for offset in offsets])
    best = offsets[scores.argmax()]
    rival = scores[np.abs(offsets - best) > 2].max(initial=0)
    if scores.max() < 0.8 or 1 - rival < 1.5 * (1 - scores.max()):
        raise unclear
    return float(max(best + np.arange(-0.04, 0.04, 0.004), key=agreement))


def _pan(before: Array, after: Array) -> float:
    """How far the picture has moved sideways, in pixels, apart from the spreading that driving forwards causes."""
    corners = cv2.goodFeaturesToTrack(before, 150, 0.005, 6)
    if corners is None:
        return 0.0
    moved, tracked, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), maxLevel=4)
    start, shift = corners[tracked > 0] - np.array(before.shape[::-1]) / 2, (moved - corners)[tracked > 0][:, 0]
    terms, weights = np.column_stack([np.ones(len(start)), start[:, 0], start.prod(axis=1)]), np.ones(len(start))
    for _ in range(6):  # least absolute deviations, by reweighting
        fit = np.linalg.lstsq(terms * weights[:, None], shift * weights, rcond=None)[0]
        weights = (np.abs(terms @ fit - shift) + 0.1) ** -0.5
    return float(fit[0])
