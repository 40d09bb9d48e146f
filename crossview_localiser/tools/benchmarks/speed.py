"""The time of a frame on a 60 m field, also as a ratio to one pass of a transformer in the same run."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crossview_localiser.io.bags import Bag
from crossview_localiser.io.maps import write_map
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.replay import Result, replay, views
from crossview_localiser.pipeline.session import Session
from crossview_localiser.sensors.recording import Recording
from crossview_localiser.sensors.view import View
from crossview_localiser.tools.benchmarks.timing import Commands, Stopwatch, in_passes, peak_megabytes
from crossview_localiser.tools.simulation.plan import SitePlan
from crossview_localiser.tools.simulation.scenario import Scenario

FIELD = SitePlan("mars", 1.3, (60 / 1.3, 60 / 1.3), 2.5, (0.035, 0.6), 1.8, 0.04, walled=False)


def field_scenario(frames: int) -> Scenario:
    scenario = Scenario.random("mars", 7, frames, FIELD)
    return replace(scenario, frame=scenario.renderer.site.frame(0.04))


def run(factory: Factory, frames: int) -> dict[str, Any]:
    factory.warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        field, gravel, cold = Path(scratch) / "field", Path(scratch) / "gravel", Stopwatch()
        _write(field_scenario(frames), field)
        _write(Scenario.random("gravel", 7, max(frames // 2, 1)), gravel)
        crossview = Commands(factory.settings, Path(scratch))
        cold(crossview, "replay", field / "bag", "--map", field / "map.yaml", "--out", field / "out")
        whole, results = _replayed(factory, field, "map.yaml")
        watches = {"whole_frame": whole, **_from_scratch(factory, field)}
        for folder in (field, gravel):
            watches[f"frame_that_fits_nothing_on_{folder.name}"] = _replayed(factory, folder, "mirrored.yaml")[0]
    figures: dict[str, Any] = {
        "runtime": factory.runtime.name,
        "tracked": f"{sum(each.estimate.pose is not None for each in results)} of {frames}",
        "segmented": sum(each.segment_ms > 0 for each in results),
    }
    figures |= {name: watch.summary() for name, watch in watches.items()}
    figures |= {"whole_replay_s": cold.median, "peak_memory_mb": peak_megabytes()}
    seconds = {f"a_{name}": watch.median for name, watch in watches.items()}
    seconds |= {"a_whole_frame_p95": float(np.quantile(whole.seconds, 0.95)), "a_frame_of_replay": cold.median / frames}
    return figures | in_passes(seconds, factory.settings.threads)


def _write(scenario: Scenario, folder: Path) -> None:
    scenario = replace(scenario, renderer=replace(scenario.renderer, samples=1))
    scenario.write(folder)
    write_map(folder / "mirrored.yaml", scenario.aerial.image[::-1], scenario.frame)


def _replayed(factory: Factory, folder: Path, map_name: str) -> tuple[Stopwatch, list[Result]]:
    """Each frame from the bag to its estimate, on a prepared map and with no hint."""
    factory.prepare(folder / map_name)
    session, watch = Session(factory), Stopwatch()
    session.set_map(factory.site(folder / map_name))
    with Bag(folder / "bag") as bag:
        results = replay(recording := Recording(bag, factory.settings), factory, session)
        return watch, [watch(next, results)[0] for _ in range(len(recording))]


def _from_scratch(factory: Factory, folder: Path) -> dict[str, Stopwatch]:
    """Every eighth view as if it were the first."""
    segmenting, searching, session = Stopwatch(), Stopwatch(), Session(factory)
    session.set_map(factory.site(folder / "map.yaml"))
    with Bag(folder / "bag") as bag:
        for _, view in views(Recording(bag, factory.settings), factory, every=8):
            assert isinstance(view, View)
            session.restart()
            searching(session.step, view, None)
            segmenting(factory.mask, view.image)
    return {"segmentation": segmenting, "global_search": searching}
