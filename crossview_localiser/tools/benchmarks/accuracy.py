"""Accuracy and integrity over many seeded drives: sketched ones under each fault, or rendered ones on each ground."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.tools.benchmarks.conditions import NAMES, Conditions
from crossview_localiser.tools.benchmarks.rendered import rendered_trial
from crossview_localiser.tools.benchmarks.trials import Outcome, Trial, summary
from crossview_localiser.tools.simulation.damaged import DamagedMasks
from crossview_localiser.tools.simulation.plan import FIELD_KINDS, KINDS
from crossview_localiser.tools.simulation.scenario import Scenario

_ELSEWHERE = 3  # frames of each rendered drive that are also tried on its map's mirror image


def sketched_trial(condition: str, frames: int, seed: int, number: int) -> Trial:
    rng = np.random.default_rng([seed, number])
    scenario = Scenario.random(str(rng.choice(KINDS)), 100_000 * (seed + 1) + number, 2 * frames + 8)
    masks = DamagedMasks(
        scenario, rng.uniform(0.05, 0.35), rng.uniform(0, 0.1), rng.uniform(0, 0.12), rng.random() < 0.6
    )
    return getattr(Conditions(masks, frames, rng), condition)()


def sketched(factory: Factory, drives: int, frames: int, seed: int) -> dict[str, Any]:
    outcomes = defaultdict[str, list[Outcome]](list)
    for number in tqdm(range(drives), "driving", unit="drive", disable=None):
        condition = NAMES[number % len(NAMES)]
        outcomes[condition].append(sketched_trial(condition, frames, seed, number).run(factory))
    groups = {**outcomes, "all": [each for group in outcomes.values() for each in group]}
    return {"input": "sketched masks, damaged on purpose", **{name: summary(group) for name, group in groups.items()}}


def rendered(
    factory: Factory, drives: int, frames: int, seed: int, measurements: Sequence[str], photographs: Sequence[Array]
) -> dict[str, Any]:
    """Each of `measurements` meets the same pictures. Only on orbital and polar ground is there an elevation model."""
    kinds = (*KINDS, *FIELD_KINDS, *(["photo"] if photographs else []))
    rivals = {name: Factory(factory.settings.changed({"measurement": name})) for name in measurements}
    outcomes = defaultdict[str, list[Outcome]](list)
    for number in tqdm(range(drives), "driving", unit="drive", disable=None):
        kind = kinds[number % len(kinds)]
        scenario = Scenario.random(kind, 100_000 * (seed + 1) + number, frames, photographs=photographs)
        trial = rendered_trial(replace(scenario, renderer=replace(scenario.renderer, samples=1)), factory)
        if kind in ("orbit", "pole"):
            trial = replace(trial, site=replace(trial.site, elevation=scenario.elevation))
        for name, rival in rivals.items():
            outcome = trial.run(rival)
            outcomes[f"{kind}, {name}"].append(outcome)
            outcomes[f"all, {name}"].append(outcome)
        mirrored = [replace(each, view=each.view.mirrored(), placeable=False) for each in trial.moments[:_ELSEWHERE]]
        outcomes["wrong map"].append(replace(trial, moments=mirrored, hint=mirrored[0].truth).run(factory))
    order = sorted(outcomes, key=lambda name: name.startswith(("all", "wrong")))
    return {"input": "rendered images", **{name: summary(outcomes[name]) for name in order}}
