"""The one typed schema behind ROS parameters, `--params FILE` and `--set NAME=VALUE`."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.parameters import flatten, parameters_in

RuntimeName = Literal["auto", "tensorrt", "cuda", "torch", "cpu"]
SegmenterName = Literal["compact", "llmdet_sam2", "sam2_grid", "dinov2"]
MeasurementName = Literal["embedding", "landmarks", "birdseye"]
Descriptor = Literal["learnt", "correlation", "sift", "surf", "freak", "phow"]
Channel = Literal["none", "intensity", "0", "45", "90", "135", "unpolarised"]
MAX_PARTICLES = 100_000
NODE_PARAMETERS = ("use_sim_time", "map", "map_rocks", "dem", "initial_pose", "launch_id")
"""Parameters of the nodes that are inputs rather than settings; the command line has options for them."""


class _Group(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class CameraSettings(_Group):
    height: float | None = Field(default=None, gt=0)
    pitch_deg: float | None = None
    roll_deg: float | None = None
    yaw_deg: float | None = None
    x: float | None = None
    y: float | None = None
    calibration: str = ""
    focal_scale: float = Field(default=1, gt=0.2, lt=5)
    time_offset: float = 0
    rectified: bool | None = None
    model: Literal["calibrated", "equirectangular"] = "calibrated"
    polarisation: Channel = "none"
    ignore_mask: str = ""
    working_size: int = Field(default=640, ge=64, le=1024)
    crop_deg: float = Field(default=360, gt=10, le=360)

    @field_validator("polarisation", mode="before")
    @classmethod
    def _angles_may_be_numbers(cls, value: object) -> str:
        return str(value)


class EmbeddingSettings(_Group):
    model: str = ""
    log10_base: float | None = Field(default=None, gt=0, le=100)


class ModelSettings(_Group):
    model: str = ""


class Dinov2Settings(_Group):
    backbone: str = "facebook/dinov2-small"
    model: str = ""


class Sam2Settings(_Group):
    model: str = "facebook/sam2.1-hiera-tiny"


class LlmdetSettings(_Group):
    model: str = "iSEE-Laboratory/llmdet_tiny"


class BirdseyeSettings(_Group):
    descriptor: Descriptor = "learnt"
    model: str = ""


class ConstantVelocitySettings(_Group):
    """Equation 6 of Holden et al."""

    step: float = Field(default=0.25, ge=0)
    step_sigma: float = Field(default=0.1, gt=0)
    turn_sigma_deg: float = Field(default=15, gt=0)


class BeliefSettings(_Group):
    max_risk: float = Field(default=0.0025, gt=0, lt=0.5)
    map_probability: float = Field(default=0.007, gt=0, le=1)
    kidnap_probability: float = Field(default=0.0001, gt=0, lt=0.5)
    bad_view_probability: float = Field(default=0.0005, gt=0, lt=0.5)
    slip_probability: float = Field(default=0.005, gt=0, lt=0.3)
    hint_odds: float = Field(default=1000, ge=1)
    hint_lifetime: float = Field(default=60, gt=0)
    look_alike_tolerance: float = Field(default=0.25, ge=0, lt=1)
    correlation_length: float = Field(default=2, gt=0)
    check_period: float = Field(default=0.1, ge=0)
    max_hypotheses: int = Field(default=8, ge=2, le=100)


class GateSettings(_Group):
    max_yaw_sigma_deg: float = Field(default=8.5, gt=0)
    coasting_factor: float = Field(default=3, ge=1)
    variance_factor: float = Field(default=1.8, ge=1)


class HealthSettings(_Group):
    frozen_after: float = Field(default=1, gt=0)
    silent_after: float = Field(default=5, gt=0)


class CalibrationSettings(_Group):
    error_probability: float = Field(default=0.2, ge=0, lt=1)
    tilt_sigma_deg: float = Field(default=4, gt=0, le=30)
    height_sigma: float = Field(default=0.12, gt=0, le=1)
    focal_sigma: float = Field(default=0.07, gt=0, le=1)


class Settings(_Group):
    format_version: Literal[1] = 1
    segmenter: SegmenterName = "compact"
    measurement: str = "auto"
    motion: Literal["auto", "odometry", "visual", "constant_velocity"] = "auto"
    filter: Literal["guided", "bootstrap"] = "guided"
    runtime: RuntimeName = "auto"
    threads: int = Field(default=2, ge=1, le=256)
    min_particles: int = Field(default=200, ge=10, le=MAX_PARTICLES)
    max_particles: int = Field(default=1000, ge=10, le=MAX_PARTICLES)
    random_seed: int = Field(default=0, ge=0)
    update_min_d: float | None = Field(default=None, ge=0)
    update_min_a: float = Field(default=0.15, ge=0)
    update_min_period: float = Field(default=0, ge=0)
    initial_sigma: float | None = Field(default=None, gt=0)
    initial_sigma_deg: float = Field(default=10, gt=0)
    global_frame_id: str = Field(default="map", min_length=1)
    odom_frame_id: str = Field(default="odom", min_length=1)
    base_frame_id: str = Field(default="base_link", min_length=1)
    tf_broadcast: bool = True
    transform_tolerance: float = Field(default=1.0, ge=0)
    min_obstacle_size: float = Field(default=0.1, ge=0, le=100)
    camera: CameraSettings = CameraSettings()
    belief: BeliefSettings = BeliefSettings()
    gate: GateSettings = GateSettings()
    health: HealthSettings = HealthSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    birdseye: BirdseyeSettings = BirdseyeSettings()
    constant_velocity: ConstantVelocitySettings = ConstantVelocitySettings()
    compact: ModelSettings = ModelSettings()
    dinov2: Dinov2Settings = Dinov2Settings()
    sam2: Sam2Settings = Sam2Settings()
    llmdet: LlmdetSettings = LlmdetSettings()

    @field_validator("format_version", mode="before")
    @classmethod
    def _the_version_may_be_text(cls, value: object) -> object:
        return int(value) if isinstance(value, str) and value.isdecimal() else value

    @field_validator("measurement", mode="before")
    @classmethod
    def _known_measurements(cls, value: object) -> str:
        names = [str(name).strip() for name in (value if isinstance(value, list) else str(value).split(","))]
        if names != ["auto"] and not (names and set(names) <= set(get_args(MeasurementName))):
            raise ValueError(f"choose auto, or from {', '.join(get_args(MeasurementName))}, separated by commas")
        return ",".join(dict.fromkeys(names))

    @property
    def measurements(self) -> list[str]:
        """Those that may be used. Of `auto`'s, a map may support only one."""
        return ["landmarks", "birdseye"] if self.measurement == "auto" else self.measurement.split(",")

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted name; `None` where it is derived."""
        return dict(flatten(self.model_dump()))

    def changed(self, values: Mapping[str, Any]) -> "Settings":
        """These settings with some values, by dotted name, replaced."""
        known = self.flat()
        nested = self.model_dump()
        for name, value in values.items():
            if name not in known:
                guess = difflib.get_close_matches(name, known, 1)
                raise CrossviewError(f"unknown setting {name!r}" + (f": did you mean {guess[0]!r}?" if guess else ""))
            group, _, last = name.rpartition(".")
            (nested[group] if group else nested)[last] = value
        try:
            return Settings.model_validate(nested)
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"]))
            raise CrossviewError(f"the setting {name} cannot be {problem['input']!r}: {problem['msg']}") from error

    def to_yaml(self) -> str:
        """A ROS parameter file that reproduces these settings."""
        values = {name: value for name, value in self.flat().items() if value is not None}
        return yaml.safe_dump({"/**": {"ros__parameters": values}}, sort_keys=False, allow_unicode=True)


def read_parameters(path: Path) -> dict[str, Any]:
    """The settings in a ROS parameter file, or in plain YAML, by their dotted names."""
    # A group whose lines are all commented out has no value.
    groups = {name for name, value in Settings() if isinstance(value, _Group)}
    values = {name: value for name, value in parameters_in(path).items() if value is not None or name not in groups}
    return {name: value for name, value in values.items() if name not in NODE_PARAMETERS}
