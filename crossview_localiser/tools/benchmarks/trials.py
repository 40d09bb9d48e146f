"""A drive with its truth, and how a localiser does on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.geometry import se2
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.session import Session
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.view import View

_ELLIPSE = 5.991  # the 95% point of chi-squared with two degrees of freedom


@dataclass(frozen=True, eq=False)
class Moment:
    view: View
    odometry: Odometry | None
    truth: Array
    placeable: bool = True  # false where no localiser could vouch for a pose


@dataclass(frozen=True, eq=False)
class Trial:
    site: SiteMap
    moments: Sequence[Moment]
    hint: Array | None = None
    hint_age: float = 0.0

    def run(self, factory: Factory) -> "Outcome":
        session = Session(factory)
        session.set_map(self.site)
        session.restart(None if self.hint is None else self.hint.tolist(), self.hint_age)
        estimates = [session.step(moment.view, moment.odometry) for moment in self.moments]
        placeable = np.array([moment.placeable and self._sees_the_map(moment) for moment in self.moments])
        errors, distances = np.full((2, len(estimates)), np.nan)
        for n, (estimate, moment) in enumerate(zip(estimates, self.moments, strict=True)):
            if estimate and estimate.pose:
                error = se2.difference(estimate.pose.mean, moment.truth)[:2]
                errors[n], distances[n] = (
                    np.hypot(*error),
                    error @ np.linalg.solve(estimate.pose.covariance[:2, :2], error),
                )
        wrong = (distances > 25) & (errors > self.moments[0].view.mount.height / 2)
        return Outcome(errors, distances, placeable, int(wrong.sum()), estimates, session.findings)

    def _sees_the_map(self, moment: Moment) -> bool:
        mount = moment.view.mount
        ahead = se2.apply(
            se2.compose(moment.truth, mount.planar), np.array([2 * mount.height * (not mount.is_steep), 0])
        )
        return not self.site.frame.beyond_the_edge(ahead)


@dataclass(frozen=True, eq=False)
class Outcome:
    errors: Array  # metres, for each frame; NaN where there was no pose
    distances: Array  # the same as squared Mahalanobis distances
    placeable: Array
    wrong: int  # poses both beyond 5 sigma and over half a camera height off
    estimates: list[Estimate | None]
    findings: dict[str, str]


def summary(outcomes: Sequence[Outcome]) -> dict[str, float]:
    errors, distances, placeable = (
        np.concatenate([getattr(each, name) for each in outcomes]) for name in ("errors", "distances", "placeable")
    )
    published = np.isfinite(errors)
    figures = {
        "drives": len(outcomes),
        "poses": int(published.sum()),
        "wrong_poses": sum(each.wrong for each in outcomes),
    }
    tracked = {"tracked_percent": 100 * float(published[placeable].mean())} if placeable.any() else {}
    if not published.any():
        return {**figures, **tracked}
    return {
        **figures,
        **tracked,
        "median_cm": 100 * float(np.nanmedian(errors)),
        "p99_cm": 100 * float(np.nanquantile(errors, 0.99)),
        "median_squared_distance": float(np.nanmedian(distances)),
        "inside_95_ellipse_percent": 100 * float(np.mean(distances[published] < _ELLIPSE)),
    }
