"""All the tracks, ranked on one window of keyframes, so that none gains by having been found sooner."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.filtering.keyframes import WINDOW, Evidence, Keyframe, Window
from crossview_localiser.filtering.prior import Prior
from crossview_localiser.filtering.track import Model, Track

HOPELESS = -14.0  # the score below which a track is dropped


@dataclass(frozen=True, eq=False)
class Belief:
    model: Model
    window: Window = ()
    tracks: tuple[Track, ...] = ()  # the best first
    margin: float = math.inf  # the log odds of the best over the next

    @property
    def best(self) -> Track | None:
        return self.tracks[0] if self.tracks else None

    @property
    def anchored(self) -> Track | None:
        return next((each for each in self.tracks if each.is_anchored), None)

    @property
    def is_decided(self) -> bool:
        """Whether the best track is real, and the only one."""
        return bool(self.best and min(self.best.score, self.margin) > self.model.sure)

    @property
    def is_contested(self) -> bool:
        """Whether two real tracks tie."""
        return self.margin <= self.model.sure and min(each.score for each in self.tracks[:2]) > 0

    @property
    def latest(self) -> Evidence | None:
        """What the newest keyframe says of the best track."""
        return self.best.evidence.get(self.window[-1].number) if self.best and self.window else None

    @property
    def vouchers(self) -> set[int]:
        """The cameras whose newest keyframe vouches for the best track."""
        newest = {each.view.source: each for each in self.window}
        return {source for source, each in newest.items() if self.best and self.best.vouching(each)}

    def updated(self, keyframe: Keyframe, prior: Prior) -> "Belief":
        tracks = [new for track in self.tracks for new in track.updated(keyframe, self.window, self.model)]
        return replace(self, window=(*self.window, keyframe)[-WINDOW:]).ranked(tracks, prior)

    def joined(self, found: Iterable[Track], since: int, prior: Prior) -> "Belief":
        """With new tracks, which stand at the keyframe of the number `since`."""
        tracks = list(found)
        for keyframe in (each for each in self.window if each.number > since):
            tracks = [new for track in tracks for new in track.updated(keyframe, self.window, self.model)]
        return self.ranked([*self.tracks, *tracks], prior)

    def published(self) -> "Belief":
        """The best track becomes the anchored one, and the others stay only if they are real."""
        rivals = (replace(each, is_anchored=False) for each in self.tracks[1:] if each.score > 0)
        return replace(self, tracks=(replace(self.tracks[0], is_anchored=True), *rivals))

    def ranked(self, tracks: list[Track], prior: Prior) -> "Belief":
        tracks = [each for each in tracks if each.is_anchored or each.score > HOPELESS]
        tracks = self._culled(self._merged(self._sorted(tracks, prior)[0]))
        # One to which the window has added nothing is no look-alike of any track that it has confirmed.
        least = math.log(self.model.settings.map_probability)
        rivals, standings = self._sorted([each for each in tracks if each.is_anchored or each.score > least], prior)
        margin = standings[0] - standings[1] if rivals[1:] else math.inf
        return replace(self, tracks=(*rivals, *(each for each in tracks if each not in rivals)), margin=margin)

    def _sorted(self, tracks: list[Track], prior: Prior) -> tuple[list[Track], list[float]]:
        """Best first, with their standings: the log probability of the likeliest way to have come to each."""
        if len(tracks) < 2:
            return tracks, [0.0] * len(tracks)
        is_real, totals = (
            np.array([each.score > 0 for each in tracks]),
            self._totals(tracks),
        )
        shortfalls = 1 - (totals + 1) / (np.max(totals * is_real) + 1)
        standings = np.array([prior.odds(*each) for each in zip(tracks, shortfalls, strict=True)])
        for keyframe in self.window:
            carried = standings.max() + math.log(self.model.settings.kidnap_probability)
            standings = np.where(is_real, np.maximum(standings, carried), standings) - self._behind(tracks, keyframe)
            standings += [each.slip if (each := track.evidence.get(keyframe.number)) else 0.0 for track in tracks]
        order = np.lexsort((-totals, -standings))
        return [tracks[n] for n in order], standings[order].tolist()

    def _behind(self, tracks: list[Track], keyframe: Keyframe) -> Array:
        """Any one keyframe may be an outlier, which caps what a track can lose by it."""
        peaks = self._peaks(tracks, keyframe)
        return np.minimum(self.model.beyond_a_tie(peaks.max(), peaks), -self.model.log_outlier)

    def _totals(self, tracks: list[Track]) -> Array:
        return sum((self._peaks(tracks, each) for each in self.window), np.zeros(len(tracks)))

    @staticmethod
    def _peaks(tracks: list[Track], keyframe: Keyframe) -> Array:
        found = (track.evidence.get(keyframe.number) for track in tracks)
        return np.array([max(each.match.peak, 0) if each else 0 for each in found])

    def _merged(self, tracks: list[Track]) -> list[Track]:
        """Of tracks at one place the first stays, with the others' claims."""
        kept: list[Track] = []
        for track in tracks:
            n = next((n for n, each in enumerate(kept) if self.model.is_one_place(each.pose, track.pose)), None)
            if n is None:
                kept.append(track)
            else:
                elder = track if track.is_anchored and not kept[n].is_anchored else kept[n]
                score = max(kept[n].score, track.score)
                kept[n] = replace(kept[n], score=score, is_anchored=elder.is_anchored, lineage=elder.lineage)
        return kept

    def _culled(self, tracks: list[Track]) -> list[Track]:
        """Without those that two keyframes in a row have beaten outright, and within the limits on their number."""
        if len(tracks) < 2:
            return tracks
        settings, losses = self.model.settings, sum(self._behind(tracks, each) for each in self.window[-2:])
        beaten = np.broadcast_to(losses >= -2 * self.model.log_outlier, len(tracks))
        alive = [each for each, is_beaten in zip(tracks, beaten, strict=True) if not is_beaten]
        by_total = (tracks[n] for n in np.argsort(-self._totals(tracks), kind="stable"))
        weak = [each for each in by_total if each.score <= 0 and each in alive][settings.max_weak_hypotheses :]
        kept = [each for each in alive if each not in weak][: settings.max_hypotheses]
        anchored = [each for each in tracks if each.is_anchored][:2]
        return [each for each in tracks if each in kept or each in anchored]
