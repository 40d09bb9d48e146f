"""A drive from its first frame to its last: what the localiser node and `crossview replay` both run."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.channel import Channel
from crossview_localiser.filtering.gate import PLACED, Estimate, State
from crossview_localiser.filtering.localiser import Localiser
from crossview_localiser.filtering.track import Track
from crossview_localiser.filtering.workers import Simulated, Worker
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.maps.stretch import Stretch
from crossview_localiser.maps.true_scale import at_true_scale
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.findings import findings
from crossview_localiser.pipeline.lifting import lift
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.timeline import Chronology
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings

_log = logging.getLogger(__name__)

STRAY = "the image's stamp is out of step with the one before it"
Hint = Gaussian | Sequence[float] | None


class Session:
    """Makes the localiser once both a map and a camera's height are known, and restarts it when time does.

    Hints and poses are in the map's own coordinates. The localiser works in true metres, where those differ.
    """

    def __init__(
        self,
        factory: Factory,
        initial_pose: Hint = None,
        initial_yaw: float | None = None,
        worker: Worker | None = None,
    ) -> None:
        self.worker = worker or Simulated()
        self._factory, self._initial = factory, (initial_pose, initial_yaw, 0.0)
        self._pending: tuple[Hint, float | None, float] | None = self._initial
        self._chronologies = defaultdict[int, Chronology](Chronology)
        self._findings: dict[int, dict[str, str]] = {}
        self.site: SiteMap | None = None
        self.localiser: Localiser | None = None

    @property
    def state(self) -> State:
        if self.localiser is None:
            return "waiting"
        return "searching" if self._pending else self.localiser.gate.state

    @property
    def has_hint(self) -> bool:
        return self._pending is not None and any(each is not None for each in self._pending[:2])

    @property
    def findings(self) -> dict[str, str]:
        """What the drive has shown to be wrong with the set-up, by subject."""
        return {subject: text for found in list(self._findings.values()) for subject, text in found.items()}

    def set_map(self, site: SiteMap) -> None:
        true = at_true_scale(site)
        if self.localiser:
            heights = {source: channel.height for source, channel in self.localiser.channels.items()}
            self.localiser.change_map(true.frame, {n: self._factory.measurements(true, h) for n, h in heights.items()})
        self.site, self._true = site, true

    def reconfigure(self, settings: Settings) -> None:
        """New thresholds keep the belief. After a new mount, the pose is only a hint and the calibration is void."""
        is_remounted, self._factory.settings = settings.cameras != self._factory.settings.cameras, settings
        if self.localiser and not is_remounted:
            self.localiser.retune(settings)
        elif self.localiser:
            known = self.rivals()[0][0].tolist() if self.state == "tracking" else None
            self.localiser, self._findings, self._pending = None, {}, self._pending or (known, None, 0.0)
            self.worker.drop()

    def particles(self) -> Array:
        clouds = (track.cloud(200 // (1 + rank)) for rank, track in enumerate(self._tracks))
        return self._on_map(np.concatenate([np.zeros((0, 3)), *clouds]))

    def rivals(self) -> list[tuple[Array, float]]:
        """Each track's pose and its log odds against chance, best first."""
        return [(self._on_map(each.pose.mean), each.score) for each in self._tracks]

    def wants_masks(self, source: int) -> bool:
        """Whether a camera's next rock mask would be used."""
        channel = self._channel(source)
        return channel.wants_masks if channel else self._factory.needs_rocks and self.site is not None

    def needs_masks(self, source: int) -> bool:
        """Whether its frames are of no use without one."""
        channel = self._channel(source)
        return channel.measurements[0].needs_mask if channel else not self._factory.needs_pictures

    def restart(self, hint: Hint = None, age: float = 0.0) -> None:
        """From the next view on, start from `hint`, which is `age` seconds old, or search the whole map."""
        self._pending = hint, None, age

    def step(self, view: View, odometry: Odometry | None) -> Estimate | None:
        """`None` for a view that is `STRAY`."""
        verdict = self._chronologies[view.source].judge(view.stamp)
        if verdict == "stray":
            return None
        if self.site is None:
            return Estimate(view.stamp, "waiting", "no map yet")
        localiser, stretch = self._localiser_for(view), self.site.frame.to_ground
        if verdict == "rewound":
            self._rewind(view, localiser)
        if self._pending:
            (hint, yaw, age), self._pending = self._pending, None
            hint = self._accepted(hint if hint is None or isinstance(hint, Gaussian) else localiser.hint(hint))
            localiser.start(*(_on_ground(stretch, hint, yaw) if stretch else (hint, yaw)), age)
        self._view = view
        if stretch:
            heading = None if view.heading is None else float(stretch.yaw(view.heading))
            view = replace(view, gnss=view.gnss and stretch.gaussian(view.gnss), heading=heading)
        return self._finished(localiser.step(view, odometry))

    def review(self) -> Estimate | None:
        """The newest view's estimate again, if the search has brought news of it."""
        estimate = self.localiser.review() if self.localiser and not self._pending else None
        return estimate and self._finished(estimate)

    def _finished(self, estimate: Estimate) -> Estimate:
        assert self.site
        assert self.localiser
        view, settings, stretch = self._view, self._factory.settings, self.site.frame.to_ground
        if estimate.pose and not math.isnan(estimate.ratio):
            self._findings[view.source] = findings(self.localiser, view, settings, self.site.frame)
        if stretch and estimate.guess:
            estimate = replace(estimate, guess=stretch.inverse.gaussian(estimate.guess))
        if estimate.guess and estimate.state in PLACED and not settings.two_d_mode:
            estimate = replace(estimate, lift=lift(estimate.guess, view, self.site.elevation))
        return estimate

    @property
    def _tracks(self) -> tuple[Track, ...]:
        return self.localiser.belief.tracks if self.localiser else ()

    def _channel(self, source: int) -> Channel | None:
        return localiser.channels.get(source) if (localiser := self.localiser) else None

    def _localiser_for(self, view: View) -> Localiser:
        if self.localiser is None or view.source not in self.localiser.channels:
            _log.info("the mount of %s: %s", Settings.camera_name(view.source), view.mount)
        if self.localiser is None:
            self.localiser = self._factory.localiser(self._true, view.mount.height, view.source, self.worker)
        elif view.source not in self.localiser.channels:
            self.localiser.channels[view.source] = self._factory.channel(self._true, view.mount.height)
        return self.localiser

    def _rewind(self, view: View, localiser: Localiser) -> None:
        _log.warning("time went back to %.3f: starting again", view.stamp)
        self._pending = self._initial
        self._chronologies = defaultdict(Chronology, {view.source: self._chronologies[view.source]})
        for channel in localiser.channels.values():
            channel.health.forget()

    def _accepted(self, hint: Gaussian | None) -> Gaussian | None:
        """A hint may be in the published frame or, where a datum makes them differ, in the map file's."""
        if hint is None or self.site is None:
            return None
        frame, (x, y, yaw) = self.site.frame, hint.mean
        means = hint.mean, hint.mean - np.append(self._factory.settings.origin, 0)
        nearest = min(means, key=frame.beyond_the_edge)
        if (outside := frame.beyond_the_edge(nearest)) > 3 * hint.sigma + 0.05 * frame.size.max():
            _log.warning("the hint x %.3f, y %.3f lies %.1f m off the map: searching all of it", x, y, outside)
            return None
        _log.info("taking the hint x %.3f, y %.3f, yaw %.3f", x, y, yaw)
        return Gaussian(nearest, hint.covariance)

    def _on_map(self, poses: Array) -> Array:
        stretch = self.site and self.site.frame.to_ground
        return stretch.inverse.poses(poses) if stretch else poses


def _on_ground(stretch: Stretch, hint: Gaussian | None, yaw: float | None) -> tuple[Gaussian | None, float | None]:
    return hint and stretch.gaussian(hint), None if yaw is None else float(stretch.yaw(yaw))
