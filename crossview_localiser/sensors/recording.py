"""A bag as a sequence of camera frames, with the rig brought up to each frame's time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath
from posixpath import commonpath

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.bags import Bag, Record
from crossview_localiser.io.images import message_pixels
from crossview_localiser.sensors.rig import Rig
from crossview_localiser.sensors.timeline import seconds
from crossview_localiser.settings import Settings

_LOOK_AHEAD = 1.0  # seconds of the other topics that are read past each image


@dataclass(frozen=True)
class Topics:
    """Empty names are found by type."""

    image: str = ""
    camera_info: str = ""
    odom: str = ""
    imu: str = ""


@dataclass(frozen=True, eq=False)
class Frame:
    record: Record

    @property
    def stamp(self) -> float:
        return (self.record.message and seconds(self.record.message.header.stamp)) or self.record.received

    @property
    def frame_id(self) -> str:
        return str(self.record.message.header.frame_id) if self.record.message else ""

    def pixels(self) -> Array:
        if self.record.message is None:
            raise CrossviewError("the image's message is damaged")
        return message_pixels(self.record.message)


class Recording:
    def __init__(self, bag: Bag, settings: Settings, wanted: Topics | None = None) -> None:
        self._bag, self.topics = bag, choose_topics(bag, wanted or Topics())
        self.rig = Rig(settings, self.topics.image)
        self._transforms = bag.of_kind("TFMessage", "tfMessage")

    def __len__(self) -> int:
        return self._bag.topics[self.topics.image].count

    def frames(self) -> Iterator[Frame]:
        # What does not change is known from the start, however late it was recorded.
        static = [topic for topic in self._transforms if topic.endswith("tf_static")]
        for record in self._bag.read(static):
            self._take(record)
        for record in self._bag.read({self.topics.camera_info} - {""}):
            self._take(record)
            if self.rig.is_calibrated:
                break
        others = self._bag.read({*self._transforms, self.topics.camera_info, self.topics.odom, self.topics.imu} - {""})
        waiting = next(others, None)
        for record in self._bag.read([self.topics.image]):
            while waiting and waiting.received <= record.received + _LOOK_AHEAD:
                self._take(waiting)
                waiting = next(others, None)
            yield Frame(record)

    def _take(self, record: Record) -> None:
        if record.message is None:
            return
        if record.topic == self.topics.camera_info:
            self.rig.add_camera_info(record.message)
        elif record.topic == self.topics.odom:
            self.rig.add_odometry(record.message)
        elif record.topic == self.topics.imu:
            self.rig.add_imu(record.message)
        else:
            self.rig.add_transforms(record.message, static=record.topic.endswith("tf_static"))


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
