"""Why nothing fits: the set-up's commonest faults, each tried on a few views."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.maps.true_scale import at_true_scale
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.locate import locate
from crossview_localiser.pipeline.replay import Result
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.view import SAME, View
from crossview_localiser.settings import Settings
from crossview_localiser.tools.calibrate import MIRRORED, Steps, by_ground_motion

UNEXPLAINED = "nothing fits", "confirming a place", "two places fit"  # reasons that a wrong set-up gives
_REGIONS = 4  # a larger map would take too long
_VIEWS = 12
_NOTICEABLE = np.radians(5)


class Suspects:
    """Keeps each camera's first views of a replay, and counts those that the set-up may have cost their pose."""

    def __init__(self) -> None:
        self._steps = defaultdict[int, list[tuple[View, Odometry | None]]](list)
        self._balance = Counter[int]()

    def add(self, result: Result, view: View | None) -> None:
        if view is None:
            return
        self._balance[view.source] += (result.estimate.reason in UNEXPLAINED) - 2 * bool(result.estimate.pose)
        steps = self._steps[view.source]
        if not steps or (
            len(steps) < _VIEWS and view.stamp > steps[-1][0].stamp + 0.9 and view.likeness(steps[-1][0]) < SAME
        ):
            steps.append((view, result.odometry))

    def causes(self, factory: Factory, site: SiteMap) -> list[str]:
        failed = (steps for source, steps in self._steps.items() if self._balance[source] > 3)
        return list(dict.fromkeys(cause for steps in failed for cause in post_mortem(factory, site, steps)))


def post_mortem(factory: Factory, site: SiteMap, steps: Steps) -> list[str]:
    """`steps` are one camera's, about a second apart. A cause is named only where mending it gives a fix."""
    first = steps[0][0]
    name = Settings.camera_name(first.source)
    localiser = factory.localiser(at_true_scale(site), first.mount.height, first.source)
    if localiser.search.regions > _REGIONS:
        return []
    views = [steps[n][0] for n in sorted({len(steps) // 4, 3 * len(steps) // 4})]
    if any(locate(localiser, view.mirrored())[1] for view in views):
        return [MIRRORED]
    pitch = (by_ground_motion(steps) or (first.mount.pitch,))[0]
    pitched = (replace(view, mount=replace(view.mount, pitch=pitch)) for view in views)
    if abs(pitch - first.mount.pitch) > _NOTICEABLE and any(locate(localiser, view)[1] for view in pitched):
        return [
            f"the camera's pitch is given as {np.degrees(first.mount.pitch):.0f}°, and the views fit the map at about "
            f"{np.degrees(pitch):.0f}°: run 'crossview calibrate', or set {name}.pitch_deg"
        ]
    return []
