"""What to search next, and how much of the map has been searched for a track's rivals."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.belief import Belief
from crossview_localiser.filtering.channel import Channel
from crossview_localiser.filtering.jobs import Job
from crossview_localiser.filtering.keyframes import Evidence, Keyframe
from crossview_localiser.filtering.prior import Prior
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.measurement.measurement import Match, Measurement, Observation, Region

_WORTH_THE_WAIT = 2.0  # seconds of search that even a pose behind a hint waits for
_NEAR = 24.0  # camera heights around the last pose that are searched first, and at which others come half as often
_NEIGHBOURS = 5.0  # camera heights around a track in which a second fit, such as that of shadows, is sought


class _Table:
    """A row for each effort of each of a camera's measurements in each region of a rectangle."""

    def __init__(self, low: Array, high: Array, measurements: Sequence[Measurement]) -> None:
        rows, self.middle = [], (low + high) / 2
        for n, measurement in enumerate(measurements):
            # Efforts that survey more ground at once are of no use where the others take it all.
            enough = max(min(each.side for each in measurement.efforts), *(high - low))
            is_small = all(each.side >= enough for each in measurement.efforts)
            useful = (each for each in enumerate(measurement.efforts) if not is_small or each[1].side == enough)
            for rank, (number, effort) in enumerate(useful, 1 + 2 * n):
                late = 8 * (n > 0 and not effort.is_quick)
                counts = np.ceil((high - low) / effort.side).astype(int)
                edges = (np.linspace(*each).tolist() for each in zip(low, high, counts + 1, strict=True))
                for (left, right), (bottom, top) in itertools.product(*map(itertools.pairwise, edges)):
                    rows.append((n, number, rank + late, effort.seconds, effort.is_quick, left, bottom, right, top))
        table = np.array(rows, float)
        self.measurement, self.effort, self.rank = table[:, :3].T.astype(int)
        self.seconds, self.is_quick, self.bounds = table[:, 3], table[:, 4] > 0, table[:, 5:]
        self.tries, self.last = np.zeros(len(rows)), np.full(len(rows), -1)  # the latter is a keyframe's number

    def has_had_enough(self, keyframe: Keyframe, eager_laps: int) -> bool:
        """Once the map has been searched in vain so often, each keyframe gets an ever smaller share of a search."""
        laps, spent = (each @ self.seconds / self.seconds.sum() for each in (self.tries, self.last == keyframe.number))
        return bool(spent * laps**2 > eager_laps**2)

    def distances(self, xy: Array) -> Array:
        return np.asarray(np.linalg.norm(xy - xy.clip(self.bounds[:, :2], self.bounds[:, 2:]), axis=1))


class _Vetting(NamedTuple):
    """The search for one track's rivals, as masks of a table's rows."""

    keyframe: Keyframe  # the one that fits the track best
    evidence: Evidence
    table: _Table
    alike: Array  # regions in which look-alikes are still to be sought
    passes: Array  # and efforts that might yet find a better place than one that fits poorly
    seconds: float  # of them all, done or not


