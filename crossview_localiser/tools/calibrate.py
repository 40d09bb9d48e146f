"""A camera's mount from a drive and a map, however little is known of it."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.filtering.self_calibration import adjusted
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.motion.visual_odometry import VisualOdometry
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.locate import locate
from crossview_localiser.sensors.odometry import Odometry, paired
from crossview_localiser.sensors.view import SAME, View
from crossview_localiser.settings import CameraSettings

_PITCHES = np.radians(np.arange(0, 62, 4))
_PAIRS, _TRIALS = 6, 2  # of views, to find the pitch by; and views, to try each mount on
_PASSES = 3
_NOTICEABLE = np.array([0.015, 0.015, 0.05, 0.012])  # errors below these are as likely to be the site's
MIRRORED = (
    "the map is the mirror image of what the camera sees: flip the map's image, "
    "unless it is the camera's driver that mirrors its frames"
)
Steps = Sequence[tuple[View, Odometry | None]]


@dataclass(frozen=True)
class Calibrated:
    mount: Mount
    focal_scale: float
    time_offset: float
    tracked: int

    def over(self, given: CameraSettings) -> dict[str, float]:
        """A camera's settings, from those with which it was calibrated."""
        values = {f"{name}_deg": round(math.degrees(getattr(self.mount, name)), 2) for name in ("pitch", "roll", "yaw")}
        values |= {name: round(getattr(self.mount, name), 4) for name in ("height", "x", "y")}
        focal, offset = given.focal_scale * self.focal_scale, given.time_offset + self.time_offset
        return values | {"focal_scale": round(focal, 4), "time_offset": round(offset, 3)}


def moving(steps: Iterable[tuple[View, Odometry | None]]) -> Iterator[tuple[View, Odometry | None]]:
    """Without the views of a parked rover, which add nothing."""
    last = None
    for view, odometry in steps:
        if last is None or last.likeness(view) < SAME:
            yield (last := view), odometry


def calibrate(factory: Factory, site: SiteMap, steps: Steps, knows_height: bool, knows_pitch: bool) -> Calibrated:
    """The views carry whatever is known of the mount. `site` is at its true scale."""
    given = steps[0][0]
    mount = _first_fit(factory, site, steps, _candidates(steps, site, knows_height, knows_pitch))
    eager = Factory(
        factory.settings.changed({"calibration.error_probability": 0.9999, "calibration.tilt_sigma_deg": 6})
    )
    camera, offset = given.camera, 0.0
    for number in tqdm(range(_PASSES), "fitting", unit="pass", disable=None):
        localiser = eager.localiser(site, mount.height, given.source)
        # Odometry is of no use until it is known which way the camera faces.
        estimates = [
            localiser.step(replace(view, camera=camera, mount=mount), odometry if number else None)
            for view, odometry in steps
        ]
        poses = [estimate.pose.mean if estimate.pose and estimate.ratio > 0 else None for estimate in estimates]
        camera, mount = adjusted(camera, mount, localiser.channels[given.source].calibration.correction)
        mount = _with_lever(mount, poses, steps)
        offset = localiser.motion.clocks[given.source].offset
    tracked = sum(estimate.pose is not None for estimate in estimates)
    if tracked < max(5, len(steps) / 3):
        raise CrossviewError(
            f"only {tracked} of {len(steps)} views track, with the best mount found ({mount}): drive further on the map"
        )
    errors = np.array(
        [
            mount.pitch - given.mount.pitch,
            mount.roll - given.mount.roll,
            np.log(mount.height / given.mount.height),
            np.log(camera.fx / given.camera.fx),
        ]
    )
    errors *= (np.abs(errors) > _NOTICEABLE) | np.array([not knows_pitch, not knows_pitch, not knows_height, False])
    placed = replace(given.mount, x=mount.x, y=mount.y, yaw=mount.yaw)
    return Calibrated(adjusted(given.camera, placed, errors)[1], float(np.exp(errors[3])), offset, tracked)


