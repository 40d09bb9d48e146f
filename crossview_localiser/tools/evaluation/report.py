"""`report.html`: one page that needs no other file and no network."""

import base64
import gzip
import importlib.resources
from collections.abc import Iterator
from pathlib import Path

import jinja2
import numpy as np

from crossview_localiser import __version__
from crossview_localiser.filtering.self_calibration import adjusted
from crossview_localiser.pipeline import pictures
from crossview_localiser.settings import Settings
from crossview_localiser.tools.evaluation.drive import Drive, frames
from crossview_localiser.tools.evaluation.report_data import beyond_the_bound, page_data

_GAPS = 60  # the longest are listed
_MEANINGS = {
    "camera frozen": "The camera repeated the same pixels. Look at its driver.",
    "camera dark or dazzled": "The images were black or all glare.",
    "too little in view": "The images showed too little that the map shows.",
    "two places fit": "The map holds a look-alike. A hint decides it, as does driving on.",
    "off the map": "The rover was beyond the map's edge. Use a larger map.",
    "nothing fits": "The views fit nowhere on the map. If the rover was beyond its edge, use a larger map. "
    "If not, the ground may have changed, or the camera's mount may be wrong.",
    "still searching": "Part of the map had yet to be searched for a look-alike.",
    "confirming a place": "One place fitted, but not yet well enough.",
}


def report_page(drive: Drive) -> str:
    record, here = drive.record, Path(__file__)
    timed = np.array([(each.segment_ms, each.localise_ms) for each in record.results if not each.skipped])
    stages = {"Segmenting": timed[:, 0], "Localising": timed[:, 1], "Both": timed.sum(axis=1)}
    plotly = (importlib.resources.files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    usual = Settings().with_cameras(len(drive.settings.cameras)).flat()
    longest = sorted(drive.gaps, key=lambda gap: -len(gap.frames))[:_GAPS]
    gaps = sorted(longest, key=lambda gap: gap.frames[0])
    template = jinja2.Template(here.with_suffix(".html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(
        drive=drive,
        version=__version__,
        frames=frames,
        tracked=sum(map(bool, drive.poses)),
        smoothed=sum(map(bool, drive.smoothed.poses)),
        errors=drive.errors and drive.errors.summary(),
        smoothed_errors=drive.smoothed_errors and drive.smoothed_errors.summary(),
        beyond=int(beyond_the_bound(drive).sum()),
        worst=drive.worst,
        reasons=[(reason, count, _MEANINGS.get(reason, "")) for reason, count in drive.reasons.most_common(8)],
        shows_horizon=any(len(pictures.horizon(view)) for view in record.first_views.values()),
        gaps=gaps,
        seconds=drive.stamps - drive.stamps[0],
        cameras=list(_cameras(drive)),
        timings=[(name, *np.quantile(values, [0.5, 0.99, 1])) for name, values in stages.items()],
        settings={name: value for name, value in drive.settings.flat().items() if value != usual[name]},
        data=page_data(drive, gaps),
        plotly=base64.b64encode(gzip.compress(plotly, 2, mtime=0)).decode(),
        script=here.with_suffix(".js").read_text(encoding="utf-8"),
    )


def _cameras(drive: Drive) -> Iterator[dict[str, object]]:
    localiser = drive.record.session.localiser
    channels = localiser.channels if localiser else {}
    for topic, view in drive.record.first_views.items():
        correction = channels[view.source].calibration.correction
        camera, mount = adjusted(view.camera, view.mount, correction)
        learnt = f"{mount}, focal length {camera.fx:.1f} px" if correction.any() else "no correction"
        yield {"topic": topic, "given": f"{view.mount}, focal length {view.camera.fx:.1f} px", "learnt": learnt}
