"""What can go wrong on a drive, each as a trial on sketched masks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.self_calibration import adjusted
from crossview_localiser.geometry import se2
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import RockMap, SiteMap
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.tools.benchmarks.trials import Moment, Trial
from crossview_localiser.tools.simulation.damaged import DamagedMasks
from crossview_localiser.tools.simulation.drive import TICKS, sense
from crossview_localiser.tools.simulation.solids import Solids


@dataclass(frozen=True, eq=False)
class Conditions:
    """Trials of about `frames` frames, on a drive that lasts twice as many seconds."""

    masks: DamagedMasks
    frames: int
    rng: np.random.Generator

    def plain(self) -> Trial:
        return self._trial(self._ticks)

    def ten_hertz(self) -> Trial:
        return self._trial(range(2 * self.frames))

    def thirty_hertz(self) -> Trial:
        scenario = self.masks.scenario
        route = np.unwrap(scenario.drive.planar[: self.frames + 1], axis=0)
        fine = np.column_stack([np.interp(np.arange(3 * self.frames) / 3, range(len(route)), axis) for axis in route.T])
        drive = sense(scenario.renderer.site, fine, self.rng)
        drive = replace(drive, stamps=drive.stamps[0] + np.arange(len(fine)) / 30)
        return replace(self, masks=replace(self.masks, scenario=replace(scenario, drive=drive)))._trial(
            range(len(fine))
        )

    def large_map(self) -> Trial:
        """Several search regions, filled with the site's mirror image."""
        return replace(self.plain(), site=self._widened(twin=False))

    def look_alike(self) -> Trial:
        """The same, with an exact copy of the site at the far end."""
        return Trial(self._widened(twin=True), [replace(each, placeable=False) for each in self.plain().moments])

    def wrong_map(self) -> Trial:
        site = self._site(self._rock[:, ::-1], self.masks.site.frame)
        hint = self.masks.scenario.drive.planar[0] if self.rng.random() < 0.5 else None
        return Trial(site, [replace(each, placeable=False) for each in self.plain().moments[: self.frames // 2]], hint)

    def rocks_in_rows(self) -> Trial:
        """Like stones along both sides of a straight path, with a hint that is a whole number of them off."""
        scenario, rng = self.masks.scenario, self.rng
        site, height = scenario.renderer.site, scenario.mount.height
        spacing, middle = height * rng.uniform(1, 2), site.size[1] / 2
        xy = np.array(
            [(x, middle + side * height) for x in np.arange(0, site.size[0], spacing) for side in (-1.3, 1.3)]
        )
        centres, axes = np.column_stack([xy, site.terrain.height(xy)]), np.full((len(xy), 3), 0.18 * height)
        rows = Solids(centres, axes, np.tile(np.eye(3), (len(xy), 1, 1)), site.rocks.facets[[0] * len(xy)])
        site = replace(site, rocks=Solids.joined([site.rocks, rows]))
        x = np.linspace(0.15, 0.15 + min(0.45, 0.8 * self.frames * height / site.size[0]), self.frames * TICKS)
        route = np.column_stack([x * site.size[0], np.full(len(x), middle), 0 * x])
        scenario = replace(scenario, renderer=replace(scenario.renderer, site=site), drive=sense(site, route, rng))
        trial = replace(self, masks=replace(self.masks, scenario=scenario)).plain()
        return replace(trial, hint=route[0] + (spacing * rng.integers(1, 4), 0, 0), hint_age=3600.0)

    def stale_hint(self) -> Trial:
        hint = self.masks.scenario.drive.planar[self.rng.integers(2, 8) * TICKS]
        return replace(self.plain(), hint=hint, hint_age=float(self.rng.choice([0, 3600])))

    def kidnap(self) -> Trial:
        """The odometry knows nothing of it. The first view afterwards may be a stray one, so it cannot be placed."""
        ticks = self._ticks + self.frames * TICKS * (self._ticks >= self._fault)
        wheels = self.masks.scenario.drive.odometry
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
            other = replace(self.masks.view((n + self.frames) * TICKS), stamp=moment.view.stamp)
            return replace(moment, view=other if n % 2 else moment.view, placeable=False)

        return replace(self._changed(self.plain(), mix), hint=self.masks.scenario.drive.planar[0])

    def stray_stamp(self) -> Trial:
        def leap(n: int, moment: Moment) -> Moment:
            future = Moment(replace(moment.view, stamp=moment.view.stamp + 1e6), None, moment.truth, placeable=False)
            return future if n == self._fault // TICKS else moment

        return self._changed(self.plain(), leap)

    def slip(self) -> Trial:
        """For three seconds the rover makes anything from no way to half way, while its wheels turn as before."""
        lost = (self._ticks - self._fault).clip(0, 3 * TICKS) * self.rng.uniform(0.5, 1)
        trial = self._trial(self._ticks - lost.astype(int))
        return self._changed(trial, lambda n, moment: replace(moment, odometry=self.masks.odometry(self._ticks[n])))

    def bent_mount(self) -> Trial:
        turn, size = self.rng.uniform(0, 2 * np.pi), np.radians(self.rng.uniform(2, 5))
        return self._miscalibrated(
            np.array([size * np.cos(turn), size * np.sin(turn), self.rng.uniform(-0.15, 0.15), 0])
        )

    def wrong_lens(self) -> Trial:
        return self._miscalibrated(np.array([0, 0, 0, self.rng.choice([-1, 1]) * self.rng.uniform(0.03, 0.1)]))

    def late_odometry(self) -> Trial:
        lag, trial = int(self.rng.integers(1, 4)), self.plain()
        readings = [self.masks.odometry(tick + lag) for tick in self._ticks]
        return replace(
            trial, moments=[replace(each, odometry=late) for each, late in zip(trial.moments, readings, strict=True)]
        )

    def no_odometry(self) -> Trial:
        trial = self.plain()
        return replace(trial, moments=[replace(each, odometry=None) for each in trial.moments])

    @property
    def _ticks(self) -> Array:
        return np.arange(self.frames) * TICKS

    @property
    def _fault(self) -> int:
        """The tick at which one starts."""
        return max(1, self.frames // 3) * TICKS

    @property
    def _rock(self) -> Array:
        assert self.masks.site.rocks
        return self.masks.site.rocks.rock(0, self.masks.site.frame.height)

    def _trial(self, ticks: Iterable[int]) -> Trial:
        """The frames are stamped evenly, whichever ticks they show."""
        masks, drive, ticks = self.masks, self.masks.scenario.drive, list(ticks)
        stamps = drive.stamps[:: max(1, ticks[1] - ticks[0])] if len(ticks) > 1 else drive.stamps
        views = (replace(masks.view(tick, n), stamp=stamps[n]) for n, tick in enumerate(ticks))
        return Trial(
            masks.site,
            [Moment(view, masks.odometry(tick), drive.planar[tick]) for view, tick in zip(views, ticks, strict=True)],
        )

    def _changed(self, trial: Trial, change: Callable[[int, Moment], Moment]) -> Trial:
        """From the fault on."""
        moments = [change(n, each) if n * TICKS >= self._fault else each for n, each in enumerate(trial.moments)]
        return replace(trial, moments=moments)

    def _miscalibrated(self, errors: Array) -> Trial:
        trial = self.plain()
        camera, mount = adjusted(self.masks.scenario.camera, self.masks.scenario.mount, errors)
        return replace(
            trial,
            moments=[replace(each, view=replace(each.view, camera=camera, mount=mount)) for each in trial.moments],
        )

    def _widened(self, twin: bool) -> SiteMap:
        rock, frame = self._rock, self.masks.site.frame
        count = max(1, round(110 * self.masks.scenario.mount.height / frame.size[0]) - 1)
        tiles = [rock, *[rock[:, ::-1]] * count, *[rock] * twin]
        turned = self.rng.random() < 0.5  # so that the search may meet either first
        wide = MapFrame(
            len(tiles) * frame.width, frame.height, frame.resolution, (-turned * (len(tiles) - 1) * frame.size[0], 0, 0)
        )
        return self._site(np.hstack(tiles[::-1] if turned else tiles), wide)

    @staticmethod
    def _site(rock: Array, frame: MapFrame) -> SiteMap:
        return SiteMap(frame, RockMap.from_mask(rock, frame))


NAMES = tuple(name for name, member in vars(Conditions).items() if callable(member) and not name.startswith("_"))
