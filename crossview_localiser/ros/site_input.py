"""The localiser's map, put together from the map node's rocks and whatever else its measurements need."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from nav_msgs.msg import OccupancyGrid

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.maps import read_map
from crossview_localiser.io.rock_maps import read_rock_map
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap, RockMap, SiteMap
from crossview_localiser.ros import messages
from crossview_localiser.ros.inputs import AerialInput, Input
from crossview_localiser.ros.node import Role
from crossview_localiser.ros.parameters import Parameters


class SiteInput:
    """Calls back, on the worker, with each whole map."""

    def __init__(self, role: Role, callback: Callable[[SiteMap], None]) -> None:
        self._role, self._factory, self._callback = role, role.factory, callback
        self.parameters = role.node.parameters  # those that the map in use came from
        self._rocks: RockMap | None = None
        self._aerial: AerialMap | None = None
        self._file = self._checked(self.parameters)
        self._sources: list[object] = []
        if self._factory.needs_rocks:
            self._sources.append(
                Input(
                    role.node,
                    OccupancyGrid,
                    "rock_map",
                    lambda grid: role.worker.queue(partial(self._on_rocks, grid)),
                    1,
                )
            )
        if self._factory.needs_pictures:
            self._sources.append(AerialInput(role, lambda aerial: self._on_aerial(self._factory.published(aerial))))
            if self._file:
                role.worker.queue(partial(self._on_aerial, self._file))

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
        self._role.worker.queue(partial(self._load, new, file))

    def _checked(self, parameters: Parameters) -> AerialMap | None:
        if not (path := parameters.path("map")):
            return None
        file = self._factory.published(read_map(path))
        if dem := parameters.path("dem"):
            self._factory.elevation(dem, file.frame, path)
        return file

    def _load(self, parameters: Parameters, file: AerialMap) -> None:
        try:
            rocks = self._factory.rock_map(file, parameters.path("map_rocks")) if self._factory.needs_rocks else None
        except CrossviewError as error:
            self._role.node.get_logger().warning(f"ignored a new map: {error}")
            return
        self.parameters, self._file, self._rocks = parameters, file, rocks
        self._aerial = file if self._factory.needs_pictures else None
        self._deliver()

    def _on_rocks(self, grid: Any) -> None:
        try:
            rocks = messages.to_rock_map(grid)
        except CrossviewError as error:
            self._role.skip(error)
            return
        file = self._file
        if file and rocks.frame.resolution > 1.5 * file.frame.resolution:
            coarse = file.frame.coarsened(rocks.frame.resolution)
            if (coarse.width, coarse.height) == (rocks.frame.width, rocks.frame.height):
                # Too large for a message. The map node has left it, at full size, in the cache.
                rocks = self._factory.rock_map(file, self.parameters.path("map_rocks"))
        before, self._rocks = self._rocks, rocks
        if not (before and _aligned(before.frame, rocks.frame) and np.array_equal(before.rock_bits, rocks.rock_bits)):
            self._deliver()
            # With `auto`, the rocks will do on a machine that has neither the map's file nor its topics.
            if self.parameters.settings.measurement == "auto" and not (self._aerial or file):
                self._send(SiteMap(rocks.frame, rocks))

    def _on_aerial(self, aerial: AerialMap) -> None:
        before, self._aerial = self._aerial, aerial
        if not (before and before.frame == aerial.frame and before.digest() == aerial.digest()):
            self._deliver()

    def _deliver(self) -> None:
        layers = [layer.frame for layer in (self._rocks, self._aerial) if layer]
        if len(layers) == len(self._sources) and _aligned(layers[0], layers[-1]):
            self._send(SiteMap(layers[0], self._rocks, self._aerial))

    def _send(self, site: SiteMap) -> None:
        """A grid's message cannot say how the file's projection stretches it."""
        frame = replace(site.frame, to_ground=self._file.frame.to_ground if self._file else None)
        elevation = self._factory.elevation(self.parameters.path("dem"), site.frame, self.parameters.path("map"))
        self._callback(replace(site, frame=frame, elevation=elevation))


def _aligned(a: MapFrame, b: MapFrame) -> bool:
    return np.allclose(a.pose, b.pose, rtol=0, atol=1e-3) and np.allclose(
        a.size, b.size, rtol=0.01, atol=2 * a.resolution
    )
