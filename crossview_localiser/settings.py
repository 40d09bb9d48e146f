"""The one typed schema behind ROS parameters, `--params FILE` and `--set NAME=VALUE`."""

import difflib
import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic.fields import FieldInfo

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.parameters import flatten, parameters_in

RuntimeName = Literal["auto", "tensorrt", "cuda", "torch", "cpu"]
SegmenterName = Literal["compact", "llmdet_sam2", "sam2_grid", "dinov2"]
MeasurementName = Literal["embedding", "landmarks", "birdseye"]
Descriptor = Literal["learnt", "correlation", "sift", "surf", "freak", "phow"]
Channel = Literal["none", "intensity", "0", "45", "90", "135", "unpolarised"]
MAX_PARTICLES, MAX_CAMERAS = 100_000, 8
NODE_PARAMETERS: dict[str, tuple[Any, str]] = {
    "map": ("", "A map file or an OpenDroneMap project. Empty: wait for the aerial topics"),
    "map_rocks": ("", "A corrected rock map, in place of segmenting the map"),
    "dem": ("", "An elevation model"),
    "initial_pose": ("", 'A hint, "X Y YAW" in metres and radians'),
    "initial_fix": ("", 'A hint, "LATITUDE LONGITUDE" in degrees, and optionally the yaw'),
    "initial_yaw": ("", "A heading to start with, in radians"),
    "gnss_topic": ("", "NavSatFix, to narrow the search with. Empty: none"),
    "cameras": (1, "How many: the second's topics are image2, camera_info2 and rock_mask2"),
    "autostart": (True, "Configure and activate without a lifecycle manager"),
    "nav2": (False, "Answer to AMCL's node, topic and service names too"),
    "launch_id": ("", "Tells a respawn from a new launch"),
}
"""The nodes' inputs, with their defaults. They are not settings: the command line has options for those it needs."""
_LEAST_SIGMA = 1e-6  # the filter divides by its square
_OTHER_CAMERA = re.compile(rf"camera([2-{MAX_CAMERAS}])\.(\w+)")


def _setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default=default, description=description, **limits)


