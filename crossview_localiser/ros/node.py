"""What the three nodes share: parameters, logging and diagnostics."""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from crossview_localiser.errors import CrossviewError
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.ros.worker import Worker
from crossview_localiser.settings import NODE_PARAMETERS, Settings

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_PATIENCE = 5.0  # seconds of trouble before it is logged


class CrossviewNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        rclpy.get_global_executor().add_node(self)  # at once, so that `spin` puts it away even if the rest fails
        logging.getLogger("crossview_localiser").addHandler(_RosHandler(self.get_logger()))
        logging.getLogger("crossview_localiser").setLevel(logging.INFO)
        given = {name: parameter.value for name, parameter in self.get_parameters_by_prefix("").items()}
        ours = {
            n: v for n, v in given.items() if n not in NODE_PARAMETERS and not n.startswith(("qos_", "start_type_"))
        }
        self.settings = Settings().changed(ours)
        self.factory = Factory(self.settings)
        self.inputs: Mapping[str, Any] = {name: given.get(name, "") for name in NODE_PARAMETERS}
        for setting, value in self.settings.flat().items():
            if setting not in given and value is not None:
                self.declare_parameter(setting, value, ParameterDescriptor(read_only=True))
        self.add_on_set_parameters_callback(_refuse_changes)

        self.worker = Worker()
        self.skipped, self.last_fault = 0, ""
        self._trouble = "", 0.0
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.every(1.0, self._diagnose)

    def path(self, name: str) -> Path | None:
        """The file that an input parameter names, if it names one."""
        return Path(str(self.inputs[name])).expanduser() if self.inputs[name] else None

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """A timer on the wall clock, which runs even while no bag publishes /clock."""
        self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def skip(self, error: CrossviewError) -> None:
        self.skipped, self.last_fault = self.skipped + 1, str(error)
        self.get_logger().warning(f"skipped a frame ({self.skipped} so far): {error}", throttle_duration_sec=5.0)

    def health(self) -> tuple[str, dict[str, object]]:
        """What is wrong, if anything, and the figures to show beside it."""
        raise NotImplementedError

    def _diagnose(self) -> None:
        trouble, figures = self.health()
        if trouble != self._trouble[0]:
            self._trouble = trouble, time.monotonic()
        elif trouble and time.monotonic() - self._trouble[1] > _PATIENCE:
            self.get_logger().warning(trouble, throttle_duration_sec=30.0)
        figures |= {"skipped": self.skipped, "last fault": self.last_fault}
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if trouble else DiagnosticStatus.OK,
            name=self.get_fully_qualified_name(),
            hardware_id="crossview",
            message=trouble or "OK",
            values=[KeyValue(key=key, value=str(value)) for key, value in figures.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)


def _refuse_changes(parameters: list[Any]) -> Any:
    fixed = [parameter.name for parameter in parameters if parameter.name != "use_sim_time"]
    return SetParametersResult(successful=not fixed, reason="settings are read once, at start-up" if fixed else "")


class _RosHandler(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line of code that logs.
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())
