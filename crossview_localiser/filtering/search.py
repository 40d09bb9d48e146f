"""The search of the whole map, one bounded region a frame."""

import math
from dataclasses import replace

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
        self.frame, self.margin, self._particles, self._rng = frame, margin, particles, rng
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
        self.heading, self.remaining, self._untried, self._searched = heading, 0, 0, 0
        self._observations: Observations | None = None

    def start_near(self, pose: Array) -> None:
        local = se2.between(self.frame.pose, pose)[:2]
        self._corners = self._corners[np.argsort(np.hypot(*(self._corners + self._size / 2 - local).T))]
        self._turn = 0

    def use(self, observations: Observations | None, motion: Gaussian) -> None:
        """Go on with a newer view, which is tried in each region at most once."""
        self._observations = observations
        self.remaining = self._untried = len(self) if observations else 0
        if self.heading:
            self.heading = self.heading[0] + motion.mean[2], float(np.hypot(self.heading[1], motion.yaw_sigma))

    def next(self, leader: Update | None) -> list[Update]:
        """The places in the next region that the view suggests, under an even prior over the whole map.

        They include any look-alikes of the best place so far, which is `leader` unless a better one turns up.
        The search then goes once more round the map, for that one's.
        """
        assert self._observations
        seen, region = self._observations, self._region(self._turn % len(self), self._observations.viewpoint[2])
        self._turn, self._searched, self.remaining = self._turn + 1, self._searched + 1, self.remaining - 1
        found, self._untried = (
            self._born(seen, seen.search(region), region) if self._untried > 0 else [],
            self._untried - 1,
        )
        if fitting := [each for each in (leader, *found) if each and each.ratio > 0]:
            best = max(fitting, key=lambda each: each.peak)
            known = [each.particles.gaussian for each in (best, *found)]
            alike = seen.look_alikes(known[0].mean, best.working, region)
            found += self._born(seen, [new for new in alike if not any(new.overlaps(old, 3) for old in known)], region)
            if best is not leader:
                self.remaining = len(self) - 1
        return found

    def twins(self, earlier: Update, pose: Array, tolerance: float) -> list[Update]:
        """Where the present view puts the rover at each place that would have fitted an earlier view as well.

        They are sought in the region just searched. Since that view, the rover has come to `pose`.
        """
        assert self._observations
        then, start = earlier.seen, earlier.particles.gaussian
        step, least = se2.between(start.mean, pose), (1 - tolerance) * earlier.as_a_newcomer().peak
        region = self._region((self._turn - 1) % len(self), then.viewpoint[2] - step[2])
        alike = [new for new in then.look_alikes(start.mean, earlier.working, region) if not new.overlaps(start, 3)]
        tied = [each.particles.gaussian.moved(step) for each in self._born(then, alike, region) if each.peak > least]
        return self._born(self._observations, tied, replace(region, yaw=None))

    def _region(self, number: int, camera_yaw: float) -> Region:
        (left, bottom), (right, top) = self._corners[number], self._corners[number] + self._size
        return Region(left, bottom, right, top, self.heading and (self.heading[0] + camera_yaw, self.heading[1]))

    def _born(self, seen: Observations, peaks: list[Gaussian], region: Region) -> list[Update]:
        log_volume = math.log(self.frame.size.prod() * min(2 * math.pi, 4 * region.yaw[1] if region.yaw else np.inf))
        return [
            birth(peak, log_volume, seen, self._particles, self._rng)
            for peak in peaks
            if self.frame.beyond_the_edge(peak.mean) < self.margin and region.admits(peak.mean[2] + seen.viewpoint[2])
        ]
