"""Options that several commands share."""

import argparse
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crossview_localiser.errors import CrossviewError
from crossview_localiser.settings import Settings, read_parameters

if TYPE_CHECKING:
    from crossview_localiser.sensors.topics import Topics

    Commands = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = Any
_MAPS = "a GeoTIFF, an image with a world file, a YAML, or an OpenDroneMap project"
Run = Callable[[argparse.Namespace], None]


def command(commands: Commands, name: str, run: Run) -> argparse.ArgumentParser:
    """A subcommand whose help is the docstring of the function that runs it."""
    parser = commands.add_parser(name, help=(run.__doc__ or "").splitlines()[0], description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def positive(text: str) -> float:
    if not (value := finite(text)) > 0:
        raise ValueError(text)
    return value


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value


def natural(text: str) -> int:
    if (value := int(text)) < 0:
        raise ValueError(text)
    return value


def add_settings(parser: argparse.ArgumentParser, camera: bool = False) -> None:
    parser.add_argument("--params", type=Path, metavar="FILE", help="a ROS parameter file, or plain YAML")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="one setting; may be repeated")
    if camera:
        parser.add_argument("--camera", type=Path, metavar="YAML", help="a ROS, OpenCV or Kalibr calibration")


def settings_of(args: argparse.Namespace) -> Settings:
    return Settings().changed(given_settings(args))


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    values = read_parameters(args.params) if args.params else {}
    for assignment in args.set:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise CrossviewError(f"--set takes NAME=VALUE, not {assignment!r}")
        values[name.strip().removesuffix(":")] = value.strip()
    if getattr(args, "camera", None):
        values["camera.calibration"] = str(args.camera)
    return values


def add_map(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument("--map", type=Path, required=required, help=_MAPS)
    parser.add_argument("--map-rocks", type=Path, metavar="PNG", help="the map's rocks, in place of segmenting it")
    parser.add_argument("--dem", type=Path, help="an elevation model, as a GeoTIFF or a YAML")


def add_topics(parser: argparse.ArgumentParser) -> None:
    for topic, text in (("image", "once for each camera"), ("camera-info", "in the order of the cameras")):
        parser.add_argument(f"--{topic}-topic", action="append", default=[], metavar="TOPIC", help=text)
    for topic in ("odom", "imu"):
        parser.add_argument(f"--{topic}-topic", default="", metavar="TOPIC", help="where the bag has several")
    parser.add_argument("--gnss-topic", default="", metavar="TOPIC", help="NavSatFix, to narrow the search with")
    parser.add_argument("--tf-namespace", default="", metavar="NAME", help="where the bag has several rovers' TF")


def add_truth_topic(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--truth-topic", default="", metavar="TOPIC", help="of poses, odometry or NavSatFix in a bag")


def topics_of(args: argparse.Namespace) -> "Topics":
    from crossview_localiser.sensors.topics import Topics

    images, infos = (tuple(" ".join(names).split()) for names in (args.image_topic, args.camera_info_topic))
    return Topics(images, infos, args.odom_topic, args.imu_topic, args.tf_namespace, args.gnss_topic)


def show(values: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(values, indent=2, allow_nan=False))
        return
    for name, value in values.items():
        if isinstance(value, Mapping):
            print(f"{name}: " + ", ".join(f"{key} {_brief(item)}" for key, item in value.items()))
        else:
            print(f"{name}: {_brief(value)}")


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
