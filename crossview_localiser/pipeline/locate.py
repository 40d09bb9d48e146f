"""One view against the whole map."""

import math
from dataclasses import dataclass

import numpy as np

from crossview_localiser.filtering.localiser import Localiser
from crossview_localiser.filtering.workers import Simulated
from crossview_localiser.measurement.measurement import distinct
from crossview_localiser.sensors.view import View


@dataclass(frozen=True)
class Place:
    x: float
    y: float
    yaw: float
    score: float  # the log odds that the rover is here, against the match being a coincidence


def locate(localiser: Localiser, view: View, yaw: float | None = None, most: int = 10) -> tuple[list[Place], bool]:
    """Distinct places, best first, and whether the best would be published on this view alone."""
    localiser.start(yaw=yaw)
    localiser.worker = Simulated(patience=math.inf)
    for channel in localiser.channels.values():
        channel.forget()
    estimate, model = localiser.step(view), localiser.belief.model
    poses = np.array([each.match.pose.mean for each in localiser.places]).reshape(-1, 3)
    scores = np.array([model.newborn_score(each) for each in localiser.places])
    if best := localiser.belief.best:
        poses, scores = np.vstack([best.pose.mean, poses]), np.append(max(best.score, *scores), scores)
    rows = np.column_stack([poses, scores])[distinct(poses, scores, 2 * model.radius, 0.2, most)]
    return [Place(*row) for row in rows.tolist()], estimate.pose is not None
