"""What is known of the rover apart from the window. Its odds are bounded, so the views can always overrule it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from crossview_localiser.filtering.track import Track
from crossview_localiser.geometry.gaussian import ANY_YAW, ANYWHERE, Gaussian
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import BeliefSettings

_AGREES = 9.0  # a squared Mahalanobis distance


@dataclass(frozen=True, eq=False)
class Clue:
    """A place or a heading at some past time, which is too loose to be a track."""

    pose: Gaussian
    stamp: float
    since: Gaussian  # the motion from then to the newest keyframe

    def doubt(self, pose: Gaussian) -> float:
        """The log odds against a pose at the newest keyframe, by where it puts the rover at that time."""
        back = self.since.inverse()
        then = pose.moved(back.mean, back.covariance)
        distance = float(Gaussian(self.pose.mean, self.pose.covariance + then.covariance).mahalanobis(then.mean))
        return max(0.0, distance - _AGREES) / 2


class Prior:
    """The anchored track, a place and a heading each add odds, which fade with their age."""

    def __init__(self, settings: BeliefSettings, hint: Gaussian | None, yaw: Gaussian | None, age: float) -> None:
        """A hint, which is `age` seconds old, is dated by the next view."""
        self.settings, self._given = settings, (hint, yaw, age)
        self._now = self._anchored = math.nan
        self._is_hint = True  # the anchored track has yet to be published
        self._place: Clue | None = None
        self._heading: Clue | None = None

    def note(self, view: View, motion: Gaussian, heading_sigma: float) -> None:
        """`motion` has led to the view from the newest keyframe."""
        if math.isnan(self._now):
            (hint, yaw, age), start = self._given, motion.inverse()
            self._anchored = view.stamp - age
            self._place, self._heading = (Clue(each, self._anchored, start) if each else None for each in (hint, yaw))
        self._now = view.stamp
        if view.gnss:
            self._place = Clue(view.gnss, view.stamp, motion.inverse())
        if view.heading is not None:
            heading = Gaussian.around(np.array([0, 0, view.heading]), ANYWHERE, heading_sigma)
            self._heading = Clue(heading, view.stamp, motion.inverse())

    def advance(self, motion: Gaussian) -> None:
        self._place, self._heading = (
            each and replace(each, since=each.since.moved(motion.mean, motion.covariance))
            for each in (self._place, self._heading)
        )

    def anchor(self) -> None:
        """A pose has been published. It takes the place of every earlier clue."""
        self._anchored, self._place, self._heading, self._is_hint = self._now, None, None, False

    def odds(self, track: Track, shortfall: float) -> float:
        """`shortfall` is the share by which the track fits the window worse than the best does.

        A prior breaks only a close tie, or it would hold the rover at a poor copy of its place. A hint is only
        somebody's word, so its tie has to be closer still.
        """
        is_hinted = track.is_anchored and self._is_hint
        if shortfall > self.settings.look_alike_tolerance / (8 if is_hinted else 2):
            return 0.0
        return self.odds_of_place(track) + self._odds(self._heading, track)

    def odds_of_place(self, track: Track) -> float:
        """For a track, against a look-alike elsewhere."""
        return self._faded(self._anchored) * track.is_anchored + self._odds(self._place, track)

    @property
    def vicinity(self) -> Gaussian | None:
        """Where the clue of a place puts the rover now, whichever way it has gone."""
        if (clue := self._place) is None:
            return None
        way = math.hypot(*clue.since.mean[:2]) / 4 + clue.since.sigma
        return Gaussian.around(clue.pose.mean, clue.pose.sigma + way, ANY_YAW)

    @property
    def heading(self) -> tuple[float, float] | None:
        """The base's yaw at the newest keyframe, and its sigma."""
        if (clue := self._heading) is None:
            return None
        return clue.pose.mean[2] + clue.since.mean[2], math.hypot(clue.pose.yaw_sigma, clue.since.yaw_sigma)

    def _odds(self, clue: Clue | None, track: Track) -> float:
        return max(0.0, self._faded(clue.stamp) - clue.doubt(track.pose)) if clue else 0.0

    def _faded(self, stamp: float) -> float:
        age = abs(self._now - stamp) / self.settings.hint_lifetime
        return math.log(max(self.settings.hint_odds / (1 + age), 1.0))
