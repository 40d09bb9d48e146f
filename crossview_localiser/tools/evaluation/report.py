"""`report.html`: one page that needs no other file and no network."""

import base64
import gzip
import importlib.resources
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from crossview_localiser import __version__
from crossview_localiser.arrays import Array
from crossview_localiser.filtering.self_calibration import adjusted
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.images import encode
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.pipeline import pictures
from crossview_localiser.pipeline.replay import Result
from crossview_localiser.pipeline.session import Session
from crossview_localiser.settings import Settings
from crossview_localiser.tools.evaluation.record import Record, Snapshot, cause
from crossview_localiser.tools.evaluation.trajectory_errors import Errors

_MAP_SIDE, _POINTS, _STRETCHES = 1600, 4000, 60
_MEANINGS = {
    "camera frozen": "The camera repeated the same pixels. Look at its driver.",
    "camera dark or dazzled": "The images were black or all glare.",
    "too little in view": "The images showed too little that the map shows.",
    "two places fit": "The map holds a look-alike. A hint decides it, as does driving on.",
    "off the map": "The rover drove beyond the map's edge.",
    "nothing fits": "The views fit nowhere on the map. Check the map, and that the dotted horizon is the real one.",
    "still searching": "Part of the map had yet to be searched for a look-alike.",
    "confirming a place": "One place fitted, but not yet well enough.",
}


@dataclass(frozen=True, eq=False)
class Drive:
    """All that a report tells of."""

    bag: str
    map: str
    settings: Settings
    record: Record
    session: Session
    site: SiteMap
    findings: list[str]
    truth: Trajectory | None
    errors: Errors | None


def report_page(drive: Drive) -> str:
    results, here, defaults = drive.record.results, Path(__file__), Settings().with_cameras(len(drive.settings.cameras))
    timed = np.array([(each.segment_ms, each.localise_ms) for each in results if not each.skipped])
    stages = {"Segmenting": timed[:, 0], "Localising": timed[:, 1], "Both": timed.sum(axis=1)}
    plotly = (importlib.resources.files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    usual = defaults.flat()
    template = jinja2.Template(here.with_suffix(".html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(
        drive=drive,
        version=__version__,
        frames=len(results),
        tracked=sum(result.estimate.state == "tracking" for result in results),
        errors=drive.errors and drive.errors.summary(),
        reasons=[(reason, count, _MEANINGS.get(reason, "")) for reason, count in drive.record.reasons.most_common(8)],
        stretches=list(islice(_stretches(results), _STRETCHES)),
        cameras=list(_cameras(drive)),
        timings=[(name, *np.quantile(values, [0.5, 0.99, 1])) for name, values in stages.items()],
        settings={name: value for name, value in drive.settings.flat().items() if value != usual[name]},
        data=_data(drive),
        plotly=base64.b64encode(gzip.compress(plotly, 2, mtime=0)).decode(),
        script=here.with_suffix(".js").read_text(encoding="utf-8"),
    )


def _stretches(results: list[Result]) -> Iterator[dict[str, Any]]:
    """Each run of one camera's frames that has no pose for one reason."""
    start = results[0].estimate.stamp
    for camera in dict.fromkeys(result.camera for result in results):
        own = [(index, result) for index, result in enumerate(results) if result.camera == camera]
        for reason, group in groupby(own, lambda entry: cause(entry[1])):
            (first, opening), (last, closing) = (run := list(group))[0], run[-1]
            seconds = opening.estimate.stamp - start, closing.estimate.stamp - start
            if reason:
                yield {"frames": (first, last), "seconds": seconds, "camera": camera, "reason": closing.estimate.reason}


def _cameras(drive: Drive) -> Iterator[dict[str, object]]:
    channels = drive.session.localiser.channels if drive.session.localiser else {}
    for topic, view in drive.record.first_views.items():
        correction = channels[view.source].calibration.correction
        camera, mount = adjusted(view.camera, view.mount, correction)
        learnt = f"{mount}, focal length {camera.fx:.1f} px" if correction.any() else "no correction"
        yield {"topic": topic, "given": f"{view.mount}, focal length {view.camera.fx:.1f} px", "learnt": learnt}


def _data(drive: Drive) -> dict[str, Any]:
    """What the page's script draws. NaN, which breaks a line, becomes null."""
    results, site, errors = drive.record.results, drive.site, drive.errors
    kept, start = results[:: 1 + len(results) // _POINTS], results[0].estimate.stamp
    poses = [result.estimate.pose for result in kept]
    frame = pictures.whole_map(site.frame, [pose.mean for pose in poses if pose], _MAP_SIDE)
    rocks = site.rocks and encode(pictures.cut_out(pictures.rock_layer(site.rocks), frame), ".webp", 50)
    scored = np.column_stack([errors.stamps - start, 100 * errors.metres]) if errors else None
    turned = None if errors is None or errors.radians is None else np.degrees(errors.radians)
    return {
        "map": _placed(encode(pictures.backdrop(site, frame), ".jpg", 75), "jpeg", frame),
        "rocks": rocks and _placed(rocks, "webp", frame),
        "seconds": _columns([[result.estimate.stamp - start] for result in kept])[0],
        "track": _columns([pose.mean[:2] if pose else (np.nan, np.nan) for pose in poses]),
        "gaps": _gaps(results).round(3).tolist(),
        "bounds": _columns([(245 * p.sigma, 1.96 * np.degrees(p.yaw_sigma)) if p else (np.nan,) * 2 for p in poses]),
        "ratios": _columns([[result.estimate.ratio] for result in kept])[0],
        "odometry": _columns(_dead_reckoning(kept)),
        "truth": drive.truth and _columns(drive.truth.positions[:, :2]),
        "errors": None if scored is None else _columns(scored if turned is None else np.column_stack([scored, turned])),
        "shots": [_shot(shot, results[shot.index], start) for shot in drive.record.shown],
    }


def _gaps(results: list[Result]) -> Array:
    """(N, 2) seconds: each run of frames with no pose, reaching half way to its neighbours."""
    seconds = np.pad([result.estimate.stamp - results[0].estimate.stamp for result in results], 1, "edge")
    changes = np.diff(np.pad([result.estimate.pose is None for result in results], 1))
    return np.asarray((seconds[:-1] + seconds[1:])[changes] / 2).reshape(-1, 2)


def _shot(shot: Snapshot, result: Result, start: float) -> dict[str, Any]:
    estimate = result.estimate
    return {
        "frame": shot.index,
        "seconds": round(estimate.stamp - start, 3),
        "text": ", ".join(filter(None, [result.camera, estimate.state, estimate.reason])),
        "picture": _uri(shot.picture, "jpeg"),
        "laid": shot.laid and _placed(shot.laid[0], "webp", shot.laid[1]),
        "guess": estimate.guess and estimate.guess.mean.round(4).tolist(),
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


def _columns(rows: Any) -> list[list[float | None]]:
    table = np.asarray(rows, float)[:: 1 + len(rows) // (_POINTS + 1)].round(4).T
    return [[value if np.isfinite(value) else None for value in column] for column in table.tolist()]


def _placed(content: bytes, kind: str, frame: MapFrame) -> dict[str, Any]:
    (x, y, _), (width, height) = frame.origin, frame.size.tolist()
    return {"source": _uri(content, kind), "x": x, "y": y + height, "sizex": width, "sizey": height}


def _uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
