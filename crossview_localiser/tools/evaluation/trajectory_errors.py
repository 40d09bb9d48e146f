"""How far an estimated trajectory lies from the truth."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.tools.evaluation.alignment import Similarity, even_samples, icp, length, umeyama

_Y_TO_Z = se3.transform(se3.rotation(-np.pi / 2, 0, 0), np.zeros(3))
_PERIOD, _STEPS = 1.0, 4  # the likeliest seconds between frames, and the fewest steps that can show a longer period


@dataclass(frozen=True, eq=False)
class Errors:
    """One entry for each estimated pose that the truth covers."""

    stamps: Array
    metres: Array
    radians: Array | None  # of heading, where the truth has one
    truth_length: float
    scale: float
    coverage: float | None  # the share of the truth's time that has a pose; unknown where the two cannot be paired
    spatial: Array | None = None  # (n, 2) metres of height and radians of whole rotation, where both have them

    def summary(self) -> dict[str, float | None]:
        rmse = float(np.sqrt(np.mean(self.metres**2)))
        figures: dict[str, float | None] = {
            "poses": len(self.metres),
            "coverage": self.coverage,
            "median_m": float(np.median(self.metres)),
            "rmse_m": rmse,
            "max_m": float(self.metres.max()),
            "median_yaw_deg": None if self.radians is None else float(np.degrees(np.median(self.radians))),
            "max_yaw_deg": None if self.radians is None else float(np.degrees(self.radians.max())),
            "length_m": self.truth_length,
            "percent_of_length": 100 * rmse / self.truth_length if self.truth_length else None,
            "scale": self.scale,
        }
        if self.spatial is None:
            return figures
        height, rotation = np.median(self.spatial, axis=0).tolist()
        return figures | {"median_height_m": height, "median_rotation_deg": float(np.degrees(rotation))}

    def __str__(self) -> str:
        turn = "" if self.radians is None else f" and {np.degrees(np.median(self.radians)):.2f}°"
        share = "" if self.coverage is None else f" that cover {self.coverage:.0%} of the drive"
        return (
            f"median error {100 * np.median(self.metres):.1f} cm{turn}, "
            f"worst {100 * self.metres.max():.1f} cm, over {len(self.metres)} poses{share}"
        )


def compare(estimate: Trajectory, truth: Trajectory, align: str = "none") -> Errors:
    """Heights count in the distances only where the estimate is aligned and has some."""
    if truth.lever is not None:
        estimate = replace(estimate, poses=estimate.poses @ se3.transform(np.eye(3), truth.lever))
    if np.ptp(estimate.positions[:, 2]) > 0 and _has_y_upright(truth):
        estimate, truth = (replace(each, poses=_Y_TO_Z @ each.poses) for each in (estimate, truth))
    stamps, poses = estimate.stamps, estimate.poses
    flat = align == "none" or np.ptp(estimate.positions[:, 2]) == 0
    kept = np.array([1, 1, 0 if flat and (align == "none" or _is_level(truth)) else 1])
    path = truth.positions * kept
    if align == "icp":
        fit = icp(estimate.positions, path)
        dense, index = even_samples(path, 200_000)
        nearest = cKDTree(dense).query(fit(estimate.positions))[1]
        matched = truth.poses[np.rint(index[nearest]).astype(int)]
        matched[:, :3, 3] = dense[nearest]
    else:
        matched, covered = _match(estimate, truth)
        stamps, poses, matched = stamps[covered], poses[covered], matched[covered]
        fit = Similarity(np.eye(3), np.zeros(3))
        if align != "none":
            if len(poses) < 3 or length(poses[:, :3, 3]) == 0:
                raise CrossviewError(f"--align {align} needs at least three poses that move")
            fit = umeyama(poses[:, :3, 3], matched[:, :3, 3] * kept, align == "sim3")
    metres = np.linalg.norm((fit(poses[:, :3, 3]) - matched[:, :3, 3]) * kept, axis=1)
    # The heading is that of the poses' own x, unless it points up or down, as an IMU's may.
    axis = 0 if np.abs(matched[:, 2, 0]).mean() < 0.7 else 2
    ours, true = poses[:, :3, axis] @ fit.rotation.T, matched[:, :3, axis]
    radians = np.abs(se2.wrap(np.arctan2(ours[:, 1], ours[:, 0]) - np.arctan2(true[:, 1], true[:, 0])))
    spatial = None
    if truth.oriented and align == "none" and np.ptp(estimate.poses[:, 2], axis=0).any():
        turns = Rotation.from_matrix(poses[:, :3, :3] @ matched[:, :3, :3].transpose(0, 2, 1))
        spatial = np.column_stack([np.abs(poses[:, 2, 3] - matched[:, 2, 3]), turns.magnitude()])
    coverage = _coverage(estimate, truth, align != "icp")
    return Errors(stamps, metres, radians if truth.oriented else None, length(path), fit.scale, coverage, spatial)


def _coverage(estimate: Trajectory, truth: Trajectory, is_paired: bool) -> float | None:
    """A pose stands until the next frame is due. A trajectory does not say when that is, so its usual steps do."""
    if not (estimate.timed and truth.timed and len(truth.stamps) > 1):
        return 1.0 if is_paired else None
    steps = np.diff(stamps := estimate.stamps)
    # Gaps make the long steps too long, and cameras that expose nearly together make the short ones too short.
    usual = np.quantile(steps, [0.25, 0.75]) if len(steps) >= _STEPS else (0.0, steps.min(initial=_PERIOD))
    period = np.clip(_PERIOD, *usual)
    ends = np.append(np.where(steps <= 1.5 * period, stamps[1:], stamps[:-1] + period), stamps[-1] + period)
    first, last = truth.stamps[[0, -1]] + (0.0 if is_paired else stamps[0] - truth.stamps[0])
    return round(float((ends.clip(first, last) - stamps.clip(first, last)).sum() / (last - first)), 6)


def _has_y_upright(truth: Trajectory) -> bool:
    """As in KITTI's, a camera's or Motive's axes: it moves along z as no rover climbs, or it turns about y."""
    (x, y, z), turns = np.ptp(truth.positions, axis=0), truth.poses[:: 1 + len(truth.poses) // 5000, :3, :3]
    if not y < 0.5 * z:
        return False
    steps = Rotation.from_matrix(turns[1:] @ turns[:-1].transpose(0, 2, 1)).as_rotvec()
    _, about_y, about_z = np.ptp(np.cumsum(steps, axis=0), axis=0)
    return bool(z > 0.7 * x or about_y > max(0.7, 2 * about_z))


def _is_level(truth: Trajectory) -> bool:
    """Whether z is up, as it is not in a SLAM system's own frame."""
    extent = np.ptp(truth.positions, axis=0)
    return bool(extent[2] <= min(extent[:2].min(), 0.2 * extent[:2].max()))


def _match(estimate: Trajectory, truth: Trajectory) -> tuple[Array, Array]:
    if not (estimate.timed and truth.timed):
        if len(estimate.stamps) != len(truth.stamps):
            raise CrossviewError(
                f"a trajectory has no timestamps, and {len(estimate.stamps)} poses cannot be paired "
                f"with {len(truth.stamps)}: use --align icp"
            )
        return truth.poses, np.ones(len(truth.stamps), bool)
    matched, covered = truth.at(estimate.stamps)
    if not covered.any():
        raise CrossviewError(
            f"the estimate (from {estimate.stamps[0]:.2f} s) and the truth (from {truth.stamps[0]:.2f} s) "
            "share no time: use --align icp for clocks that differ"
        )
    return matched, covered
