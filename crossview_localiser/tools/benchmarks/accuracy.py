"""Accuracy and integrity over many seeded drives: every fault, on every kind of ground."""

import multiprocessing
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.settings import Settings
from crossview_localiser.tools.benchmarks.conditions import NAMES, NEED_IMAGES, Conditions
from crossview_localiser.tools.benchmarks.rendered import Renders
from crossview_localiser.tools.benchmarks.trials import Outcome, Trial, summary
from crossview_localiser.tools.simulation.damaged import DamagedMasks
from crossview_localiser.tools.simulation.plan import FIELD_KINDS, KINDS
from crossview_localiser.tools.simulation.scenario import Scenario

SKETCHED = tuple(name for name in NAMES if name not in NEED_IMAGES)


def sketched_trial(condition: str, frames: int, seed: int, number: int) -> Trial:
    """Rock masks alone, damaged on purpose: the quick way to try `landmarks`."""
    rng = np.random.default_rng([seed, number])
    scenario = Scenario.random(str(rng.choice(KINDS)), 100_000 * (seed + 1) + number, 2 * frames + 8)
    masks = DamagedMasks(
        scenario, rng.uniform(0.05, 0.35), rng.uniform(0, 0.1), rng.uniform(0, 0.12), rng.random() < 0.6
    )
    return getattr(Conditions(masks, frames, rng), condition)()


@dataclass(frozen=True)
class Benchmark:
    """Each site is rendered once and driven under every condition. Sites run side by side, on one thread each."""

    settings: Settings
    conditions: Sequence[str]
    frames: int
    seed: int
    is_sketched: bool = False
    measurements: Sequence[str] = ()  # to compare on the same pictures, in place of the settings' own
    photographs: Sequence[Array] = ()  # of ground, as one more kind

    def run(self, drives: int) -> dict[str, Any]:
        sites, groups = range(-(-drives // len(self.conditions))), defaultdict[str, list[Outcome]](list)
        workers, context = min(self.settings.threads, len(sites)), multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(workers, context, cv2.setNumThreads, (1,)) as pool:
            for results in tqdm(pool.map(self.on_site, sites), "driving", len(sites), unit="site", disable=None):
                for names, outcome in results:
                    for name in names:
                        groups[name].append(outcome)
        order = sorted(groups, key=lambda name: (name.startswith("all"), name.startswith("on ")))
        kind = "sketched masks, damaged on purpose" if self.is_sketched else "rendered images"
        return {"input": kind, **{name: summary(groups[name]) for name in order}}

    def on_site(self, number: int) -> list[tuple[list[str], Outcome]]:
        """Each outcome with the groups that it counts in."""
        factory, results = Factory(self.settings.changed({"threads": 1})), []
        others = {f", {name}": Factory(factory.settings.changed({"measurement": name})) for name in self.measurements}
        kind, renders = (None, None) if self.is_sketched else self.renders(number, factory)
        for condition in self.conditions:
            trial = self.trial(condition, number, renders)
            for suffix, each in (others or {"": factory}).items():
                groups = [condition, *([f"on {kind}"] if kind else []), "all"]
                results.append(([name + suffix for name in groups], replace(trial.run(each), estimates=[])))
        return results

    def renders(self, number: int, factory: Factory) -> tuple[str, Renders]:
        """Only orbital and polar ground comes with an elevation model."""
        kinds = (*KINDS, *FIELD_KINDS, *(["photo"] if self.photographs else []))
        kind, seed = kinds[number % len(kinds)], 100_000 * (self.seed + 1) + number
        scenario = Scenario.random(kind, seed, 2 * self.frames + 8, photographs=self.photographs)
        scenario = replace(scenario, renderer=replace(scenario.renderer, samples=1)).without_repeats()
        return kind, Renders(scenario, factory, has_elevation=kind in ("orbit", "pole"))

    def trial(self, condition: str, number: int, renders: Renders | None) -> Trial:
        index = NAMES.index(condition)
        if renders is None:
            return sketched_trial(condition, self.frames, self.seed, number * len(NAMES) + index)
        rng = np.random.default_rng([self.seed, number, index])
        return getattr(Conditions(renders, self.frames, rng), condition)()
