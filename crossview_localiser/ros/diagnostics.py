"""A node's entry in /diagnostics."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

_PATIENCE = 5.0  # seconds of trouble before it is logged


@dataclass(frozen=True)
class Health:
    trouble: str = ""
    figures: dict[str, object] = field(default_factory=dict)
    is_error: bool = False


class Diagnostics:
    def __init__(self, node: Node, health: Callable[[], Health]) -> None:
        self._node, self._health, self._trouble = node, health, ("", 0.0)
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def publish(self) -> None:
        health, node = self._health(), self._node
        if (trouble := health.trouble) != self._trouble[0]:
            self._trouble = trouble, time.monotonic()
        elif trouble and time.monotonic() - self._trouble[1] > _PATIENCE:
            node.get_logger().warning(trouble, throttle_duration_sec=30.0)
        level = DiagnosticStatus.WARN if trouble else DiagnosticStatus.OK
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if health.is_error else level,
            name=node.get_fully_qualified_name(),
            hardware_id="crossview",
            message=trouble or "OK",
            values=[KeyValue(key=key, value=str(value)) for key, value in health.figures.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = node.get_clock().now().to_msg()
        self._publisher.publish(message)
