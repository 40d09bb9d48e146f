"""The search of the whole map, in slices: a few passes over one bounded region at a time.

A place that beats chance gets the region's other passes at once, as one of them might find a better. One that fits
amply ends them, as only a look-alike could match it.
"""

import math
from dataclasses import replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.fusion import Observations, Peak, Update
from crossview_localiser.filtering.update import birth
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.measurement.measurement import Region
from crossview_localiser.settings import BeliefSettings


class Search:
    """Regions are at most `side` metres across. `margin` is how far outside the map a camera still sees in."""

    heading: tuple[float, float] | None

    def __init__(
        self,
        settings: BeliefSettings,
        frame: MapFrame,
        side: float,
        margin: float,
        particles: int,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.frame, self.margin, self._particles, self._rng = settings, frame, margin, particles, rng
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
    def is_done(self) -> bool:
        """With the present view."""
        if self._for_look_alikes < math.inf:
            return self._for_look_alikes <= 0
        return len(self._tried) == len(self) * self._passes

    @property
    def is_eager(self) -> bool:
        """An answer is likeliest in the first laps of the map, so those are not sparing with time."""
        return self._slices < self.settings.eager_laps * len(self)

    @property
    def covered(self) -> float:
        """The share of the map that has been searched since the pose was last known."""
        return min(1.0, self._slices / len(self))

    def restart(self, heading: tuple[float, float] | None) -> None:
        """`heading` is the base's yaw and its sigma, if a user gave one."""
        self.rest()
        self.use(None, Gaussian(np.zeros(3), np.zeros((3, 3))))
        self.heading, self._next_pass = heading, 0  # the latter in a region that a slice has left unfinished

    def rest(self) -> None:
        """The pose is known."""
        self.heading = None
        self._slices = self._first_pass = 0

    def start_near(self, pose: Array) -> None:
        local = se2.between(self.frame.pose, pose)[:2]
        self._corners = self._corners[np.argsort(np.hypot(*(self._corners + self._size / 2 - local).T))]
        self._turn = 0

    def use(self, observations: Observations | None, motion: Gaussian) -> None:
        """Go on with a newer view, which is given to each pass over each region at most once."""
        self._observations, self._tried = observations, set[tuple[int, int]]()
        self._passes = len(observations.passes(self._region(0, 0.0))) if observations else 0
        self._for_look_alikes = math.inf  # slices left
        if self.heading:
            self.heading = self.heading[0] + motion.mean[2], float(np.hypot(self.heading[1], motion.yaw_sigma))

    def next(self, leader: Update | None, hurried: bool) -> tuple[list[Update], bool]:
        """The places that the next slice suggests under an even prior over the map, and whether it ended its region.

        They include any look-alikes of the best place so far, which is `leader` unless a better one turns up.
        The search then goes just once more round the map, for that one's. If `hurried`, the slice is a single pass.
        """
        seen = self._observations
        assert seen
        number, leader = self._turn % len(self), leader if leader and leader.ratio > 0 else None
        region = self._region(number, seen.viewpoint[2])
        found = self._born(seen, self._peaks(seen, number, region, leader, hurried), region, leader)
        if self._next_pass:
            return found, False
        if (self._slices + 1) % len(self) == 0:
            self._first_pass += self._depth
        self._turn, self._slices = self._turn + 1, self._slices + 1
        fitting = [each for each in found if each.ratio > self._chance]
        if best := max(filter(None, (leader, *fitting)), key=lambda each: each.peak, default=None):
            found += self._look_alikes(seen, best, found, region)
            self._for_look_alikes = min(self._for_look_alikes if best is leader else math.inf, len(self))
        self._for_look_alikes -= 1
        return found, True

    def twins(self, earlier: Update, pose: Array) -> list[Update]:
        """Where the present view puts the rover at each place that would have fitted an earlier view as well.

        They are sought in the region just searched. Since that view, the rover has come to `pose`.
        """
        seen = self._observations
        assert seen
        then, start = earlier.seen, earlier.particles.gaussian
        least = (1 - self.settings.look_alike_tolerance) * earlier.peak_as_a_newcomer()
        step = se2.between(start.mean, pose)
        region = self._region((self._turn - 1) % len(self), then.viewpoint[2] - step[2])
        born = self._look_alikes(then, earlier, [], region)
        tied = [Peak(each.particles.gaussian.moved(step), 0, np.inf) for each in born if each.peak > least]
        return self._born(seen, tied, replace(region, yaw=None), None)

    @property
    def _chance(self) -> float:
        """The log-likelihood ratio at which a place that is found is as likely as not."""
        return -math.log(self.settings.map_probability)

    @property
    def _depth(self) -> int:
        """The passes in a slice. A large map needs its quick passes first."""
        if not self.is_eager:
            return 1
        return self._passes if len(self) == 1 else min(2 ** (self._slices // len(self)), self._passes)

    def _peaks(
        self, seen: Observations, number: int, region: Region, leader: Update | None, hurried: bool
    ) -> list[Peak]:
        passes, found, peaks, left = list(enumerate(seen.passes(region))), {}, [], self._depth
        first, self._next_pass = self._next_pass if leader else self._first_pass % len(passes), 0
        for index, (n, one) in passes[first:] + ([] if leader else passes[:first]):
            if (number, index) not in self._tried:
                self._tried.add((number, index))
                found[n] = [each for each in one() if self.frame.beyond_the_edge(each.mean) < self.margin]
                peaks, left = seen.ranked(found), left - 1
            ratios = {peak.measurement: peak.ratio(self._log_volume(region)) for peak in reversed(peaks)}
            is_ample = max(ratios.get(n, 0), leader.alone.get(n, 0) if leader else 0) > self.settings.ample_ratio
            beats_chance = max(ratios.values(), default=0) > self._chance
            if is_ample or not (left > 0 or leader or beats_chance):
                break
            if hurried and not beats_chance:
                self._next_pass = (index + 1) % len(passes)
                break
        return peaks

    def _look_alikes(self, seen: Observations, best: Update, known: list[Update], region: Region) -> list[Update]:
        lead, places = best.lead(self.settings.ample_ratio), [each.particles.gaussian for each in (best, *known)]
        measurements = [n for n, working in best.working.items() if working > 0.5] if lead is None else [lead]
        alike = seen.look_alikes(places[0].mean, measurements, region)
        unknown = [new for new in alike if not any(new.pose.overlaps(old, 3) for old in places)]
        return self._born(seen, unknown, region, best)

    def _region(self, number: int, camera_yaw: float) -> Region:
        (left, bottom), (right, top) = self._corners[number], self._corners[number] + self._size
        return Region(left, bottom, right, top, self.heading and (self.heading[0] + camera_yaw, self.heading[1]))

    def _log_volume(self, region: Region) -> float:
        return math.log(self.frame.size.prod() * min(2 * math.pi, 4 * region.yaw[1] if region.yaw else np.inf))

    def _born(self, seen: Observations, peaks: list[Peak], region: Region, best: Update | None) -> list[Update]:
        """Those of the `peaks`, best first, that might rival the best get a closer look by every measurement."""
        least = max([0, *(peak.score for peak in peaks[:1]), best.peak if best else 0]) / 2
        born, volume, promising = [], self._log_volume(region), -self._chance if self.is_eager else 0.0
        for peak in peaks:
            pose = peak.pose
            if self.frame.beyond_the_edge(pose.mean) < self.margin and region.admits(pose.mean[2] + seen.viewpoint[2]):
                if peak.score >= least and peak.ratio(volume) > promising:
                    starts, by, count = [*seen.propose(pose.widened(3)), pose], seen, self._particles
                else:
                    starts, by, count = [pose], seen.only(peak.measurement), self._particles // 2
                born.append(birth(starts, volume, by, count, self._rng))
        return born
