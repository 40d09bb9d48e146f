"""The search of the whole map, one bounded region a frame."""

import math

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.fusion import Observations, Update
from crossview_localiser.filtering.update import birth
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.measurement.measurement import Region


class Search:
    """Goes round the map in regions of at most `side` metres. `margin` is how far outside a camera still sees in."""

    def __init__(self, frame: MapFrame, side: float, margin: float, particles: int, rng: np.random.Generator) -> None:
        self._frame, self._margin, self._particles, self._rng = frame, margin, particles, rng
        counts = np.array([math.ceil(extent / side) for extent in frame.size])
        self._size = frame.size / counts
        self._corners = np.indices(tuple(counts)).reshape(2, -1).T * self._size
        self._turn = 0
        self.restart(None)

    def __len__(self) -> int:
        return len(self._corners)

    @property
    def has_view(self) -> bool:
        return self._observations is not None

    @property
    def covered(self) -> float:
        """The share of the map that has been searched since the start."""
        return min(1.0, self._searched / len(self))

    def restart(self, heading: tuple[float, float] | None) -> None:
        """`heading` is the base's yaw and its sigma, if a user gave one."""
        self.heading, self.remaining, self._searched = heading, 0, 0
        self._observations: Observations | None = None

    def start_near(self, pose: Array) -> None:
        local = se2.between(self._frame.pose, pose)[:2]
        self._corners = self._corners[np.argsort(np.hypot(*(self._corners + self._size / 2 - local).T))]
        self._turn = 0

    def use(self, observations: Observations | None, motion: Gaussian) -> None:
        """Go on with a newer view, which is tried in each region at most once."""
        self._observations, self.remaining = observations, len(self) if observations else 0
        if self.heading:
            self.heading = self.heading[0] + motion.mean[2], float(np.hypot(self.heading[1], motion.yaw_sigma))

    def next(self, leader: Update | None) -> list[Update]:
        """The places in the next region that the view suggests, under an even prior over the whole map.

        They include any look-alikes of the best place so far, which is `leader` unless a better one turns up.
        """
        assert self._observations
        seen, heading, corner = self._observations, self.heading, self._corners[self._turn % len(self)]
        self._turn, self._searched, self.remaining = self._turn + 1, self._searched + 1, self.remaining - 1
        (left, bottom), (right, top) = corner, corner + self._size
        region = Region(left, bottom, right, top, heading and (heading[0] + seen.viewpoint[2], heading[1]))
        log_volume = math.log(self._frame.size.prod() * min(2 * math.pi, 4 * heading[1] if heading else np.inf))

        def born(peaks: list[Gaussian]) -> list[Update]:
            allowed = (
                peak
                for peak in peaks
                if self.covers(peak.mean, self._margin) and region.admits(peak.mean[2] + seen.viewpoint[2])
            )
            return [birth(peak, log_volume, seen, self._particles, self._rng) for peak in allowed]

        found = born(seen.search(region))
        if fitting := [each for each in (leader, *found) if each and each.ratio > 0]:
            best = max(fitting, key=lambda each: each.peak)
            known = [each.particles.gaussian for each in (best, *found)]
            alike = seen.look_alikes(known[0].mean, best.working, region)
            found += born([peak for peak in alike if not any(peak.overlaps(each, 3) for each in known)])
        return found

    def covers(self, pose: Array, margin: float) -> bool:
        local = se2.between(self._frame.pose, pose)[:2]
        return bool(((local > -margin) & (local < self._frame.size + margin)).all())
