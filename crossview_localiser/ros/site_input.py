"""The localiser's map, put together from the map node's rocks and whatever else its measurements need."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from nav_msgs.msg import OccupancyGrid

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.geography import Geography, required
from crossview_localiser.io.maps import read_map
from crossview_localiser.io.rock_maps import read_rock_map
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap, LaterRocks, RockMap, SiteMap
from crossview_localiser.ros import messages
from crossview_localiser.ros.inputs import AerialInput, Input
from crossview_localiser.ros.node import Role
from crossview_localiser.ros.parameters import Parameters
from crossview_localiser.ros.worker import Worker
from crossview_localiser.threads import give_way


class SiteInput:
    """Loads maps on a thread of its own, so that no pose waits for one. Calls back on the role's worker."""

    def __init__(self, role: Role, callback: Callable[[SiteMap, Parameters], None]) -> None:
        self._role, self._factory, self._callback = role, role.factory, callback
        self.parameters = role.node.parameters  # those that the map in use came from
        self._rocks: RockMap | None = None
        self._later: LaterRocks | None = None  # those that the map in use awaits
        self._aerial: AerialMap | None = None
        self._file = self._checked(self.parameters)
        self._sources: list[object] = []
        self._loader = Worker()
        self._loader.queue(give_way)
        role.workers.append(self._loader)
        if self._factory.needs_rocks:
            self._sources.append(Input(role.node, OccupancyGrid, "rock_map", partial(self._queue, self._on_grid), 1))
        if self._factory.needs_pictures:
            on_aerial = partial(self._queue, self._on_aerial)
            self._sources.append(
                AerialInput(role, lambda aerial: on_aerial(self._factory.published(aerial)), self._loader)
            )
            if self._file:
                on_aerial(self._file)

    def __str__(self) -> str:
        return " and ".join(map(str, self._sources))

    def replace(self, old: Parameters, new: Parameters) -> None:
        """Raises if the new files cannot be used, and the old map stays."""
        if new.path("map") != old.path("map") and new.path("map_rocks") == old.path("map_rocks") is not None:
            raise CrossviewError('map_rocks belongs to the old map: set it to "" first')
        if (file := self._checked(new)) is None:
            raise CrossviewError("only a map that comes from a file can be changed by parameters: set map")
        if rocks := new.path("map_rocks"):
            read_rock_map(rocks, file)
        self._queue(self._load, new, file)

    def _queue(self, job: Callable[..., None], *arguments: object) -> None:
        """A map that cannot be used is passed over, and the last good one stays."""

        def run() -> None:
            try:
                job(*arguments)
            except CrossviewError as error:
                self._role.node.get_logger().warning(f"ignored a new map: {error}")

        self._loader.queue(run)

    def _checked(self, parameters: Parameters) -> AerialMap | None:
        path = parameters.path("map")
        if parameters.gnss_topic:
            required(Geography.of(path, parameters.settings.origin), "the GNSS topic")
        if not path:
            return None
        file = self._factory.published(read_map(path))
        if dem := parameters.path("dem"):
            self._factory.elevation(dem, file.frame, path)
        return file

    def _load(self, parameters: Parameters, file: AerialMap) -> None:
        find_rocks = partial(self._factory.rock_map, file, parameters.path("map_rocks"))
        is_later = self._factory.can_begin_without_rocks(file)
        rocks = find_rocks() if self._factory.needs_rocks and not is_later else None
        self.parameters, self._file, self._rocks = parameters, file, rocks
        self._use_aerial(file if self._factory.needs_pictures else None)
        if is_later:
            self._use_rocks(find_rocks())

    def _on_grid(self, grid: Any) -> None:
        rocks, picture = messages.to_rock_map(grid), self._aerial or self._file
        if picture and rocks.frame.resolution > 1.5 * picture.frame.resolution:
            coarse = picture.frame.coarsened(rocks.frame.resolution)
            if (coarse.width, coarse.height) == (rocks.frame.width, rocks.frame.height):
                # Too large for a message. The map node has left it, at full size, in the cache.
                corrected = self.parameters.path("map_rocks") if picture is self._file else None
                rocks = self._factory.rock_map(picture, corrected)
        self._use_rocks(rocks)

    def _on_aerial(self, aerial: AerialMap) -> None:
        if not (self._aerial and self._aerial.frame == aerial.frame and self._aerial.digest() == aerial.digest()):
            self._use_aerial(aerial)

    def _use_rocks(self, rocks: RockMap) -> None:
        before, self._rocks = self._rocks, rocks
        if self._later and _aligned(self._later.frame, rocks.frame):
            self._later.supply(rocks)
            self._later = None
            self._role.node.get_logger().info("the map's rocks have come")
        elif _same(before, rocks):
            return
        elif site := self._whole():
            self._send(site)
        elif self.parameters.settings.measurement == "auto" and not (self._aerial or self._file):
            self._send(SiteMap(rocks.frame, rocks))  # this machine has neither the map's file nor its topics

    def _use_aerial(self, aerial: AerialMap | None) -> None:
        self._aerial = aerial
        if site := self._whole():
            self._send(site)
        elif aerial and self._factory.can_begin_without_rocks(aerial):
            self._send(SiteMap(aerial.frame, None, aerial, later_rocks=LaterRocks(aerial.frame)))

    def _whole(self) -> SiteMap | None:
        layers = [layer.frame for layer in (self._rocks, self._aerial) if layer]
        is_whole = len(layers) == len(self._sources) and _aligned(layers[0], layers[-1])
        return SiteMap(layers[0], self._rocks, self._aerial) if is_whole else None

    def _send(self, site: SiteMap) -> None:
        """A grid's message cannot say how the file's projection stretches it."""
        frame = replace(site.frame, to_ground=self._file.frame.to_ground if self._file else None)
        elevation = self._factory.elevation(self.parameters.path("dem"), site.frame, self.parameters.path("map"))
        self._later, site = site.later_rocks, replace(site, frame=frame, elevation=elevation)
        self._role.worker.queue(partial(self._callback, site, self.parameters))


def _same(a: RockMap | None, b: RockMap) -> bool:
    return a is not None and _aligned(a.frame, b.frame) and np.array_equal(a.rock_bits, b.rock_bits)


def _aligned(a: MapFrame, b: MapFrame) -> bool:
    return np.allclose(a.pose, b.pose, rtol=0, atol=1e-3) and np.allclose(
        a.size, b.size, rtol=0.01, atol=2 * a.resolution
    )
