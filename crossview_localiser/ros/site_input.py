"""The localiser's map, put together from the map node's rocks and whatever else its measurements need."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from nav_msgs.msg import OccupancyGrid

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.elevation import read_elevation
from crossview_localiser.io.maps import read_map
from crossview_localiser.maps.layers import AerialMap, RockMap, SiteMap
from crossview_localiser.ros import messages
from crossview_localiser.ros.inputs import AerialInput, Input
from crossview_localiser.ros.node import CrossviewNode


class SiteInput:
    """Calls back, on the worker, with each whole map."""

    def __init__(self, node: CrossviewNode, callback: Callable[[SiteMap], None]) -> None:
        self._node, self._callback = node, callback
        self._rocks: RockMap | None = None
        self._aerial: AerialMap | None = None
        self._file = read_map(path) if (path := node.path("map")) else None
        self._sources: list[object] = []
        if node.factory.needs_rocks:
            self._sources.append(
                Input(node, OccupancyGrid, "rock_map", lambda grid: node.worker.queue(lambda: self._on_rocks(grid)), 1)
            )
        if node.factory.needs_pictures:
            self._sources.append(AerialInput(node, self._on_aerial))
            if file := self._file:
                node.worker.queue(lambda: self._on_aerial(file))

    def __str__(self) -> str:
        return " and ".join(map(str, self._sources))

    def _on_rocks(self, grid: Any) -> None:
        try:
            rocks = messages.to_rock_map(grid)
        except CrossviewError as error:
            self._node.skip(error)
            return
        file = self._file
        if file and rocks.frame.resolution > 1.5 * file.frame.resolution:
            coarse = file.frame.coarsened(rocks.frame.resolution)
            if (coarse.width, coarse.height) == (rocks.frame.width, rocks.frame.height):
                # Too large for a message. The map node has left it, at full size, in the cache.
                rocks = self._node.factory.rock_map(file, self._node.path("map_rocks"))
        before, self._rocks = self._rocks, rocks
        if not (before and before.frame == rocks.frame and np.array_equal(before.rock_bits, rocks.rock_bits)):
            self._deliver()
            # With `auto`, the rocks will do on a machine that has neither the map's file nor its topics.
            if self._node.settings.measurement == "auto" and not (self._aerial or file):
                self._send(SiteMap(rocks.frame, rocks))

    def _on_aerial(self, aerial: AerialMap) -> None:
        before, self._aerial = self._aerial, aerial
        if not (before and before.frame == aerial.frame and before.digest() == aerial.digest()):
            self._deliver()

    def _deliver(self) -> None:
        layers = [layer.frame for layer in (self._rocks, self._aerial) if layer]
        if len(layers) == len(self._sources) and np.allclose(layers[0].pose, layers[-1].pose, rtol=0, atol=1e-3):
            self._send(SiteMap(layers[0], self._rocks, self._aerial))

    def _send(self, site: SiteMap) -> None:
        dem = self._node.path("dem")
        self._callback(
            replace(site, elevation=read_elevation(dem, site.frame, self._node.path("map")) if dem else None)
        )
