"""A bag as a sequence of camera frames, with the rig brought up to each frame's time."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.bags import Bag, Record
from crossview_localiser.io.image_messages import message_pixels
from crossview_localiser.sensors.rig import Rig
from crossview_localiser.sensors.timeline import seconds
from crossview_localiser.sensors.topics import Topics, choose_topics
from crossview_localiser.settings import Settings
from crossview_localiser.threads import in_background

_LOOK_AHEAD = 1.0  # seconds of the other topics that are read past each image


@dataclass(frozen=True, eq=False)
class Frame:
    record: Record
    source: int  # which camera
    time_offset: float

    @property
    def stamp(self) -> float:
        given = self.record.message and seconds(self.record.message.header.stamp)
        return float(given + self.time_offset if given else self.record.received)

    @property
    def frame_id(self) -> str:
        return str(self.record.message.header.frame_id) if self.record.message else ""

    def pixels(self) -> Array:
        return self.decoding.result()

    @cached_property
    def decoding(self) -> Future[Array]:
        return in_background(self._decode)

    def _decode(self) -> Array:
        if self.record.message is None:
            raise CrossviewError("the image's message is damaged")
        return message_pixels(self.record.message)


class Recording:
    def __init__(self, bag: Bag, settings: Settings, wanted: Topics | None = None) -> None:
        self._bag, self.topics = bag, choose_topics(bag, wanted or Topics(), settings.base_frame_id)
        self.rig = Rig(settings, self.topics.images)

    def __len__(self) -> int:
        return sum(self._bag.topics[image].count for image in self.topics.images)

    def has_mount_on_tf(self, source: int) -> bool:
        own = (frame for frame in self.frames() if frame.source == source)
        return any(self.rig.links(frame.frame_id, frame.stamp) for frame in islice(own, 30))

    def frames(self, decode_ahead: bool = False) -> Iterator[Frame]:
        """Of all the cameras, in the order of recording. With `decode_ahead`, each while the one before is in use."""
        topics = self.topics
        # What does not change is known from the start, however late it was recorded.
        for record in self._bag.read([topic for topic in topics.transforms if topic.endswith("tf_static")]):
            self._take(record)
        for info, lens in zip(topics.camera_infos, self.rig.lenses, strict=True):
            for record in self._bag.read({info} - {""}):
                self._take(record)
                if lens.is_calibrated:
                    break
        others = self._bag.read({*topics.transforms, *topics.camera_infos, topics.odom, topics.imu, topics.gnss} - {""})
        waiting = next(others, None)
        for frame, following in pairwise(chain(map(self._frame, self._bag.read(topics.images)), [None])):
            assert frame
            if decode_ahead and following:
                _ = following.decoding
            while waiting and waiting.received <= frame.record.received + _LOOK_AHEAD:
                self._take(waiting)
                waiting = next(others, None)
            yield frame

    def _frame(self, record: Record) -> Frame:
        source = self.topics.images.index(record.topic)
        return Frame(record, source, self.rig.settings.cameras[source].time_offset)

    def _take(self, record: Record) -> None:
        if record.message is None:
            return
        if record.topic in self.topics.camera_infos:
            for info, lens in zip(self.topics.camera_infos, self.rig.lenses, strict=True):
                if info == record.topic:
                    lens.add_info(record.message)
        elif record.topic == self.topics.odom:
            self.rig.add_odometry(record.message)
        elif record.topic == self.topics.imu:
            self.rig.add_imu(record.message)
        elif record.topic == self.topics.gnss:
            self.rig.gnss.add(record.message)
        else:
            self.rig.add_transforms(record.message, static=record.topic.endswith("tf_static"))
