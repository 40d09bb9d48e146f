"""The search's units of work. Each is a pure function of keyframes, so any thread may run it at any time."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from crossview_localiser.filtering.belief import HOPELESS, Belief
from crossview_localiser.filtering.keyframes import Evidence, Keyframe
from crossview_localiser.filtering.track import Track
from crossview_localiser.measurement.measurement import Match, Observation

_FOLLOWED = 3  # of a job's places that may well be coincidences, those that are scored back


@dataclass(frozen=True, eq=False)
class Found:
    places: list[Evidence]  # in the job's keyframe
    tracks: list[Track]  # at the same keyframe


@dataclass(frozen=True, eq=False)
class Job:
    name: tuple[Hashable, int]  # by which the search notes that it is done
    seconds: float  # about what it takes on two cores
    belief: Belief
    keyframe: Keyframe
    measurement: int
    ask: Callable[[Observation], list[Match]]

    def __call__(self) -> Found:
        keyframe, model = self.keyframe, self.belief.model
        seen = keyframe.observe(self.measurement, False)
        places = [keyframe.evidence(match, self.measurement) for match in (self.ask(seen) if seen else ())]
        places.sort(key=model.newborn_score, reverse=True)
        hopeful = (each for each in places if model.newborn_score(each) > HOPELESS and not self._is_known(each))
        new = [each for n, each in enumerate(hopeful) if n < _FOLLOWED or model.newborn_score(each) > 0]
        return Found(places, [Track.scored_back(self._fair(each), keyframe, self.belief.window, model) for each in new])

    def _is_known(self, place: Evidence) -> bool:
        known = filter(None, (track.vouching(self.keyframe) for track in self.belief.tracks))
        return any(self.belief.model.is_one_place(place.match.pose, each.match.pose) for each in known)

    def _fair(self, place: Evidence) -> Evidence:
        """By the measurements that the other tracks have met, unless the one that found it leaves little doubt."""
        keyframe, model = self.keyframe, self.belief.model
        was_asked = self.measurement in keyframe.asked and not keyframe.is_brief
        is_open = model.newborn_score(place) > HOPELESS / 2 and place.match.ratio < model.settings.ample_ratio
        if was_asked and (len(keyframe.asked) == 1 or not is_open):
            return place
        again = keyframe.match(place.match.pose.widened(3))
        return again if again and (not was_asked or again.match.peak > place.match.peak) else place
