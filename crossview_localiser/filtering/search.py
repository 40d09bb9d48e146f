"""The search of the whole map, in slices: a few passes over one bounded region at a time.

A large map is first surveyed in blocks, by the measurement that can take the most ground at once.
A place that beats chance gets its region's other passes, as one of them might find a better. One that fits amply ends
the passes everywhere, as only a look-alike could match it.
"""

import math

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.fusion import Observations, Peak, Update, best_peaks
from crossview_localiser.filtering.regions import Regions
from crossview_localiser.filtering.update import birth
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.measurement.measurement import Region
from crossview_localiser.settings import BeliefSettings

_SPARING = 10  # the first eager laps come again after so many times their number


class Search:
    """`sides` holds each measurement's `search_side`. `margin` is how far outside the map a camera still sees in."""

    heading: tuple[float, float] | None

    def __init__(
        self,
        settings: BeliefSettings,
        frame: MapFrame,
        sides: list[float],
        margin: float,
        particles: int,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.frame, self.margin, self._particles, self._rng = settings, frame, margin, particles, rng
        self._regions, self._widest = Regions(frame.size, min(sides), max(sides)), int(np.argmax(sides))
        self._last = range(0)  # the regions that were finished last
        self.effort = 0  # a count of passes, and of searches for look-alikes
        self.restart(None)

    def __len__(self) -> int:
        return len(self._regions)

    @property
    def has_view(self) -> bool:
        return self._observations is not None

    @property
    def is_done(self) -> bool:
        """With the present view."""
        if self._for_look_alikes < math.inf:
            return self._for_look_alikes <= 0
        return not self.has_view or (len(self._untried) == len(self) and not any(self._untried.values()))

    @property
    def is_eager(self) -> bool:
        """Whether to spare no time: an answer is likeliest in the first laps, and poor ground needs every pass."""
        return self._lap < self.settings.eager_laps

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
        self._slices = self._surveyed = 0

    def start_near(self, pose: Array) -> None:
        self._regions.start_near(se2.between(self.frame.pose, pose)[:2])
        self._last = range(0)

    def use(self, observations: Observations | None, motion: Gaussian) -> None:
        """Go on with a newer view, which is given to each pass over each region at most once."""
        self._observations = observations
        self._untried: dict[int, set[int]] = {}  # passes, for each region that has been begun
        self._for_look_alikes = math.inf  # regions left
        if self.heading:
            self.heading = self.heading[0] + motion.mean[2], float(np.hypot(self.heading[1], motion.yaw_sigma))

    def next(self, leader: Update | None, hurried: bool) -> tuple[list[Update], float]:
        """The places that the next slice suggests under an even prior, and the share of the map that it has finished.

        They include any look-alikes of the best place so far, which is `leader` unless a better one turns up.
        The search then goes just once more round the map, for that one's. If `hurried`, the slice is a single pass.
        """
        seen = self._observations
        assert seen
        number, leader = self._last.stop % len(self), leader if leader and leader.ratio > 0 else None
        if not leader and seen.general == self._widest and (found := self._survey(seen)) is not None:
            return found, 0.0
        lead = leader.lead(self.settings.ample_ratio) if leader else None
        numbers = self._regions.from_number(number, whole_block=lead == self._widest and not hurried)
        region = self._region(numbers, seen.viewpoint[2])
        if lead is None:
            found = self._born(seen, self._peaks(seen, number, region, bool(leader), hurried), region, leader)
        else:
            found, self._next_pass = [], 0
        if self._next_pass:
            return found, 0.0
        self._last, self._slices = numbers, self._slices + (not leader)  # those in vain
        fitting = [each for each in found if each.ratio > self._chance]
        if best := max(filter(None, (leader, *fitting)), key=lambda each: each.peak, default=None):
            found += self._look_alikes(seen, best, found, region)
            self._for_look_alikes = min(self._for_look_alikes if best is leader else math.inf, len(self))
        self._for_look_alikes -= len(numbers)
        return found, len(numbers) / len(self)

    def again(self, leader: Update) -> list[Update]:
        """A place that fits amply, as the passes that it spares would have found it."""
        seen, lead = self._observations, leader.lead(self.settings.ample_ratio)
        if not seen or lead is None:
            return []
        return [self._looked_at(seen.only(lead), leader.particles.gaussian)]

    def twins(self, earlier: Update, pose: Array) -> list[Update]:
        """Where the present view puts the rover at each place that would have fitted an earlier view as well.

        They are sought in the region just searched. Since that view, the rover has come to `pose`.
        """
        seen = self._observations
        assert seen
        then, start = earlier.seen, earlier.particles.gaussian
        least = (1 - self.settings.look_alike_tolerance) * earlier.peak_as_a_newcomer()
        step = se2.between(start.mean, pose)
        region = self._region(self._last, then.viewpoint[2] - step[2])
        born = self._look_alikes(then, earlier, [], region)
        tied = [each.particles.gaussian.moved(step) for each in born if each.peak > least]
        return [self._looked_at(seen, pose) for pose in tied if self._sees_in(pose)]

    @property
    def _lap(self) -> int:
        """Laps of the map in vain. The count restarts at doubling intervals, as the rover comes to other ground."""
        laps, start, next_start = self._slices // len(self), 0, _SPARING * self.settings.eager_laps
        while 0 < next_start <= laps:
            start, next_start = next_start, 2 * next_start
        return laps - start

    @property
    def _chance(self) -> float:
        """The log-likelihood ratio at which a place that is found is as likely as not."""
        return -math.log(self.settings.map_probability)

    def _survey(self, seen: Observations) -> list[Update] | None:
        """Each pass goes over all the blocks before the next. `None` when they have, or on a map of one region."""
        index, block = divmod(self._surveyed, self._regions.blocks)
        region = self._region(self._regions.from_number(block * self._regions.per_block, True), seen.viewpoint[2])
        if len(self) == 1 or index >= len(passes := seen.only(self._widest).passes(region, "survey")):
            return None
        self._surveyed, self.effort = self._surveyed + 1, self.effort + 1
        return self._born(seen, best_peaks([seen.peaks(self._widest, passes[index][1]())]), region, None)

    def _plan(self, quick: int, total: int, has_leader: bool, hurried: bool) -> tuple[list[int], int]:
        """The order of a region's passes, and how many to run while no place beats chance.

        Each lap of the map starts from the next quick pass, and an eager one runs twice as many.
        """
        deep, lap = [] if hurried else range(quick, total), self._lap
        if has_leader or (self.is_eager and len(self) == 1):
            return [*range(self._next_pass, quick), *deep], total
        return [*np.roll(range(quick), -lap).tolist(), *deep], 2**lap // 2 if self.is_eager else 1

    def _peaks(self, seen: Observations, number: int, region: Region, has_leader: bool, hurried: bool) -> list[Peak]:
        """Run a slice's passes."""
        quick = seen.passes(region, "quick")
        passes = quick + seen.passes(region, "deep")
        order, depth = self._plan(len(quick), len(passes), has_leader, hurried)
        untried = self._untried.setdefault(number, set(range(len(passes))))
        found, volume, self._next_pass = dict[int, list[Peak]](), self._log_volume, 0
        for count, index in enumerate([index for index in order if index in untried], 1):
            n, run = passes[index]
            untried.remove(index)
            self.effort += 1
            found[n] = seen.peaks(n, [each for each in run() if self._sees_in(each)])
            ratio = max((peak.ratio(volume) for each in found.values() for peak in each), default=0.0)
            if ratio > self.settings.ample_ratio:
                break
            if ratio <= self._chance and (hurried or count >= depth):
                self._next_pass = (index + 1) % len(quick) if hurried else 0
                break
        return best_peaks(found.values())

    def _look_alikes(self, seen: Observations, best: Update, known: list[Update], region: Region) -> list[Update]:
        lead, places = best.lead(self.settings.ample_ratio), [each.particles.gaussian for each in (best, *known)]
        measurements = [n for n, working in best.working.items() if working > 0.5] if lead is None else [lead]
        self.effort += 1
        alike = seen.look_alikes(places[0].mean, measurements, region)
        unknown = [new for new in alike if not any(new.pose.overlaps(old, 3) for old in places)]
        return self._born(seen, unknown, region, best)

    def _region(self, numbers: range, camera_yaw: float) -> Region:
        left, bottom, right, top = self._regions.bounds(numbers)
        return Region(left, bottom, right, top, self.heading and (self.heading[0] + camera_yaw, self.heading[1]))

    @property
    def _log_volume(self) -> float:
        return math.log(self.frame.size.prod() * min(2 * math.pi, 4 * self.heading[1] if self.heading else np.inf))

    def _born(self, seen: Observations, peaks: list[Peak], region: Region, best: Update | None) -> list[Update]:
        """Those of the `peaks`, best first, that might rival the best get a closer look.

        That is by every measurement, unless one is ample alone.
        """
        least = max([0, *(peak.score for peak in peaks[:1]), best.peak if best else 0]) / 2
        born, volume, promising = [], self._log_volume, -self._chance if self.is_eager else 0.0
        for peak in peaks:
            if self._sees_in(peak.pose) and region.admits(peak.pose.mean[2] + seen.viewpoint[2]):
                own, ratio = seen.only(peak.measurement), peak.ratio(volume)
                if peak.score >= least and ratio > promising:
                    born.append(self._looked_at(own if ratio > self.settings.ample_ratio else seen, peak.pose))
                else:
                    born.append(birth([peak.pose], volume, own, self._particles // 2, self._rng))
        return born

    def _looked_at(self, seen: Observations, pose: Gaussian) -> Update:
        return birth([*seen.propose(pose.widened(3)), pose], self._log_volume, seen, self._particles, self._rng)

    def _sees_in(self, pose: Gaussian) -> bool:
        return self.frame.beyond_the_edge(pose.mean) < self.margin