class _Group(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class CameraSettings(_Group):
    height: float | None = _setting(None, "Metres above the ground, in place of TF's", gt=0)
    pitch_deg: float | None = _setting(None, "Down, in place of TF's")
    roll_deg: float | None = _setting(None, "In place of TF's")
    yaw_deg: float | None = _setting(None, "To the left, in place of TF's")
    x: float | None = _setting(None, "Metres ahead of the base, in place of TF's")
    y: float | None = _setting(None, "Metres to its left, in place of TF's")
    calibration: str = _setting("", "A calibration file, in place of CameraInfo")
    focal_scale: float = _setting(1.0, "Multiplies the calibration's focal lengths", gt=0.2, lt=5)
    time_offset: float = _setting(0.0, "Seconds added to the images' stamps")
    rectified: bool | None = _setting(None, "Use the projection matrix and no distortion; by default if named _rect")
    model: Literal["calibrated", "equirectangular"] = _setting("calibrated", "The lens")
    polarisation: Channel = _setting("none", "What to make of a raw polarisation mosaic")
    ignore_mask: str = _setting("", "A PNG that is white on the rover's own body")
    working_size: int = _setting(640, "Frames are shrunk to this longest side", ge=64, le=1024)
    crop_deg: float = _setting(360.0, "Only this central field of view is used", gt=10, le=360)

    @field_validator("polarisation", mode="before")
    @classmethod
    def _angles_may_be_numbers(cls, value: object) -> str:
        return str(value)


class ModelSettings(_Group):
    model: str = _setting("", "A model folder; empty for the shipped one")


class EmbeddingSettings(ModelSettings):
    log10_base: float | None = _setting(None, "Weights are 10^(this x similarity)", gt=0, le=100)


class Dinov2Settings(ModelSettings):
    backbone: str = _setting("facebook/dinov2-small", "A hub name or a folder")


class Sam2Settings(_Group):
    model: str = _setting("facebook/sam2.1-hiera-tiny", "A hub name or a folder")


class LlmdetSettings(_Group):
    model: str = _setting("iSEE-Laboratory/llmdet_tiny", "A hub name or a folder")


class BirdseyeSettings(ModelSettings):
    descriptor: Descriptor = _setting("learnt", "How the flattened image is compared with the map")


class ConstantVelocitySettings(_Group):
    """Equation 6 of Holden et al."""

    step: float = _setting(0.25, "Metres an update", ge=0)
    step_sigma: float = _setting(0.1, "Metres", ge=_LEAST_SIGMA)
    turn_sigma_deg: float = _setting(15.0, "For each update", ge=_LEAST_SIGMA)


class BeliefSettings(_Group):
    max_risk: float = _setting(
        0.0025, "The odds of each kind of wrong place above which no pose is given", gt=0, lt=0.5
    )
    map_probability: float = _setting(
        0.007, "That a place which the search finds is right, before its view is weighed", gt=0, le=1
    )
    kidnap_probability: float = _setting(0.0006, "That the rover was carried off, at each keyframe", gt=0, lt=0.5)
    bad_view_probability: float = _setting(0.0005, "That a view does not show where the rover is", gt=0, lt=0.5)
    slip_probability: float = _setting(0.005, "That the wheels slip, and that they spin", gt=0, lt=0.3)
    hint_odds: float = _setting(1000.0, "For a fresh hint, against a look-alike elsewhere", ge=1)
    hint_lifetime: float = _setting(60.0, "Seconds after which a saved pose counts half", gt=0)
    look_alike_tolerance: float = _setting(0.25, "Scores that differ by less than this share are a tie", ge=0, lt=1)
    correlation_length: float = _setting(2.0, "Camera heights of driving that make a view new", gt=0)
    check_period: float = _setting(0.1, "Seconds between the frames that are weighed", ge=0)
    ample_ratio: float = _setting(30.0, "The log-likelihood ratio from which one measurement is used alone", gt=0)
    eager_laps: int = _setting(8, "Searches of the whole map in vain, before the effort falls", ge=0)
    max_hypotheses: int = _setting(8, "Tracks that are followed at once", ge=2, le=100)
    max_weak_hypotheses: int = _setting(3, "How many of them may be less likely than not", ge=0, le=100)


class GateSettings(_Group):
    max_yaw_sigma_deg: float = _setting(8.5, "No pose is given with a heading less sure than this", gt=0)
    coasting_factor: float = _setting(3.0, "Convergence radii to which a pose may spread on measured motion", ge=1)
    coasting_distance: float | None = _setting(
        None, "Metres that map -> odom may coast, also over ground that does not fit", ge=0
    )
    variance_factor: float = _setting(1.0, "Multiplies a track's covariance", ge=1)


class ImuSettings(_Group):
    absolute_heading: bool = _setting(False, "The IMU's yaw is from east, as a compass or a sun sensor gives it")


class HealthSettings(_Group):
    frozen_after: float = _setting(1.0, "Seconds of repeated pixels", gt=0)
    silent_after: float = _setting(5.0, "Seconds with no frame, or three frame periods if that is longer", gt=0)


class CalibrationSettings(_Group):
    error_probability: float = _setting(
        0.3, "That the tilt, the height or the focal length is off; 0 learns none", ge=0, lt=1
    )
    tilt_sigma_deg: float = _setting(4.0, "How far pitch and roll are off, if they are", ge=_LEAST_SIGMA, le=30)
    height_sigma: float = _setting(0.12, "The same as a share of the height", ge=_LEAST_SIGMA, le=1)
    focal_sigma: float = _setting(0.1, "The same as a share of the focal length", ge=_LEAST_SIGMA, le=1)


class Settings(_Group):
    format_version: Literal[1] = _setting(1, "Of the settings file")
    segmenter: SegmenterName = _setting("compact", "What finds the rocks")
    measurement: str = _setting("auto", "auto, or any of landmarks, birdseye and embedding, separated by commas")
    motion: Literal["auto", "odometry", "visual", "constant_velocity"] = _setting("auto", "The source of motion")
    filter: Literal["guided", "bootstrap"] = _setting("guided", "bootstrap is the plain filter of Holden et al.")
    runtime: RuntimeName = _setting("auto", "What runs the networks")
    threads: int = _setting(2, "For each process's networks and searches; at most its cores are used", ge=1, le=256)
    min_particles: int = _setting(200, "For each track, while the view is sharp", ge=10, le=MAX_PARTICLES)
    max_particles: int = _setting(1000, "For each track", ge=10, le=MAX_PARTICLES)
    random_seed: int = _setting(0, "Of the filter", ge=0)
    update_min_d: float | None = _setting(None, "Metres between keyframes; by default 0.4 camera heights", ge=0)
    update_min_a: float = _setting(0.15, "Radians of turning after which a frame is a keyframe", ge=0)
    update_min_period: float = _setting(0.0, "Seconds between keyframes, at least", ge=0)
    initial_sigma: float | None = _setting(None, "Metres of doubt in a hint", ge=_LEAST_SIGMA)
    initial_sigma_deg: float = _setting(10.0, "The doubt in a hint's heading", ge=_LEAST_SIGMA)
    global_frame_id: str = _setting("map", "The published frame", min_length=1)
    odom_frame_id: str = _setting("odom", "The odometry's frame", min_length=1)
    base_frame_id: str = _setting("base_link", "The rover's frame", min_length=1)
    datum: str = _setting("", '"X Y" in the map\'s coordinates, which becomes the origin of the published frame')
    two_d_mode: bool = _setting(True, "If false, poses carry height, roll and pitch")
    tf_broadcast: bool = _setting(True, "Publish map -> odom")
    transform_tolerance: float = _setting(1.0, "Seconds by which map -> odom is post-dated", ge=0)
    min_obstacle_size: float = _setting(0.1, "Metres across: smaller rocks are left out of obstacle_map", ge=0, le=100)
    camera: CameraSettings = CameraSettings()
    other_cameras: tuple[CameraSettings, ...] = Field(default=(), exclude=True)  # named camera2, camera3 and so on
    belief: BeliefSettings = BeliefSettings()
    gate: GateSettings = GateSettings()
    imu: ImuSettings = ImuSettings()
    health: HealthSettings = HealthSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    birdseye: BirdseyeSettings = BirdseyeSettings()
    constant_velocity: ConstantVelocitySettings = ConstantVelocitySettings()
    compact: ModelSettings = ModelSettings()
    dinov2: Dinov2Settings = Dinov2Settings()
    sam2: Sam2Settings = Sam2Settings()
    llmdet: LlmdetSettings = LlmdetSettings()

    @field_validator("datum", mode="before")
    @classmethod
    def _two_numbers(cls, value: object) -> str:
        return " ".join(map(repr, numbers_in(value, (0, 2), 'give "X Y" in metres')))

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

    @property
    def origin(self) -> tuple[float, ...]:
        """The datum's x and y."""
        return tuple(map(float, self.datum.split())) or (0.0, 0.0)

    @property
    def cameras(self) -> tuple[CameraSettings, ...]:
        return self.camera, *self.other_cameras

    @staticmethod
    def camera_name(source: int) -> str:
        """The group of a camera's settings. `source` counts from 0."""
        return f"camera{source + 1}" if source else "camera"

    def with_cameras(self, count: int) -> "Settings":
        """With settings for at least so many cameras."""
        if not 1 <= count <= MAX_CAMERAS:
            raise CrossviewError(f"there can be 1 to {MAX_CAMERAS} cameras, not {count}")
        more = (CameraSettings(),) * (count - len(self.cameras))
        return self.model_copy(update={"other_cameras": self.other_cameras + more})

    def of_camera(self, source: int) -> CameraSettings:
        """The defaults, for a camera that has no group."""
        return self.cameras[source] if source < len(self.cameras) else CameraSettings()

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted name; `None` where it is derived."""
        return dict(flatten(self._nested()))

    def field(self, name: str) -> FieldInfo:
        group, _, last = name.rpartition(".")
        model = self.camera if _OTHER_CAMERA.fullmatch(name) else getattr(self, group) if group else self
        return type(model).model_fields[last]

    def changed(self, values: Mapping[str, Any]) -> "Settings":
        """These settings with some values, by dotted name, replaced."""
        numbers = [int(other[1]) for name in values if (other := _OTHER_CAMERA.fullmatch(name))]
        wider = self.with_cameras(max(numbers, default=1))
        known, nested = wider.flat(), wider._nested()
        for name, value in values.items():
            if name not in known:
                guess = difflib.get_close_matches(name, known, 1)
                raise CrossviewError(f"unknown setting {name!r}" + (f": did you mean {guess[0]!r}?" if guess else ""))
            group, _, last = name.rpartition(".")
            (nested[group] if group else nested)[last] = value
        nested["other_cameras"] = [nested.pop(self.camera_name(n)) for n in range(1, len(wider.cameras))]
        try:
            return Settings.model_validate(nested)
        except ValidationError as error:
            problem = error.errors()[0]
            place = problem["loc"]
            place = (self.camera_name(int(place[1]) + 1), *place[2:]) if place[0] == "other_cameras" else place
            name = ".".join(map(str, place))
            raise CrossviewError(f"the setting {name} cannot be {problem['input']!r}: {problem['msg']}") from error

    def _nested(self) -> dict[str, Any]:
        return self.model_dump() | {self.camera_name(n): each.model_dump() for n, each in enumerate(self.cameras)}

    def to_yaml(self, names: Collection[str] | None = None) -> str:
        """A ROS parameter file that reproduces these settings, or only those that are named."""
        kept = self.flat().keys() if names is None else {"format_version", *names}
        values = {name: value for name, value in self.flat().items() if value is not None and name in kept}
        return yaml.safe_dump({"/**": {"ros__parameters": values}}, sort_keys=False, allow_unicode=True)


def numbers_in(value: Any, counts: tuple[int, ...], advice: str) -> list[float]:
    """From a list, or from text in which spaces or commas part them. Raises a `ValueError` of `advice`."""
    try:
        words = value.strip("[]").replace(",", " ").split() if isinstance(value, str) else value
        numbers = [float(word) for word in words]
    except (TypeError, ValueError):
        numbers = [math.nan]
    if len(numbers) not in counts or not all(map(math.isfinite, numbers)):
        raise ValueError(advice)
    return numbers


def read_parameters(path: Path) -> dict[str, Any]:
    """The settings in a ROS parameter file, or in plain YAML, by their dotted names."""
    # A group whose lines are all commented out has no value.
    groups = {name for name, value in Settings() if isinstance(value, _Group)}
    values = {name: value for name, value in parameters_in(path).items() if value is not None or name not in groups}
    return {name: value for name, value in values.items() if name not in (*NODE_PARAMETERS, "use_sim_time")}
