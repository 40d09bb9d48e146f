"""How tracking and searching grow with the map."""

import tracemalloc
from typing import Any

import numpy as np

from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import RockMap, SiteMap
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.locate import locate
from crossview_localiser.tools.benchmarks.speed import field_scenario
from crossview_localiser.tools.benchmarks.timing import Stopwatch, peak_megabytes
from crossview_localiser.tools.simulation.damaged import DamagedMasks
from crossview_localiser.tools.simulation.drive import TICKS


def grown(rocks: RockMap, side: int) -> SiteMap:
    """The map in the lower-left corner of a larger one, the rest filled with its mirror image."""
    frame, tile = MapFrame(side, side, rocks.frame.resolution), rocks.rock_bits[:, : rocks.frame.width // 8]
    bits = np.tile(tile[::-1], (side // len(tile) + 1, side // 8 // tile.shape[1] + 2))[-side:, : -(-side // 8)].copy()
    bits[-len(tile) :, : tile.shape[1]] = tile
    return SiteMap(frame, RockMap(bits, np.zeros_like(bits), frame))


def run(factory: Factory, side: int, frames: int = 40) -> dict[str, Any]:
    masks = DamagedMasks(field_scenario(frames))
    scenario, rocks = masks.scenario, masks.site.rocks
    assert rocks
    steps = [(masks.view(tick), masks.odometry(tick)) for tick in range(0, frames * TICKS, TICKS)]
    factory.warm_up()
    results: dict[str, Any] = {}
    for name, site in (
        ("search_60_m", masks.site),
        ("search_ten_times_the_area", grown(rocks, round(rocks.frame.width * 10**0.5))),
    ):
        tracemalloc.start()
        localiser = factory.localiser(site, scenario.mount.height)
        localiser.step(*steps[0])
        megabytes, watch = tracemalloc.get_traced_memory()[1] / 2**20, Stopwatch()
        tracemalloc.stop()
        for view, _ in steps[:3]:
            watch(locate, localiser, view)
        results[name] = {"whole_map_s": watch.median, "memory_mb": megabytes}

    building, watches = Stopwatch(), (Stopwatch(), Stopwatch())
    pair = (
        factory.localiser(masks.site, scenario.mount.height),
        building(factory.localiser, grown(rocks, side), scenario.mount.height),
    )
    tracked = 0
    for localiser in pair:
        localiser.start(localiser.hint(scenario.drive.planar[0].tolist()))
    for step in steps:  # in turns, so that both meet the same machine
        watches[0](pair[0].step, *step)
        tracked += watches[1](pair[1].step, *step).pose is not None
    return results | {
        "tracking_60_m": watches[0].summary(),
        f"tracking_{side}_px": watches[1].summary() | {"indexing_s": building.median, "tracked": tracked},
        "large_over_small": watches[1].median / watches[0].median,
        "peak_memory_mb": peak_megabytes(),
    }
