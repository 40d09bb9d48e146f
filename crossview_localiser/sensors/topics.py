"""Which of a bag's topics are the camera, its calibration, the odometry and the IMU."""

from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath
from posixpath import commonpath

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.bags import Bag


@dataclass(frozen=True)
class Topics:
    """Empty names are found by type."""

    image: str = ""
    camera_info: str = ""
    odom: str = ""
    imu: str = ""


def choose_topics(bag: Bag, wanted: Topics) -> Topics:
    def choose(option: str, name: str, candidates: list[str], usual: str = "") -> str:
        named = [
            topic for topic in candidates if topic.strip("/") in (name.strip("/"), f"{name.strip('/')}/compressed")
        ]
        if name and not named:
            raise CrossviewError(
                f"the bag {bag.path} has no {name} for --{option}; it has {', '.join(candidates) or 'none'}"
            )
        if not name and len(candidates) > 1 and usual not in candidates:
            raise CrossviewError(f"the bag {bag.path} has {', '.join(candidates)}: choose one with --{option}")
        return min(named, key=len) if name else usual if usual in candidates else "".join(candidates)

    images = bag.of_kind("Image", "CompressedImage")
    image = choose("image-topic", wanted.image, images if wanted.image else _cameras(bag, images))
    if not image:
        raise CrossviewError(f"the bag {bag.path} has no camera image topic, only {', '.join(bag.topics) or 'nothing'}")
    infos = bag.of_kind("CameraInfo")
    if not wanted.camera_info:  # a camera's topics share a namespace
        shared = {info: len(PurePosixPath(commonpath([f"/{info}", f"/{image}"])).parts) for info in infos}
        infos = [info for info in infos if shared[info] == max(shared.values())]
        infos = [info for info in infos if info.count("/") == min(other.count("/") for other in infos)]
    return Topics(
        image,
        choose("camera-info-topic", wanted.camera_info, infos),
        choose("odom-topic", wanted.odom, bag.of_kind("Odometry"), "/odom"),
        choose("imu-topic", wanted.imu, bag.of_kind("Imu"), "/imu/data"),
    )


def _cameras(bag: Bag, images: list[str]) -> list[str]:
    """Without depth, the compressed twins of raw topics, and what the localiser itself published."""
    cameras = [topic for topic in images if not topic.endswith(("/rock_mask", "/overlay", "/aerial_image"))]
    cameras = [topic for topic in cameras if not (topic.endswith("/compressed") and topic[:-11] in cameras)]

    def is_depth(topic: str) -> bool:
        firsts = [record.message for record in islice(bag.read([topic]), 1)]
        described = "".join(getattr(first, "encoding", "") + getattr(first, "format", "") for first in firsts)
        return described.startswith(("16UC1", "32FC1")) or "compressedDepth" in described

    return cameras if len(cameras) == 1 else [topic for topic in cameras if not is_depth(topic)]