def _first_fit(factory: Factory, site: SiteMap, steps: Steps, mounts: Iterator[Mount]) -> Mount:
    """The first mount with which a view is placed on the map."""
    views = [steps[(2 * n + 1) * len(steps) // (2 * _TRIALS)][0] for n in range(_TRIALS)]
    for mount in tqdm(mounts, "trying mounts", unit="mount", disable=None):
        localiser = factory.localiser(site, mount.height, views[0].source)
        if any(locate(localiser, replace(view, mount=mount))[1] for view in views):
            return mount
        if any(locate(localiser, replace(view, mount=mount).mirrored())[1] for view in views):
            raise CrossviewError(MIRRORED)
    raise CrossviewError("no mount makes the views fit the map: check that it shows this site, and its resolution")


def _candidates(steps: Steps, site: SiteMap, knows_height: bool, knows_pitch: bool) -> Iterator[Mount]:
    """What was given, then what the ground's motion in the images suggests, then a coarse grid."""
    given = steps[0][0].mount
    if knows_height and knows_pitch:
        yield given
    pitch, height = by_ground_motion(steps) or (given.pitch if knows_pitch else np.radians(20), None)
    heights = [given.height] * knows_height + ([height] if height else [])
    grid = site.frame.resolution * 32 * 1.3 ** np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, -5])
    yield from (replace(given, pitch=pitch, height=float(each)) for each in heights or grid)
    for other in np.radians([12, 26, 4, 36, 48]) if heights else ():
        yield replace(given, pitch=float(other), height=heights[0])


def by_ground_motion(steps: Steps) -> tuple[float, float | None] | None:
    """The pitch at which the flattened ground moves as one piece, and the height at which it moves with the wheels."""
    pairs = list(itertools.pairwise(steps))[:: max(1, len(steps) // _PAIRS)][:_PAIRS]
    scores, heights = np.zeros(len(_PITCHES)), [list[float]() for _ in _PITCHES]
    for (n, pitch), ((first, start), (second, end)) in itertools.product(enumerate(_PITCHES), pairs):
        mount = Mount(1.0, float(pitch), first.mount.roll)
        seen = VisualOdometry().between(replace(first, mount=mount), replace(second, mount=mount))
        if seen and (length := np.hypot(*seen.mean[:2])) > 0.1:
            scores[n] += 1
            if readings := paired(start, end):
                heights[n].append(np.hypot(*(readings[1].pose - readings[0].pose)[:2]) / length)
    best = int(np.convolve(scores, [1, 2, 1], "same").argmax())
    return (float(_PITCHES[best]), float(np.median(heights[best])) if heights[best] else None) if scores[best] else None


def _with_lever(mount: Mount, poses: list[Array | None], steps: Steps) -> Mount:
    """The camera's place and yaw on the rover: those with which the base moves as its odometry says, or else ahead."""
    rows = []
    for (before, after), ((_, start), (_, end)) in zip(
        itertools.pairwise(poses), itertools.pairwise(steps), strict=True
    ):
        if before is not None and after is not None:
            readings = paired(start, end)
            wheels = se2.between(readings[0].pose, readings[1].pose) if readings else np.array([np.nan, 0, 0])
            rows.append([se2.between(se2.compose(before, mount.planar), se2.compose(after, mount.planar)), wheels])
    if len(rows) < 4:
        return mount
    camera, wheels = np.swapaxes(rows, 0, 1)

    def chords(motions: Array) -> Array:
        return se2.apply(motions * (0, 0, -0.5), motions)

    def errors(unknowns: Array) -> Array:
        base = chords(se2.compose(se2.compose(unknowns[:3], camera), se2.inverse(unknowns[:3])))
        wanted = chords(np.nan_to_num(wheels)) * unknowns[3]
        wanted[:, 0] = np.where(np.isnan(wheels[:, 0]), np.hypot(*base.T), wanted[:, 0])
        misses = (base - wanted) / (mount.height * np.array([0.05, 0.02]))
        return np.append(misses, (unknowns - [*mount.planar, 1]) / (mount.height, 0.1 * mount.height, 3, 0.2))

    turn = np.arctan2(*(np.sign(np.nan_to_num(wheels[:, :1], nan=1)) * chords(camera)).sum(axis=0)[::-1])
    fit = least_squares(errors, [mount.x, mount.y, -turn, 1.0], loss="soft_l1")
    changes = se2.difference(fit.x[:3], mount.planar)
    sigmas = np.sqrt(np.diag(np.linalg.pinv(fit.jac.T @ fit.jac)))[:3]
    x, y, yaw = (mount.planar + changes * (np.abs(changes) > 2.5 * sigmas)).tolist()
    return replace(mount, x=x, y=y, yaw=float(se2.wrap(yaw)))
