"""`report.html`: one page that needs no other file and no network."""

import base64
import io
from collections import Counter
from pathlib import Path

import jinja2
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.images import encode
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.settings import Settings
from crossview_localiser.tools.evaluation.record import Record
from crossview_localiser.tools.evaluation.trajectory_errors import Errors

_MAP_SIDE = 1100
_ESTIMATE, _DOUBT = "#0b63c5", "#d97706"


def report_page(
    title: str,
    record: Record,
    site: SiteMap,
    settings: Settings,
    truth: Trajectory | None,
    errors: Errors | None,
) -> str:
    results = record.results
    timed = [result for result in results if not result.skipped]
    times = {"Segmenting": [r.segment_ms for r in timed], "Localising": [r.localise_ms for r in timed]}
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(
        title=title,
        frames=len(results),
        tracked=sum(result.estimate.state == "tracking" for result in results),
        skipped=Counter(result.skipped for result in results if result.skipped).most_common(5),
        errors=errors and errors.summary(),
        map=_map(record, site, truth),
        chart=_chart(record, errors),
        snapshots=[(shot.index, results[shot.index].estimate.state, _jpeg(shot.picture)) for shot in record.snapshots],
        timings=[(name, *np.quantile(values, [0.5, 0.99, 1])) for name, values in times.items() if values],
        settings={name: value for name, value in settings.flat().items() if value != Settings().flat()[name]},
    )


def _jpeg(image: Array) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode(image, ".jpg", 82)).decode()


def _map(record: Record, site: SiteMap, truth: Trajectory | None) -> dict[str, object]:
    """The map's picture, and everything drawn over it in that picture's pixels."""
    resolution = max(site.frame.resolution, site.frame.size.max() / _MAP_SIDE)
    frame = site.frame.coarsened(resolution)
    if site.aerial and site.frame.width * site.frame.height < 10**8:
        picture = site.aerial.coarsened(resolution)[0][..., :3]
    else:  # reading the whole of a huge photograph would take longer than the drive did
        picture = (
            200 - site.frame.average(site.rocks.rock, resolution) // 2 if site.rocks else np.full((2, 2), 200, np.uint8)
        )

    def points(xy: Array) -> list[list[float]]:
        return list((frame.to_uv(xy[:: 1 + len(xy) // 3000]) + 0.5).round(2).tolist())

    stretches: list[list[Array]] = [[]]
    for result in record.results:
        if result.estimate.pose:
            stretches[-1].append(result.estimate.pose.mean)
        elif stretches[-1] and not result.skipped:
            stretches.append([])
    power = 10 ** np.floor(np.log10(frame.size[0] / 4))
    return {
        "picture": _jpeg(np.ascontiguousarray(picture)),
        "width": frame.width,
        "height": frame.height,
        "unit": max(frame.width, frame.height) / 600,
        "truth": points(truth.positions) if truth else [],
        "tracks": [points(np.array(stretch)) for stretch in stretches if stretch],
        "particles": [point for shot in record.snapshots for point in points(shot.particles[::2])],
        "bar": (f"{power:g} m", power / resolution),
    }


def _chart(record: Record, errors: Errors | None) -> str:
    estimates = [result.estimate for result in record.results]
    start = estimates[0].stamp
    seconds = np.array([estimate.stamp for estimate in estimates]) - start
    spreads = np.array([(e.pose.sigma, e.pose.yaw_sigma) if e.pose else (np.nan, np.nan) for e in estimates])
    figure = Figure(figsize=(6.4, 5.2))
    figure.subplots_adjust(0.11, 0.09, 0.99, 0.93, hspace=0.14)
    position, heading, fit = figure.subplots(3, 1, sharex=True)
    position.plot(seconds, 245 * spreads[:, 0], color=_DOUBT, label="reported 95% bound")
    heading.plot(seconds, 1.96 * np.degrees(spreads[:, 1]), color=_DOUBT)
    if errors:
        position.plot(errors.stamps - start, 100 * errors.metres, ".", color=_ESTIMATE, label="error")
        heading.plot(errors.stamps - start, np.degrees(errors.radians), ".", color=_ESTIMATE)
    fit.plot(seconds, [estimate.ratio for estimate in estimates], ".", color="#15803d")
    fit.axhline(0, color="grey", linewidth=0.8)
    untracked = [estimate.state != "tracking" for estimate in estimates]
    for axes, label in ((position, "position (cm)"), (heading, "heading (°)"), (fit, "fit (log odds)")):
        axes.set_ylabel(label)
        axes.spines[["top", "right"]].set_visible(False)
        axes.fill_between(
            seconds, 0, 1, where=untracked, step="mid", color="#fecaca", transform=axes.get_xaxis_transform()
        )
    position.set_ylim(bottom=0)
    heading.set_ylim(bottom=0)
    position.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncol=2, frameon=False)
    fit.set_xlabel("seconds")
    svg = io.BytesIO()
    with rc_context({"svg.hashsalt": "report"}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
