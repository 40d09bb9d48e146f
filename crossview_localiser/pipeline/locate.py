"""One view against the whole map."""

from dataclasses import dataclass

import numpy as np

from crossview_localiser.filtering.belief import Belief, Hypothesis
from crossview_localiser.filtering.localiser import Localiser
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.measurement.measurement import distinct
from crossview_localiser.sensors.view import View


@dataclass(frozen=True)
class Place:
    x: float
    y: float
    yaw: float
    score: float  # the log odds that the rover is here, against the match being a coincidence


def locate(localiser: Localiser, view: View, most: int = 10) -> tuple[list[Place], bool]:
    """Distinct places, best first, and whether the best would be published on this view alone."""
    localiser.search.use(localiser.channels[view.source].observe(view), Gaussian(np.zeros(3), np.zeros((3, 3))))
    found, localiser.belief = list[Hypothesis](), Belief(localiser.belief.settings)
    while not localiser.search.is_done:
        found += (new := localiser.next_places()[0])
        localiser.belief = localiser.belief.with_places(new, 0.0)
    poses = np.array([place.pose.mean for place in found]).reshape(-1, 3)
    scores = np.array([place.log_odds for place in found])
    best = distinct(poses, scores, 2 * localiser.radius, 0.2, most)
    places = [Place(*row) for row in np.column_stack([poses, scores])[best].tolist()]
    return places, localiser.belief.with_places([], 1.0).is_sure
