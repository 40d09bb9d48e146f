"""The comparison of descriptors in Viswanathan et al. (their Figure 6), and tracking, on a rock-free trail."""

import math
from pathlib import Path
from typing import Any, get_args

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.io.outputs import Outputs
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.locate import locate
from crossview_localiser.settings import Descriptor, Settings
from crossview_localiser.tools.benchmarks.rendered import rendered_trial
from crossview_localiser.tools.benchmarks.timing import Stopwatch
from crossview_localiser.tools.benchmarks.trials import summary
from crossview_localiser.tools.evaluation.comparison import encoded
from crossview_localiser.tools.simulation.scenario import Scenario

_CORRECT = 5.0  # metres, as in the paper
_TOP = 5
_FRAMES = 114  # 200 m


def run(settings: Settings, seed: int, every: int, plot: Path | None) -> dict[str, Any]:
    outputs = Outputs("bench", [plot] if plot else [])
    settings = settings.changed({"measurement": "birdseye"})
    trial = rendered_trial(scenario := Scenario.random("trail", seed, _FRAMES).with_panorama(), Factory(settings))
    curves, results = {}, dict[str, Any]()
    for name in tqdm(get_args(Descriptor), "matching", disable=None):
        factory, watch, ranks = Factory(settings.changed({"birdseye.descriptor": name})), Stopwatch(), []
        localiser = factory.localiser(trial.site, scenario.mount.height)
        for moment in trial.moments[::every]:
            places, _ = watch(locate, localiser, moment.view)
            correct = [math.dist((place.x, place.y), moment.truth[:2]) < _CORRECT for place in places]
            ranks.append(correct.index(True) + 1 if any(correct) else np.inf)
        curves[name] = 100 * (np.array(ranks)[:, None] <= np.arange(1, _TOP + 1)).mean(axis=0)
        scored = summary([trial.run(factory)])
        results[name] = {f"top_{k}_percent": float(curves[name][k - 1]) for k in (1, _TOP)}
        results[name] |= {"search_ms": 1000 * watch.median, **scored}
    if plot:
        with outputs:
            outputs.add(plot, _plot(curves, plot))
    return results


def _plot(curves: dict[str, Array], path: Path) -> bytes:
    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, shares in curves.items():
        axes.plot(np.arange(1, _TOP + 1), shares, label=name)
    axes.set(
        xlabel="K", ylabel=f"queries within {_CORRECT:g} m in the top K (%)", ylim=(0, 103), xticks=range(1, _TOP + 1)
    )
    axes.legend()
    return encoded(figure, path)
