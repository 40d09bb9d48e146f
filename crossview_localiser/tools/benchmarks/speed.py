"""Each stage's time on a 60 m field, also as a ratio to one pass of a transformer in the same run."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from crossview_localiser.errors import CrossviewError, needs_extra
from crossview_localiser.io.bags import Bag
from crossview_localiser.io.files import write_atomically
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.sensors.recording import Recording
from crossview_localiser.tools.benchmarks.timing import Stopwatch, peak_megabytes
from crossview_localiser.tools.simulation.plan import SitePlan
from crossview_localiser.tools.simulation.scenario import Scenario

FIELD = SitePlan("mars", 1.3, (60 / 1.3, 60 / 1.3), 2.5, (0.035, 0.6), 1.8, 0.04, walled=False)


def field_scenario(frames: int) -> Scenario:
    scenario = Scenario.random("mars", 7, frames, FIELD)
    return replace(scenario, frame=scenario.renderer.site.frame(0.04))


def run(factory: Factory, frames: int) -> dict[str, Any]:
    scenario = field_scenario(frames)
    stages = {name: Stopwatch() for name in ("decode", "segment", "tracking_update", "global_search")}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        replace(scenario, renderer=replace(scenario.renderer, samples=1)).write(folder)
        factory.warm_up()
        whole = _time_whole_replay(factory, folder)
        site = factory.site(folder / "map.yaml")
        localiser, searcher = (factory.localiser(site, scenario.mount.height) for _ in range(2))
        localiser.start(localiser.hint(scenario.drive.planar[0].tolist()))
        with Bag(folder / "bag") as bag:
            recording, tracked = Recording(bag, factory.settings), 0
            for index, frame in enumerate(tqdm(recording.frames(), "timing", frames, disable=None)):
                image = stages["decode"](lambda raw: factory.working_image(raw.pixels()), frame)
                view = recording.rig.view(frame.stamp, frame.frame_id, stages["segment"](factory.mask, image), image)
                tracked += (
                    stages["tracking_update"](localiser.step, view, recording.rig.odometry(frame.stamp)).pose
                    is not None
                )
                if index % 8 == 0:
                    searcher.start()
                    stages["global_search"](searcher.step, view)
    frame_time = Stopwatch()
    frame_time.seconds = np.sum(
        [stages[name].seconds for name in ("decode", "segment", "tracking_update")], axis=0
    ).tolist()
    stages["whole_frame"] = frame_time
    results: dict[str, Any] = {"runtime": factory.runtime.name, "tracked": f"{tracked} of {frames}"}
    results |= {name: watch.summary() for name, watch in stages.items()}
    results |= {"whole_replay_s": whole, "peak_memory_mb": peak_megabytes()}
    try:
        one_pass = paper_pass(factory.settings.threads)
    except CrossviewError as error:
        return results | {"paper_pass_ms": f"not timed: {error}"}
    return results | {
        "paper_pass_ms": 1000 * one_pass,
        "passes_a_whole_frame": frame_time.median / one_pass,
        "passes_a_whole_frame_p95": float(np.quantile(frame_time.seconds, 0.95)) / one_pass,
        "passes_a_frame_of_replay": whole / frames / one_pass,
        "passes_a_global_search": stages["global_search"].median / one_pass,
    }


def paper_pass(threads: int) -> float:
    """Seconds for ViT-S/16 on one 256 px patch, which the paper runs once for each particle."""
    with needs_extra("torch", "the comparison with the paper"):
        import torch

        from crossview_localiser.inference.networks.transgeo import TransGeoBranch
    torch.set_num_threads(threads)
    network, watch = TransGeoBranch(256).eval(), Stopwatch()
    with torch.no_grad():
        for _ in range(25):
            watch(network, torch.rand(1, 3, 256, 256))
    return watch.median


def _time_whole_replay(factory: Factory, folder: Path) -> float:
    """A new process from start-up to report, segmenting the map too."""
    write_atomically(folder / "params.yaml", factory.settings.to_yaml())
    inputs = [folder / "bag", "--map", folder / "map.yaml", "--params", folder / "params.yaml", "--out", folder / "out"]
    command = [sys.executable, "-m", "crossview_localiser", "replay", *map(str, inputs)]
    watch, environment = Stopwatch(), os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    watch(lambda: subprocess.run(command, check=True, capture_output=True, env=environment))
    return watch.median
