"""Which of a bag's topics are the cameras, their calibrations, the odometry and the IMU."""

import logging
import re
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import PurePosixPath
from posixpath import commonpath

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.bags import Bag
from crossview_localiser.sensors.owners import Owners

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topics:
    """Empty names are found by type."""

    images: tuple[str, ...] = ()
    camera_infos: tuple[str, ...] = ()  # in the same order
    odom: str = ""
    imu: str = ""
    tf_namespace: str = ""
    gnss: str = ""  # never found by type, as it is often the truth
    transforms: tuple[str, ...] = ()  # always found, never asked for


def choose_topics(bag: Bag, wanted: Topics, base: str = "") -> Topics:
    def choose(option: str, name: str, candidates: list[str]) -> str:
        named = [
            topic for topic in candidates if topic.strip("/") in (name.strip("/"), f"{name.strip('/')}/compressed")
        ]
        if name and not named:
            raise CrossviewError(
                f"the bag {bag.path} has no {name} for --{option}; it has {', '.join(candidates) or 'none'}"
            )
        if not name and len(candidates) > 1:
            count = "one or more" if option == "image-topic" else "one"
            raise CrossviewError(f"the bag {bag.path} has {', '.join(candidates)}: choose {count} with --{option}")
        return min(named, key=len) if name else "".join(candidates)

    every = bag.of_kind("Image", "CompressedImage")
    images = tuple(choose("image-topic", name, every) for name in wanted.images if name)
    images = images or (choose("image-topic", "", camera_topics(bag)),)
    if not images[0]:
        raise CrossviewError(f"the bag {bag.path} has no camera image topic, only {', '.join(bag.topics) or 'nothing'}")
    if len(set(images)) < len(images) or len(wanted.camera_infos) > len(images):
        raise CrossviewError("give each --image-topic once, and at most one --camera-info-topic for each")
    owners = Owners(bag, images[0], wanted.tf_namespace)

    def sensor(option: str, name: str, kind: str, usual: str) -> str:
        """Of this rover's, the one with the usual name: that of the base itself, else the nearest to the camera."""
        if name:
            return choose(option, name, bag.of_kind(kind))
        ours = list(filter(owners.is_ours, bag.of_kind(kind)))
        if not ours and (others := ", ".join(bag.of_kind(kind))):
            _log.warning("not using %s, which is another rover's by its name: if it is not, give --%s", others, option)
        nearness = {topic: owners.nearness(topic.removesuffix(usual) + "/_") for topic in ours if topic.endswith(usual)}
        if len(ours) > 1 and (near := [topic for topic, depth in nearness.items() if depth >= 0]):
            return max(near, key=lambda topic: (_first_frame(bag, topic) == base, nearness[topic]))
        return choose(option, "", ours)

    def calibration(image: str, name: str) -> str:
        infos = bag.of_kind("CameraInfo")
        if not name:  # a camera's topics share a namespace
            infos = [info for info in infos if owners.shares_tf(info)]
            shared = {info: len(PurePosixPath(commonpath([f"/{info}", f"/{image}"])).parts) for info in infos}
            infos = [info for info in infos if shared[info] == max(shared.values())]
            infos = [info for info in infos if info.count("/") == min(other.count("/") for other in infos)]
        return choose("camera-info-topic", name, infos)

    return Topics(
        images,
        tuple(calibration(*pair) for pair in zip_longest(images, wanted.camera_infos, fillvalue="")),
        sensor("odom-topic", wanted.odom, "Odometry", "/odom"),
        sensor("imu-topic", wanted.imu, "Imu", "/imu/data"),
        wanted.tf_namespace,
        wanted.gnss and choose("gnss-topic", wanted.gnss, bag.of_kind("NavSatFix")),
        owners.transforms,
    )


def _first_frame(bag: Bag, topic: str) -> str:
    firsts = [record.message for record in islice(bag.read([topic]), 1) if record.message]
    return "".join(getattr(first, "child_frame_id", first.header.frame_id) for first in firsts).lstrip("/")


def camera_topics(bag: Bag) -> list[str]:
    """Without depth, the compressed twins of raw topics, and what the localiser itself published."""
    cameras = [
        topic
        for topic in bag.of_kind("Image", "CompressedImage")
        if not re.search(r"/(rock_mask\d?|overlay\d?(/compressed)?|aerial_(image|view))$", topic)
    ]
    cameras = [topic for topic in cameras if not (topic.endswith("/compressed") and topic[:-11] in cameras)]

    def is_depth(topic: str) -> bool:
        firsts = [record.message for record in islice(bag.read([topic]), 1)]
        described = "".join(getattr(first, "encoding", "") + getattr(first, "format", "") for first in firsts)
        return described.startswith(("16UC1", "32FC1")) or "compressedDepth" in described

    return cameras if len(cameras) == 1 else [topic for topic in cameras if not is_depth(topic)]
