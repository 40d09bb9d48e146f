"""Table II of Gonzalez et al.: five polarisation channels by three lighting sequences."""

from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.settings import Settings
from crossview_localiser.tools.benchmarks.rendered import Renders, rendered_view
from crossview_localiser.tools.evaluation.trajectory_errors import compare
from crossview_localiser.tools.simulation.scenario import Scenario

CHANNELS = ("0", "45", "90", "135", "intensity")
_FRAMES = 96  # one lap


def run(settings: Settings, seed: int) -> dict[str, Any]:
    """The error as a percentage of the lap's length, unaligned and from no initial pose."""
    lap = Scenario.random("testbed", seed, _FRAMES).with_polarisation()
    channels = {name: Factory(settings.changed({"camera.polarisation": name})) for name in CHANNELS}
    site, results = Renders(lap, channels["0"]).site, dict[str, Any]()
    for lamp in (0, 60, 100):
        scenario = replace(lap, lamp=lamp / 100)
        localisers = {name: factory.localiser(site, lap.mount.height) for name, factory in channels.items()}
        published: dict[str, list[list[float]]] = {name: [] for name in CHANNELS}
        for tick, seen in tqdm(scenario.pictures(), f"lamp at {lamp}%", _FRAMES, disable=None):
            for name, factory in channels.items():
                view = rendered_view(scenario, factory, tick, seen.image)
                if pose := localisers[name].step(view, Odometry(lap.drive.odometry[tick])).pose:
                    published[name].append([view.stamp, *pose.mean])
        row: dict[str, Any] = {"fewest_tracked": f"{min(map(len, published.values()))} of {_FRAMES}"}
        for name, poses in published.items():
            table = np.array(poses).reshape(-1, 4)
            estimate = Trajectory.from_planar(table[:, 0], table[:, 1:])
            row[name] = compare(estimate, lap.truth).summary()["percent_of_length"] if poses else None
        results[f"lamp_{lamp}"] = row
    return results
