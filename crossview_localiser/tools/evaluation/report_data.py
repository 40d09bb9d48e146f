"""What the report's script draws. NaN, which breaks a line, becomes null."""

import base64
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.io.images import encode
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.pipeline import pictures
from crossview_localiser.pipeline.replay import Result
from crossview_localiser.tools.evaluation.drive import Drive, Gap
from crossview_localiser.tools.evaluation.record import Snapshot

_MAP_SIDE, _POINTS = 1600, 4000
_CIRCLE, _INTERVAL = 2.45, 1.96  # sigmas that hold 95%, in two dimensions and in one


def page_data(drive: Drive, listed: list[Gap]) -> dict[str, Any]:
    """The page has a button for each `listed` gap. Each of those, each band and the worst frame can be shown."""
    results, site, truth, seconds = drive.record.results, drive.site, drive.record.truth, drive.stamps - drive.stamps[0]
    frame = pictures.whole_map(site.frame, [pose.mean for pose in _thinned(drive.poses) if pose], _MAP_SIDE)
    layers = (False, True) if site.rocks_at_hand and site.aerial else (False,)
    bounds = [
        (100 * _CIRCLE * pose.sigma, _INTERVAL * np.degrees(pose.yaw_sigma)) if pose else (np.nan, np.nan)
        for pose in _thinned(drive.poses)
    ]
    shots, bands = {shot.index: shot for shot in drive.record.snapshots()}, _bands(drive)
    targets = [next((index for index in gap.frames if index in shots), gap.frames[0]) for gap in listed]
    bare = {*targets, *(first for _, _, first, _ in bands), drive.worst or 0} - shots.keys()
    return {
        "maps": [_placed(encode(pictures.backdrop(site, frame, rocks), ".jpg", 75), "jpeg", frame) for rocks in layers],
        "seconds": _columns(seconds[:, None])[0],
        "track": _line(drive.poses, drive.smoothed.legs),
        "smoothed": _line(drive.smoothed.poses, drive.smoothed.legs),
        "odometry": _columns(_dead_reckoning(_thinned(results))),
        "truth": truth and _columns(truth.positions[:, :2]),
        "bounds": _columns(bounds),
        "ratios": _columns([[result.estimate.ratio] for result in _thinned(results)])[0],
        "errors": _errors(drive),
        "bands": bands,
        "targets": targets,
        "shots": [_caption(drive, index) | _pictures(shot) for index, shot in shots.items()],
        "bare": [_caption(drive, index) for index in sorted(bare)],
    }


def beyond_the_bound(drive: Drive) -> Array:
    """For each pose that was scored, whether its error exceeds the 95% bound that the page plots."""
    if drive.errors is None:
        return np.zeros(0, bool)
    sigmas = {stamp: pose.sigma for stamp, pose in zip(drive.stamps, drive.poses, strict=True) if pose}
    return drive.errors.metres > _CIRCLE * np.array([sigmas[stamp] for stamp in drive.errors.stamps])


def _errors(drive: Drive) -> dict[str, Any] | None:
    """Seconds, centimetres and degrees. Those beyond the bound are thinned apart, so that a few are never lost."""
    if (errors := drive.errors) is None:
        return None
    turned = np.full(len(errors.metres), np.nan) if errors.radians is None else np.degrees(errors.radians)
    table, beyond = (
        np.column_stack([errors.stamps - drive.stamps[0], 100 * errors.metres, turned]),
        beyond_the_bound(drive),
    )
    return {"within": _columns(table[~beyond]), "beyond": _columns(table[beyond])}


def _bands(drive: Drive) -> list[tuple[float, float, int, int]]:
    """Each run of frames with no pose: its seconds, half way to its neighbours, and its first and last frame."""
    seconds = np.pad(drive.stamps - drive.stamps[0], 1, "edge")
    edges = ((seconds[:-1] + seconds[1:]) / 2).round(3).tolist()
    changes = np.flatnonzero(np.diff(np.pad([pose is None for pose in drive.poses], 1))).reshape(-1, 2)
    return [(edges[first], edges[after], first, after - 1) for first, after in changes.tolist()]


def _line(poses: list[Gaussian | None], legs: Array) -> list[list[float | None]]:
    """Columns of x, y and the frame. It breaks where there is no pose, and from one leg to the next."""
    kept = _thinned(np.arange(len(poses)))
    rows = np.array([(*pose.mean[:2], index) if (pose := poses[index]) else (np.nan,) * 3 for index in kept])
    return _nulled(np.insert(rows, np.flatnonzero(np.diff(legs[kept])) + 1, np.nan, axis=0))


def _caption(drive: Drive, index: int) -> dict[str, Any]:
    result, smoothed = drive.record.results[index], drive.smoothed.poses[index]
    estimate, cause = result.estimate, drive.causes[index]
    reason = estimate.reason if estimate.reason.startswith(cause) else cause
    return {
        "frame": index,
        "seconds": round(float(estimate.stamp - drive.stamps[0]), 3),
        "text": ", ".join(filter(None, [result.camera, estimate.state, reason])),
        "guess": estimate.guess and estimate.guess.mean.round(4).tolist(),
        "smoothed": smoothed and smoothed.mean[:2].round(4).tolist(),
    }


def _pictures(shot: Snapshot) -> dict[str, Any]:
    return {
        "picture": _uri(shot.picture, "jpeg"),
        "laid": shot.laid and _placed(shot.laid[0], "webp", shot.laid[1]),
        "rivals": [[*pose[:2].round(4).tolist(), round(odds, 1)] for pose, odds in shot.rivals[1:]],
    }


def _dead_reckoning(results: list[Result]) -> list[Any]:
    """The odometry's own track, from the first pose after each of its restarts."""
    anchors: dict[int, Array] = {}
    for result in results:
        if result.odometry and result.odometry.lever is None and (pose := result.estimate.pose):
            anchors.setdefault(result.odometry.epoch, se2.compose(pose.mean, se2.inverse(result.odometry.pose)))
    readings = (result.odometry for result in results)
    return [se2.apply(anchors[r.epoch], r.pose) if r and r.epoch in anchors else (np.nan,) * 2 for r in readings]


def _thinned(rows: Any) -> Any:
    return rows[:: 1 + len(rows) // (_POINTS + 1)]


def _columns(rows: Any) -> list[list[float | None]]:
    return _nulled(np.asarray(_thinned(rows), float))


def _nulled(table: Array) -> list[list[float | None]]:
    return [[value if np.isfinite(value) else None for value in column] for column in table.round(4).T.tolist()]


def _placed(content: bytes, kind: str, frame: MapFrame) -> dict[str, Any]:
    (x, y, _), (width, height) = frame.origin, frame.size.tolist()
    return {"source": _uri(content, kind), "x": x, "y": y + height, "sizex": width, "sizey": height}


def _uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
