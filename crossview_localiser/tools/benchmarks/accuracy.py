"""Accuracy and integrity over many seeded drives, each started with no initial pose."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.geometry import se2
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.motion.odometry import Odometry
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.sensors.view import View
from crossview_localiser.tools.benchmarks.rendered import rendered_site, rendered_view
from crossview_localiser.tools.simulation.damaged import DamagedMasks
from crossview_localiser.tools.simulation.drive import TICKS
from crossview_localiser.tools.simulation.plan import KINDS
from crossview_localiser.tools.simulation.scenario import Scenario

WRONG = 0.55  # camera heights: a published pose further off than this is a wrong fix
_ELSEWHERE = 8  # frames of each drive that are also tried on another site's map
_ELLIPSE = 5.991  # the 95% point of chi-squared with two degrees of freedom


@dataclass(frozen=True)
class Outcome:
    kind: str
    frames: int
    first_fix: float  # the number of the first frame with a pose, counted from 1
    errors: list[float]
    mahalanobis: list[float]
    wrong: int
    on_other_map: int  # poses published for the same views on another site's map


def run(factory: Factory, drives: int, frames: int, seed: int, images: bool) -> dict[str, Any]:
    outcomes, previous = [], dict[str, SiteMap]()
    for number in tqdm(range(drives), "driving", unit="drive", disable=None):
        kind, rng = KINDS[number % len(KINDS)], np.random.default_rng([seed, number])
        scenario = Scenario.random(kind, 100_000 * (seed + 1) + number, frames)
        site, views = _rendered(scenario, factory) if images else _sketched(scenario, rng)
        steps = [
            (view, Odometry(scenario.drive.odometry[tick]))
            for tick, view in zip(range(0, 10**9, TICKS), views, strict=False)
        ]
        localiser = factory.localiser(site, scenario.mount.height)
        estimates = [localiser.step(*step) for step in steps]
        elsewhere = 0
        if other := previous.get(kind):
            localiser = factory.localiser(other, scenario.mount.height)
            elsewhere = sum(localiser.step(*step).pose is not None for step in steps[:_ELSEWHERE])
        previous[kind] = site
        outcomes.append(outcome(kind, scenario, estimates, elsewhere))
    groups = {kind: [each for each in outcomes if each.kind == kind] for kind in KINDS} | {"all": outcomes}
    source = "rendered images" if images else "sketched masks, damaged on purpose"
    return {"input": source, **{name: summary(group) for name, group in groups.items() if group}}


def outcome(kind: str, scenario: Scenario, estimates: list[Estimate], on_other_map: int = 0) -> Outcome:
    """For one estimate a second."""
    published = [
        (n, e.pose, se2.difference(e.pose.mean, scenario.drive.planar[n * TICKS])[:2])
        for n, e in enumerate(estimates)
        if e.pose
    ]
    errors = [float(np.hypot(*error)) for _, _, error in published]
    distances = [float(error @ np.linalg.solve(pose.covariance[:2, :2], error)) for _, pose, error in published]
    wrong = sum(error > WRONG * scenario.mount.height for error in errors)
    return Outcome(
        kind, len(estimates), published[0][0] + 1 if published else np.inf, errors, distances, wrong, on_other_map
    )


def summary(outcomes: list[Outcome]) -> dict[str, float]:
    errors = 100 * np.array([error for each in outcomes for error in each.errors] or [0.0])
    distances = np.array([distance for each in outcomes for distance in each.mahalanobis] or [0.0])
    fixes = np.array([each.first_fix for each in outcomes if each.errors] or [0.0])
    return {
        "drives": len(outcomes),
        "never_fixed": sum(not each.errors for each in outcomes),
        "tracked_percent": 100 * sum(len(each.errors) for each in outcomes) / sum(each.frames for each in outcomes),
        "median_cm": float(np.median(errors)),
        "p99_cm": float(np.quantile(errors, 0.99)),
        "worst_cm": float(errors.max()),
        "frames_to_fix_median": float(np.median(fixes)),
        "frames_to_fix_p90": float(np.quantile(fixes, 0.9)),
        "wrong_poses": sum(each.wrong for each in outcomes),
        "poses_on_other_map": sum(each.on_other_map for each in outcomes),
        "inside_95_ellipse_percent": 100 * float(np.mean(distances < _ELLIPSE)),
        "median_mahalanobis2": float(np.median(distances)),
    }


def _sketched(scenario: Scenario, rng: np.random.Generator) -> tuple[SiteMap, Iterator[View]]:
    masks = DamagedMasks(
        scenario, rng.uniform(0.05, 0.35), rng.uniform(0, 0.1), rng.uniform(0, 0.12), rng.random() < 0.6
    )
    return masks.site, (masks.view(tick) for tick in range(0, len(scenario.drive.stamps), TICKS))


def _rendered(scenario: Scenario, factory: Factory) -> tuple[SiteMap, Iterator[View]]:
    return rendered_site(scenario, factory), (
        rendered_view(scenario, factory, tick, seen.image) for tick, seen in scenario.pictures()
    )
