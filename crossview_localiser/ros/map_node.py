"""A map file, or the aerial topics, in; the latched rock and obstacle maps out."""

from functools import partial
from pathlib import Path

from nav_msgs.msg import OccupancyGrid
from std_msgs.msg import Header

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.maps import read_map
from crossview_localiser.maps.layers import AerialMap, RockMap
from crossview_localiser.maps.obstacles import obstacle_cells
from crossview_localiser.ros import amcl, messages
from crossview_localiser.ros.diagnostics import Health
from crossview_localiser.ros.inputs import AerialInput
from crossview_localiser.ros.node import LATCHED, CrossviewNode, Role
from crossview_localiser.ros.parameters import Parameters
from crossview_localiser.threads import give_way


def make_node() -> CrossviewNode:
    give_way()  # a rover may be driving on a large map while that is still being segmented
    return CrossviewNode("map", Mapping)


class Mapping(Role):
    def __init__(self, node: CrossviewNode) -> None:
        super().__init__(node)
        self._maps, self._latest = 0, ""
        self._rocks = node.create_publisher(OccupancyGrid, "rock_map", LATCHED)
        topics = amcl.names(node, "obstacle_map", "map")
        self._obstacles = [node.create_publisher(OccupancyGrid, topic, LATCHED) for topic in topics]
        self._unsent_rocks: RockMap | None = None
        self._unsent_obstacles: RockMap | None = None
        if path := node.parameters.path("map"):
            self.worker.queue(partial(self._prepare, read_map(path), node.parameters.path("map_rocks")))
        elif self.factory.needs_rocks:
            node.wait_for(lambda: self.factory.segmenter)
        self._aerial = AerialInput(self, self._prepare, self.worker)
        node.every(0.25, partial(self.worker.offer, 0, self._publish))

    def health(self) -> Health:
        if self._maps:
            return Health("", {"maps": self._maps})
        has_file = self.node.parameters.path("map")
        return Health(
            "preparing the map" if has_file else f"no map parameter, and nothing on {self._aerial}", {"maps": 0}
        )

    def retune(self, parameters: Parameters) -> None:
        if (path := parameters.path("map")) and parameters.inputs != self.node.parameters.inputs:
            self.worker.queue(partial(self._replace, read_map(path), parameters.path("map_rocks")))

    def _replace(self, aerial: AerialMap, corrected: Path | None) -> None:
        try:
            self._prepare(aerial, corrected)
        except CrossviewError as error:
            self.node.get_logger().warning(f"ignored a new map: {error}")

    def _prepare(self, aerial: AerialMap, corrected: Path | None = None) -> None:
        """A helicopter that repeats one map does not make the localiser start again each time."""
        aerial = self.factory.published(aerial)
        frame = aerial.frame
        if self._latest == (identity := f"{frame} {corrected} {aerial.digest()}") and not corrected:
            return
        self.node.get_logger().info(f"preparing a map of {frame.width}x{frame.height} px of {frame.resolution:.4g} m")
        if self.factory.needs_rocks:
            self._unsent_rocks = self._unsent_obstacles = self.factory.rock_map(aerial, corrected)
        self._maps, self._latest = self._maps + 1, identity
        self._publish()

    def _publish(self) -> None:
        """The obstacles are worked out when they have a subscriber."""
        node = self.node
        if not node.is_active:
            return
        header = Header(stamp=node.get_clock().now().to_msg(), frame_id=node.settings.global_frame_id)
        if rocks := self._unsent_rocks:
            self._unsent_rocks = None
            self._rocks.publish(messages.from_rock_map(header, rocks))
        if (rocks := self._unsent_obstacles) and any(each.get_subscription_count() for each in self._obstacles):
            self._unsent_obstacles = None
            obstacles = obstacle_cells(rocks, node.settings.min_obstacle_size, messages.MAX_CELLS)
            grid = messages.from_cells(header, *obstacles)
            for publisher in self._obstacles:
                publisher.publish(grid)