class Search:
    def __init__(self, frame: MapFrame, channels: dict[int, Channel], prior: Prior, vets: bool) -> None:
        """Unless it `vets` tracks, it runs only while there is none."""
        self._frame, self._channels, self._prior, self._vets = frame, channels, prior, vets
        self._tables: dict[int, _Table] = {}
        self._nearby: dict[int, _Table] = {}  # of the ground around where the rover last was, on a large map
        self._done = defaultdict[Hashable, set[int]](set)  # by lineage: rows, and -1 for the neighbours
        self._since: dict[Hashable, int] = {}  # by lineage: the first keyframe to vouch for it
        self._cleared: set[Hashable] = set()

    @property
    def regions(self) -> int:
        table = self._table(next(iter(self._channels)))
        return int(np.bincount(table.rank).max())

    @property
    def covered(self) -> float:
        """The share of the map that has been searched since a pose was last published."""
        return max((float(np.mean(each.tries[each.rank == 1] > 0)) for each in self._tables.values()), default=0.0)

    def vetted(self, belief: Belief) -> float:
        """The share of the map that is known to hold no rival of the best track; 1 also where a prior spares that."""
        if not (best := belief.best) or not self._vets or best.lineage in self._cleared:
            return 1.0
        if (vetting := self._vetting(belief)) is None or -1 not in self._done[best.lineage]:
            return 0.0
        table, left = vetting.table, vetting.alike | vetting.passes
        if not left.any():
            self._cleared.add(best.lineage)
        elif vetting.seconds > _WORTH_THE_WAIT and self._prior.odds_of_place(best) > belief.model.sure:
            around = best.pose if best.is_anchored else self._prior.vicinity or best.pose
            if not left[table.distances(self._on_map(around)) < 4 * around.sigma].any():
                return 1.0
        return 1 - (table.seconds @ vetting.alike + table.seconds @ vetting.passes) / vetting.seconds

    def next(self, belief: Belief, has_pose: bool) -> Job | None:
        """The most urgent job: first to vet a real track, then to find one."""
        # A look-alike may drop out through bad fits, so whichever track is left after a tie is vetted again.
        # So is one that has coasted until it could fit anywhere nearby.
        sharp = (each for each in belief.tracks if each.pose.sigma < belief.model.radius or has_pose)
        live = set() if belief.is_contested else {each.lineage for each in sharp}
        self._done = defaultdict(set, {name: rows for name, rows in self._done.items() if name in live})
        self._since = {name: number for name, number in self._since.items() if name in live}
        self._cleared &= live
        if has_pose:
            self._nearby.clear()
            for table in self._tables.values():
                table.tries[:] = 0
        best = belief.best
        is_to_vet = self._vets and best and best.score > 0 and best.lineage in live - self._cleared
        if is_to_vet and (job := self._vetting_job(belief)):
            return job
        # Only a look-alike can rival a track that fits amply, and the paper's filter follows just one.
        is_ample = belief.latest and belief.latest.match.ratio > belief.model.settings.ample_ratio
        return (
            None if has_pose or is_ample or (best and best.score > 0 and not self._vets) else self._finding_job(belief)
        )

    def finish(self, job: Job) -> None:
        owner, row = job.name
        if isinstance(owner, _Table):
            owner.tries[row], owner.last[row] = owner.tries[row] + 1, job.keyframe.number
        else:
            self._done[owner].add(row)

    def _finding_job(self, belief: Belief) -> Job | None:
        """Likely efforts come first and often, and so do regions near where the rover last was."""
        near, options = self._prior.vicinity or (belief.anchored and belief.anchored.pose), []
        for keyframe in {each.view.source: each for each in belief.window if each.asked}.values():
            whole, reach = self._table(keyframe.view.source), _NEAR * keyframe.view.mount.height
            if not keyframe.sees or whole.has_had_enough(keyframe, belief.model.settings.eager_laps):
                continue
            tables = [(whole, 1 + whole.distances(self._on_map(near)) / reach if near else 1.0)]
            if near and self._frame.size.max() > 3 * reach:
                tables.append((self._around(self._on_map(near), reach, keyframe.view.source), 0.1))
            for table, factor in tables:
                urgency = np.where(table.last < keyframe.number, (table.tries + 1) * table.rank * factor, np.inf)
                options.append((urgency.min(), keyframe, table, int(urgency.argmin())))
        if not (options := [option for option in options if option[0] < np.inf]):
            return None
        _, keyframe, table, row = min(options, key=lambda option: option[0])
        return self._pass(belief, keyframe, table, row)

    def _around(self, xy: Array, reach: float, source: int) -> _Table:
        if source not in self._nearby or math.dist(self._nearby[source].middle, xy) > reach / 2:
            self._nearby[source] = _Table(xy - reach, xy + reach, self._channels[source].measurements)
        return self._nearby[source]

    def _vetting_job(self, belief: Belief) -> Job | None:
        if (vetting := self._vetting(belief)) is None:
            return None
        best, (keyframe, evidence, table) = belief.tracks[0], vetting[:3]
        camera, n = evidence.match.pose.moved(keyframe.view.viewpoint), evidence.measurement

        def job(row: int, seconds: float, ask: Callable[[Observation], list[Match]]) -> Job:
            return Job((best.lineage, row), seconds, belief, keyframe, n, ask)

        if -1 not in self._done[best.lineage]:
            (x, y), reach = self._on_map(camera), _NEIGHBOURS * keyframe.view.mount.height
            sides = [each.side for each in self._channels[keyframe.view.source].measurements[n].efforts]
            closest = int(np.argmin(sides))
            around = Region(x - reach, y - reach, x + reach, y + reach, (camera.mean[2], 0.05))
            return job(-1, 0.03, lambda seen: seen.search(around, closest))
        distances = table.distances(self._on_map(camera))
        row = int(np.where(vetting.alike | vetting.passes, distances, np.inf).argmin())
        if vetting.alike[row]:
            region = self._region(belief, keyframe, table.bounds[row])
            return job(row, table.seconds[row], lambda seen: seen.look_alikes(camera.mean, region))
        return self._pass(belief, keyframe, table, row) if vetting.passes[row] else None

    def _vetting(self, belief: Belief) -> _Vetting | None:
        best = belief.tracks[0]
        fits = [(each, evidence) for each in belief.window if (evidence := best.vouching(each))]
        if not fits:
            return None
        keyframe, evidence = max(reversed(fits), key=lambda fit: fit[1].match.peak)
        table = self._table(keyframe.view.source)
        alike = (table.measurement == evidence.measurement) & (
            table.effort == table.effort[table.measurement == evidence.measurement][0]
        )
        passes = table.is_quick & (evidence.match.peak < belief.model.settings.ample_ratio)
        seconds = float(table.seconds @ alike + table.seconds @ passes)
        alike[[row for row in self._done[best.lineage] if 0 <= row < len(alike)]] = False
        since = self._since.setdefault(best.lineage, fits[0][0].number)
        return _Vetting(keyframe, evidence, table, alike, passes & (table.last < since), seconds)

    def _pass(self, belief: Belief, keyframe: Keyframe, table: _Table, row: int) -> Job:
        region = self._region(belief, keyframe, table.bounds[row])
        n, effort = int(table.measurement[row]), int(table.effort[row])
        return Job((table, row), table.seconds[row], belief, keyframe, n, lambda seen: seen.search(region, effort))

    def _region(self, belief: Belief, keyframe: Keyframe, bounds: Array) -> Region:
        if heading := self._prior.heading:
            turned = sum(each.step.motion.mean[2] for each in belief.window if each.number > keyframe.number)
            heading = heading[0] - turned + keyframe.view.viewpoint[2], heading[1]
        left, bottom, right, top = bounds.tolist()
        return Region(left, bottom, right, top, heading)

    def _table(self, source: int) -> _Table:
        if source not in self._tables:
            self._tables[source] = _Table(np.zeros(2), self._frame.size, self._channels[source].measurements)
        return self._tables[source]

    def _on_map(self, pose: Gaussian) -> Array:
        return se2.between(self._frame.pose, pose.mean)[:2]
