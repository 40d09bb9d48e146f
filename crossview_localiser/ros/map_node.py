"""A map file, or the aerial topics, in; the latched rock and obstacle maps out."""

from nav_msgs.msg import OccupancyGrid
from std_msgs.msg import Header

from crossview_localiser.io.maps import read_map
from crossview_localiser.maps.layers import AerialMap
from crossview_localiser.maps.obstacles import obstacle_cells
from crossview_localiser.ros import messages
from crossview_localiser.ros.inputs import AerialInput
from crossview_localiser.ros.node import LATCHED, CrossviewNode


class MapNode(CrossviewNode):
    def __init__(self) -> None:
        super().__init__("map")
        self._maps, self._latest = 0, ""
        self._rocks = self.create_publisher(OccupancyGrid, "rock_map", LATCHED)
        self._obstacles = self.create_publisher(OccupancyGrid, "obstacle_map", LATCHED)
        self.worker.queue(self._load)
        self._aerial = AerialInput(self, self._publish)

    def health(self) -> tuple[str, dict[str, object]]:
        waiting = "" if self._maps or self.path("map") else f"no map parameter, and nothing on {self._aerial}"
        return waiting, {"maps": self._maps}

    def _load(self) -> None:
        if path := self.path("map"):
            self._publish(read_map(path), corrected=True)
        elif self.factory.needs_rocks:
            _ = self.factory.segmenter

    def _publish(self, aerial: AerialMap, corrected: bool = False) -> None:
        """A helicopter that repeats one map does not make the localiser start again each time."""
        frame = aerial.frame
        if self._latest == (identity := f"{frame} {corrected or aerial.digest()}"):
            return
        if self.factory.needs_rocks:
            rocks = self.factory.rock_map(aerial, self.path("map_rocks") if corrected else None)
            header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self.settings.global_frame_id)
            self._rocks.publish(messages.from_rock_map(header, rocks))
            obstacles = obstacle_cells(rocks, self.settings.min_obstacle_size, messages.MAX_CELLS)
            self._obstacles.publish(messages.from_cells(header, *obstacles))
        self._maps, self._latest = self._maps + 1, identity
        self.get_logger().info(f"the map is {frame.width}x{frame.height} px of {frame.resolution:.4g} m")
