"""A node's ROS parameters: the settings and its inputs, declared with their descriptions and ranges."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.validate_topic_name import validate_topic_name

from crossview_localiser.errors import CrossviewError
from crossview_localiser.settings import NODE_PARAMETERS, Settings, numbers_in

MAP_INPUTS = ("map", "map_rocks", "dem")
_MOUNT = ("height", "pitch_deg", "roll_deg", "yaw_deg", "x", "y")
_THRESHOLDS = ("belief.", "gate.", "health.", "update_min_")
_OF_ROS = ("use_sim_time", "qos_", "start_type_")
_ADVICE = {
    "initial_pose": ((0, 3), '"X Y YAW" in metres and radians'),
    "initial_yaw": ((0, 1), "a number of radians"),
    "initial_fix": ((0, 2, 3), '"LATITUDE LONGITUDE" in degrees, and optionally the yaw in radians'),
}


def is_live(name: str) -> bool:
    """Whether a parameter can be set while the node runs."""
    group, _, last = name.rpartition(".")
    return name in MAP_INPUTS or name.startswith(_THRESHOLDS) or (group.startswith("camera") and last in _MOUNT)


@dataclass(frozen=True)
class Parameters:
    settings: Settings
    inputs: Mapping[str, Any]

    @classmethod
    def declare(cls, node: Node) -> "Parameters":
        """From a node that has declared its overrides and nothing else."""
        given = {name: each.value for name, each in node.get_parameters_by_prefix("").items()}
        defaults = cls(Settings(), {name: default for name, (default, _) in NODE_PARAMETERS.items()})
        self = defaults.changed(given)
        for name, value in self.flat().items():
            if name in given:
                node.undeclare_parameter(name)
            node.declare_parameter(name, value, self._descriptor(name), ignore_override=True)
        return self

    def flat(self) -> dict[str, Any]:
        return {**self.inputs, **self.settings.flat()}

    def changed(self, values: Mapping[str, Any]) -> "Parameters":
        inputs = {name: values.get(name, value) for name, value in self.inputs.items()}
        for name, (default, _) in NODE_PARAMETERS.items():
            if not isinstance(default, str) and type(inputs[name]) is not type(default):
                raise CrossviewError(f"{name} should be a value such as {default}, not {inputs[name]!r}")
        ours = {name: value for name, value in values.items() if not (name in inputs or name.startswith(_OF_ROS))}
        return Parameters(self.settings.with_cameras(inputs["cameras"]).changed(ours), inputs)

    def path(self, name: str) -> Path | None:
        """The file that an input names, if it names one."""
        return Path(str(self.inputs[name])).expanduser() if self.inputs[name] else None

    @property
    def gnss_topic(self) -> str:
        """Empty where no fixes are to be used."""
        topic = str(self.inputs["gnss_topic"] or "")
        try:
            return topic if topic and validate_topic_name(topic) else ""
        except InvalidTopicNameException as error:
            raise CrossviewError(f"gnss_topic should be a topic's name, not {topic!r}") from error

    def numbers(self, name: str) -> list[float]:
        given = self.inputs[name]
        try:
            return numbers_in([given] if isinstance(given, int | float) else given, *_ADVICE[name])
        except ValueError as error:
            raise CrossviewError(f"{name} should be {error}, not {self.inputs[name]!r}") from error

    def _descriptor(self, name: str) -> Any:
        """Typed dynamically, so that 1 will do for 1.0, and a setting that is derived can have no value."""
        descriptor = ParameterDescriptor(read_only=not is_live(name), dynamic_typing=True)
        if name in NODE_PARAMETERS:
            descriptor.description = NODE_PARAMETERS[name][1]
        else:
            _describe(descriptor, self.settings.field(name))
        return descriptor


def _describe(descriptor: Any, field: FieldInfo) -> None:
    descriptor.description = field.description
    descriptor.additional_constraints = ", ".join(
        each for each in getattr(field.annotation, "__args__", ()) if isinstance(each, str)
    )
    limits = {
        kind: getattr(each, kind) for each in field.metadata for kind in ("gt", "ge", "lt", "le") if hasattr(each, kind)
    }
    if not limits:
        return
    low, high = limits.get("ge", limits.get("gt", 0)), limits.get("le", limits.get("lt"))
    if field.annotation is int:
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high or 2**63 - 1)]
    else:
        descriptor.floating_point_range = [
            FloatingPointRange(from_value=float(low), to_value=float(high or sys.float_info.max))
        ]
        descriptor.additional_constraints = ", ".join(f"not {limits[kind]}" for kind in ("gt", "lt") if kind in limits)
