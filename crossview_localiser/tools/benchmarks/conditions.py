"""What can go wrong on a drive, each as a trial on camera images or on sketched rock masks."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.self_calibration import adjusted
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.tools.benchmarks.rendered import Renders
from crossview_localiser.tools.benchmarks.trials import Moment, Trial
from crossview_localiser.tools.simulation.damaged import DamagedMasks
from crossview_localiser.tools.simulation.drive import TICKS, sense
from crossview_localiser.tools.simulation.patterns import patterned
from crossview_localiser.tools.simulation.scenario import Scenario
from crossview_localiser.tools.simulation.solids import FACETS, Solids


@dataclass(frozen=True, eq=False)
class Conditions:
    """Trials of about `frames` frames, on a drive that lasts twice as many seconds."""

    source: DamagedMasks | Renders
    frames: int
    rng: np.random.Generator

    def plain(self) -> Trial:
        return self._trial(self._ticks)

    def ten_hertz(self) -> Trial:
        return self._trial(range(2 * self.frames))

    def thirty_hertz(self) -> Trial:
        scenario = self.source.scenario
        route = np.unwrap(scenario.drive.planar[: self.frames + 1], axis=0)
        fine = np.column_stack([np.interp(np.arange(3 * self.frames) / 3, range(len(route)), axis) for axis in route.T])
        drive = sense(scenario.renderer.site, fine, self.rng)
        drive = replace(drive, stamps=drive.stamps[0] + np.arange(len(fine)) / 30)
        return self._of(replace(scenario, drive=drive))._trial(range(len(fine)))

    def large_map(self) -> Trial:
        """Several search regions, filled with the site's mirror image."""
        return replace(self.plain(), site=self._widened(twin=False))

    def look_alike(self) -> Trial:
        """The same, with an exact copy of the site at the far end."""
        return Trial(self._widened(twin=True), [replace(each, placeable=False) for each in self.plain().moments])

    def hint_at_a_look_alike(self) -> Trial:
        """A fresh hint, at a copy of the site in which a quarter of the ground is different."""
        picture, scenario = self.source.picture, self.source.scenario
        side = round(0.7 * scenario.mount.height / scenario.frame.resolution)
        row, column = np.indices(picture.shape[:2]) // side
        copy, changed = picture.copy(), (row % 2 == 0) & (column % 2 == 0)
        copy[changed] = picture[::-1][changed]
        site = self.source.mapped(np.hstack([picture, copy]), replace(scenario.frame, width=2 * scenario.frame.width))
        moments = [replace(each, placeable=False) for each in self.plain().moments]
        return Trial(site, moments, moments[0].truth + np.array([scenario.frame.size[0], 0, 0]))

    def changed_patch(self) -> Trial:
        """The map shows other ground for three camera heights around a place on the way."""
        trial, picture, height = self.plain(), self.source.picture.copy(), self.source.scenario.mount.height
        middle = trial.moments[2 * self.frames // 3].truth
        changed = self._distances(middle) < 3 * height
        picture[changed] = self.source.picture[::-1][changed]
        ahead = [se2.apply(each.truth, np.array([2 * height, 0])) for each in trial.moments]
        moments = [
            replace(each, placeable=math.dist(xy, middle[:2]) > 4 * height)
            for each, xy in zip(trial.moments, ahead, strict=True)
        ]
        return Trial(self._remapped(picture), moments)

    def seam(self) -> Trial:
        """Beyond eight camera heights from the start, the map is out of place by up to one."""
        trial, scenario = self.plain(), self.source.scenario
        turn, pixels = self.rng.uniform(0, 2 * np.pi), scenario.mount.height / scenario.frame.resolution
        shift = np.rint(pixels * self.rng.uniform(0.5, 1) * np.array([np.cos(turn), np.sin(turn)])).astype(int)
        picture, beyond = (
            self.source.picture.copy(),
            self._distances(trial.moments[0].truth) > 8 * scenario.mount.height,
        )
        picture[beyond] = np.roll(picture, shift, (0, 1))[beyond]
        return replace(trial, site=self._remapped(picture))

    def wrong_map(self) -> Trial:
        site = self.source.mapped(self.source.picture[:, ::-1], self.source.site.frame)
        hint = self.source.scenario.drive.planar[0] if self.rng.random() < 0.5 else None
        return Trial(site, [replace(each, placeable=False) for each in self.plain().moments[: self.frames // 2]], hint)

    def rocks_in_rows(self) -> Trial:
        """Like stones along both sides of a straight path, with a hint that is a whole number of them off."""
        scenario, rng = self.source.scenario, self.rng
        site, height = scenario.renderer.site, scenario.mount.height
        spacing, middle = height * rng.uniform(1, 2), site.size[1] / 2
        xy = np.array(
            [(x, middle + side * height) for x in np.arange(0, site.size[0], spacing) for side in (-1.3, 1.3)]
        )
        centres, axes = np.column_stack([xy, site.terrain.height(xy)]), np.full((len(xy), 3), 0.18 * height)
        rows = Solids(centres, axes, np.tile(np.eye(3), (len(xy), 1, 1)), np.tile([0, 0, 1, 2.0], (len(xy), FACETS, 1)))
        site = replace(site, rocks=Solids.joined([site.rocks, rows]))
        look = scenario.renderer.look
        look = replace(
            look, materials=np.vstack([look.materials, np.tile([0.3, 0.3, 0.3, 0, 0, 0, 0, 0], (len(xy), 1))])
        )
        renderer = replace(scenario.renderer, site=site, look=look)
        trial = self._eastwards(replace(scenario, renderer=renderer, surveyed=None)).plain()
        hint = trial.moments[0].truth + np.array([spacing * rng.integers(1, 4), 0, 0])
        return replace(trial, hint=hint, hint_age=3600.0)

    def stale_hint(self) -> Trial:
        hint = self.source.scenario.drive.planar[self.rng.integers(2, 8) * TICKS]
        return replace(self.plain(), hint=hint, hint_age=float(self.rng.choice([0, 3600])))

    def kidnap(self) -> Trial:
        """The odometry knows nothing of it. The first view afterwards may be a stray one, so it cannot be placed."""
        ticks = self._ticks + self.frames * TICKS * (self._ticks >= self._fault)
        wheels = self.source.scenario.drive.odometry
        return self._changed(
            self._trial(ticks),
            lambda n, moment: replace(
                moment,
                odometry=Odometry(
                    se2.compose(
                        wheels[self._fault], se2.between(wheels[self._fault + self.frames * TICKS], wheels[ticks[n]])
                    )
                ),
                placeable=self._ticks[n] > self._fault,
            ),
        )

    def frozen_camera(self) -> Trial:
        """For five frames, during which the odometry also drops out and restarts."""
        trial, first = self.plain(), self._fault // TICKS

        def freeze(n: int, moment: Moment) -> Moment:
            assert moment.odometry
            odometry = None if n == first + 2 else Odometry(moment.odometry.pose, epoch=int(n > first + 2))
            view = replace(trial.moments[first - 1].view, stamp=moment.view.stamp) if n < first + 5 else moment.view
            return Moment(view, odometry, moment.truth, placeable=n > first + 5)

        return self._changed(trial, freeze)

    def dark_frames(self) -> Trial:
        def darken(n: int, moment: Moment) -> Moment:
            black = np.zeros((*moment.view.mask.shape, 3), np.uint8)
            dark = replace(moment.view, rocks=np.zeros_like(moment.view.mask), image=black)
            return replace(moment, view=dark) if n < self._fault // TICKS + 3 else moment

        return self._changed(self.plain(), darken)

    def stray_frames(self) -> Trial:
        """Every other frame is from another rover on the same site. Nothing but a hint says which is ours."""

        def mix(n: int, moment: Moment) -> Moment:
            other = replace(self.source.view((n + self.frames) * TICKS), stamp=moment.view.stamp)
            return replace(moment, view=other if n % 2 else moment.view, placeable=False)

        return replace(self._changed(self.plain(), mix), hint=self.source.scenario.drive.planar[0])

    def stray_stamp(self) -> Trial:
        def leap(n: int, moment: Moment) -> Moment:
            future = Moment(replace(moment.view, stamp=moment.view.stamp + 1e6), None, moment.truth, placeable=False)
            return future if n == self._fault // TICKS else moment

        return self._changed(self.plain(), leap)

    def slip(self) -> Trial:
        """For three seconds the rover makes anything from no way to half way, while its wheels turn as before."""
        lost = (self._ticks - self._fault).clip(0, 3 * TICKS) * self.rng.uniform(0.5, 1)
        trial = self._trial(self._ticks - lost.astype(int))
        return self._changed(trial, lambda n, moment: replace(moment, odometry=self.source.odometry(self._ticks[n])))

    def bent_mount(self) -> Trial:
        turn, size = self.rng.uniform(0, 2 * np.pi), np.radians(self.rng.uniform(2, 5))
        return self._miscalibrated(
            np.array([size * np.cos(turn), size * np.sin(turn), self.rng.uniform(-0.15, 0.15), 0])
        )

    def wrong_lens(self) -> Trial:
        return self._miscalibrated(np.array([0, 0, 0, self.rng.choice([-1, 1]) * self.rng.uniform(0.03, 0.1)]))

    def late_odometry(self) -> Trial:
        lag, trial = int(self.rng.integers(1, 4)), self.plain()
        readings = [self.source.odometry(tick + lag) for tick in self._ticks]
        return replace(
            trial, moments=[replace(each, odometry=late) for each, late in zip(trial.moments, readings, strict=True)]
        )

    def no_odometry(self) -> Trial:
        trial = self.plain()
        return replace(trial, moments=[replace(each, odometry=None) for each in trial.moments])

    def stuck_odometry(self) -> Trial:
        return self._changed(
            self.plain(), lambda _, moment: replace(moment, odometry=self.source.odometry(self._fault))
        )

    def self_similar(self) -> Trial:
        """From good ground into wheel tracks, rows of crops or ripples, where the wheels slip by up to a seventh."""
        scenario, height = self.source.scenario, self.source.scenario.mount.height
        edge = 0.15 * scenario.renderer.site.size[0] + 5 * height
        trial, slip = self._eastwards(patterned(scenario, edge, self.rng)).plain(), self.rng.uniform(1, 1.15)
        moments, readings = [trial.moments[0]], [each.odometry.pose for each in trial.moments if each.odometry]
        pose = readings[0]
        for moment, (start, end) in zip(trial.moments[1:], pairwise(readings), strict=True):
            pose = se2.compose(pose, se2.between(start, end) * (slip if moment.truth[0] > edge else 1, 1, 1))
            moments.append(Moment(moment.view, Odometry(pose), moment.truth, moment.truth[0] < edge - 2 * height))
        return replace(trial, moments=moments)

    def moved_shadows(self) -> Trial:
        """The shadows of tall things have moved by up to two camera heights since the map was made."""
        scenario = self.source.scenario
        return self._of(scenario.with_moved_shadows(scenario.mount.height * self.rng.uniform(0.3, 2), self.rng)).plain()

    def shaking_mount(self) -> Trial:
        """As in a hand: by 3° and 6% of its height, of which nothing tells."""
        return self._remounted(self.source.scenario.mount, is_told=False)

    def flight(self) -> Trial:
        """Five times as high and looking straight down, with each frame's mount on TF."""
        return self._remounted(Mount(5 * self.source.scenario.mount.height, np.pi / 2), is_told=True)

    @property
    def _ticks(self) -> Array:
        return np.arange(self.frames) * TICKS

    @property
    def _fault(self) -> int:
        """The tick at which one starts."""
        return max(1, self.frames // 3) * TICKS

    def _of(self, scenario: Scenario) -> "Conditions":
        return replace(self, source=replace(self.source, scenario=scenario))

    def _eastwards(self, scenario: Scenario) -> "Conditions":
        """Straight along the middle of a site."""
        site, height = scenario.renderer.site, scenario.mount.height
        x = np.linspace(0.15, 0.15 + min(0.55, 0.8 * self.frames * height / site.size[0]), self.frames * TICKS)
        route = np.column_stack([x * site.size[0], np.full(len(x), site.size[1] / 2), 0 * x])
        return self._of(replace(scenario, drive=sense(site, route, self.rng)))

    def _remounted(self, usual: Mount, is_told: bool) -> Trial:
        trial, scenario, moments = self.plain(), self.source.scenario, []
        for moment, tick in zip(trial.moments, self._ticks, strict=True):
            pitch, roll, lift = self.rng.normal(0, (0.05, 0.05, 0.06))
            mount = replace(usual.tilted(pitch, roll), height=usual.height * np.exp(lift))
            view = replace(self.source, scenario=replace(scenario, mount=mount, body=None)).view(tick)
            moments.append(replace(moment, view=view if is_told else replace(view, mount=usual)))
        return replace(trial, moments=moments)

    def _distances(self, place: Array) -> Array:
        """Of each of the map's pixels."""
        frame = self.source.scenario.frame
        (u, v), (rows, columns) = frame.to_uv(place), np.ogrid[: frame.height, : frame.width]
        return np.asarray(np.hypot(columns - u, rows - v) * frame.resolution)

    def _remapped(self, picture: Array) -> SiteMap:
        return replace(self.source.mapped(picture, self.source.scenario.frame), elevation=self.source.site.elevation)

    def _trial(self, ticks: Iterable[int]) -> Trial:
        """The frames are stamped evenly, whichever ticks they show."""
        source, drive, ticks = self.source, self.source.scenario.drive, list(ticks)
        stamps = drive.stamps[:: max(1, ticks[1] - ticks[0])] if len(ticks) > 1 else drive.stamps
        views = (replace(source.view(tick, n), stamp=stamps[n]) for n, tick in enumerate(ticks))
        return Trial(
            source.site,
            [Moment(view, source.odometry(tick), drive.planar[tick]) for view, tick in zip(views, ticks, strict=True)],
        )

    def _changed(self, trial: Trial, change: Callable[[int, Moment], Moment]) -> Trial:
        """From the fault on."""
        moments = [change(n, each) if n * TICKS >= self._fault else each for n, each in enumerate(trial.moments)]
        return replace(trial, moments=moments)

    def _miscalibrated(self, errors: Array) -> Trial:
        trial = self.plain()
        camera, mount = adjusted(self.source.scenario.camera, self.source.scenario.mount, errors)
        return replace(
            trial,
            moments=[replace(each, view=replace(each.view, camera=camera, mount=mount)) for each in trial.moments],
        )

    def _widened(self, twin: bool) -> SiteMap:
        rock, frame = self.source.picture, self.source.site.frame
        count = max(1, round(110 * self.source.scenario.mount.height / frame.size[0]) - 1)
        tiles = [rock, *[rock[:, ::-1]] * count, *[rock] * twin]
        turned = self.rng.random() < 0.5  # so that the search may meet either first
        wide = MapFrame(
            len(tiles) * frame.width, frame.height, frame.resolution, (-turned * (len(tiles) - 1) * frame.size[0], 0, 0)
        )
        return self.source.mapped(np.hstack(tiles[::-1] if turned else tiles), wide)


NAMES = tuple(name for name, member in vars(Conditions).items() if callable(member) and not name.startswith("_"))
NEED_IMAGES = "self_similar", "moved_shadows", "flight"
