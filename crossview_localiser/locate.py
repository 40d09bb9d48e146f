"""One view against the whole map."""

from dataclasses import dataclass

import numpy as np

from crossview_localiser.filtering.hypotheses import is_decisive
from crossview_localiser.localiser import Localiser
from crossview_localiser.measurement.measurement import distinct
from crossview_localiser.view import View


@dataclass(frozen=True)
class Place:
    x: float
    y: float
    yaw: float
    score: float  # the log odds that the rover is here, against the match being a coincidence


def locate(localiser: Localiser, view: View, most: int = 10) -> tuple[list[Place], bool]:
    """Distinct places, best first, and whether the best would be published on this view alone."""
    evidence = localiser.observe(view)
    if evidence is None:
        return [], False
    found = [place for _ in range(len(localiser.sweep)) for place in localiser.hypotheses.find(evidence)]
    poses = np.array([place.particles.gaussian.mean for place in found]).reshape(-1, 3)
    scores = np.array([place.log_odds for place in found])
    best = distinct(poses, scores, 2 * localiser.precision, 0.2, most)
    places = [Place(*row) for row in np.column_stack([poses, scores])[best].tolist()]
    return places, is_decisive([place.score for place in places])
