"""The comparison of descriptors in Viswanathan et al. (their Figure 6), and tracking, on a rock-free trail."""

from pathlib import Path
from typing import Any, get_args

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.measurement.birdseye.likelihood import Birdseye
from crossview_localiser.measurement.measurement import distinct
from crossview_localiser.motion.odometry import Odometry
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.settings import Descriptor, Settings
from crossview_localiser.tools.benchmarks.accuracy import outcome, summary
from crossview_localiser.tools.benchmarks.rendered import rendered_site, rendered_view
from crossview_localiser.tools.benchmarks.timing import Stopwatch
from crossview_localiser.tools.evaluation.comparison import save_figure
from crossview_localiser.tools.simulation.drive import TICKS
from crossview_localiser.tools.simulation.scenario import Scenario

_CORRECT = 5.0  # metres, as in the paper
_SIDES = (40.0, 90.0, np.inf)  # of the part of the map that is searched, around the truth
_TOP = 100
_FRAMES = 114  # 200 m


def run(settings: Settings, seed: int, every: int, plot: Path | None) -> dict[str, Any]:
    factory = Factory(settings.changed({"measurement": "birdseye"}))
    scenario = Scenario.random("trail", seed, _FRAMES).with_panorama()
    site = rendered_site(scenario, factory)
    assert site.aerial
    views = [
        rendered_view(scenario, factory, tick, seen.image)
        for tick, seen in tqdm(scenario.pictures(), "rendering", _FRAMES, disable=None)
    ]
    truths, curves, results = scenario.drive.planar[::TICKS], {}, dict[str, Any]()
    for name in tqdm(get_args(Descriptor), "matching", disable=None):
        matcher, watch, ranks = Birdseye(site.aerial, scenario.mount.height, name, None), Stopwatch(), []
        for view, truth in zip(views[::every], truths[::every], strict=True):
            observation = matcher.observe(view)
            assert observation
            pixels, scores = watch(observation.flat.scorer.peaks, 0, 0, matcher.frame.width, matcher.frame.height)
            ranks.append([_rank(matcher.to_map(pixels), scores, truth, side) for side in _SIDES])
        curves[name] = 100 * (np.array(ranks)[..., None] <= np.arange(1, _TOP + 1)).mean(axis=0)
        results[name] = {f"top_{k}_percent": float(curves[name][-1, k - 1]) for k in (1, 10, _TOP)} | {
            "search_ms": 1000 * watch.median
        }
        localiser = Factory(factory.settings.changed({"birdseye.descriptor": name})).localiser(
            site, scenario.mount.height
        )
        odometry = map(Odometry, scenario.drive.odometry[::TICKS])
        estimates = [localiser.step(*step) for step in zip(views, odometry, strict=True)]
        scored = summary([outcome("trail", scenario, estimates)])
        shown = ("tracked_percent", "median_cm", "worst_cm") if scored["tracked_percent"] else ("tracked_percent",)
        results[name] |= {key: scored[key] for key in shown}
    if plot:
        _plot(curves, site.frame.size, plot)
    return results


def _rank(poses: Array, scores: Array, truth: Array, side: float) -> float:
    """The place of the first correct match among the best distinct positions."""
    inside = np.abs(poses[:, :2] - truth[:2]).max(axis=1) < side / 2
    places = poses[inside] * (1, 1, 0)
    correct = np.hypot(*(places[distinct(places, scores[inside], 1.5, 1.0, _TOP), :2] - truth[:2]).T) < _CORRECT
    return float(correct.argmax() + 1) if correct.any() else np.inf


def _plot(curves: dict[str, Array], size: Array, path: Path) -> None:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    panels = figure.subplots(1, len(_SIDES), sharey=True)
    for column, (axes, side) in enumerate(zip(panels, _SIDES, strict=True)):
        for name, shares in curves.items():
            axes.semilogx(np.arange(1, _TOP + 1), shares[column], label=name)
        axes.set(xlabel="K", title="{:.0f} x {:.0f} m map".format(*np.minimum(size, side)), ylim=(0, 103))
    panels[0].set_ylabel(f"queries within {_CORRECT:g} m in the top K (%)")
    panels[0].legend()
    save_figure(figure, path)
