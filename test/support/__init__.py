"""What several test files share."""

import csv
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.settings import Settings
from crossview_localiser.tools.benchmarks.rendered import rendered_trial
from crossview_localiser.tools.simulation.damaged import DamagedMasks
from crossview_localiser.tools.simulation.plan import SitePlan
from crossview_localiser.tools.simulation.scenario import Scenario

ROOT = Path(__file__).parent.parent.parent
YARD = SitePlan("mars", 0.6, (22, 16), 0.7, (0.07, 0.5), 1.7, 0.025, walled=False)
FRAMES = 16


@cache
def yard(seed=4, seconds=FRAMES):
    return Scenario.random("mars", seed, seconds, YARD)


@cache
def sketched(seed=4, seconds=30):
    return DamagedMasks(yard(seed, seconds))


@cache
def meadow(seed=0, frames=10, panorama=True, slope=0.02):
    """A scenario on grass with paths and no rocks, its map and its views."""
    scenario = Scenario.random(
        "trail", seed, frames, SitePlan("trail", 2.0, (45, 30), 0, (0.05, 0.5), 1.5, slope, False)
    )
    return rendered(scenario.with_panorama() if panorama else scenario, parts(measurement="birdseye"))


def rendered(scenario, factory):
    scenario = replace(scenario, renderer=replace(scenario.renderer, samples=1))
    trial = rendered_trial(scenario, factory)
    return scenario, trial.site, [moment.view for moment in trial.moments]


def parts(**changes):
    """Double underscores in a name stand for dots."""
    return Factory(Settings().changed({name.replace("__", "."): value for name, value in changes.items()}))


def distance(pose, truth):
    return float(np.hypot(*(np.asarray(pose)[:2] - truth[:2])))


def frames(folder):
    with (folder / "frames.csv").open() as stream:
        return list(csv.DictReader(stream))
