"""Reading ROS 1 and ROS 2 bags without ROS, whole or cut short."""

import heapq
import logging
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.bag_files import readable_sources

_log = logging.getLogger(__name__)
_TF = "tf2_msgs/msg/TFMessage"


@dataclass(frozen=True)
class Topic:
    kind: str  # a standard type without its package, such as `Image`
    count: int


@dataclass(frozen=True)
class Record:
    topic: str
    received: float
    message: Any  # `None` where it could not be decoded


class Bag:
    """A rosbag2 folder, a bare `.mcap` or `.db3`, a ROS 1 `.bag`, or a folder of the parts of any of them."""

    def __init__(self, path: Path) -> None:
        self.path, self._stack = path, ExitStack()
        if not path.exists():
            raise CrossviewError(f"the bag {path} does not exist")
        try:
            self._sources = readable_sources(path, Path(self._stack.enter_context(tempfile.TemporaryDirectory())))
            is_ros1 = self._sources[0].suffix == ".bag"
            self._reader: Any = rosbag1.Reader if is_ros1 else rosbag2.Reader
            connections = [connection for reader in self._open() for connection in reader.connections]
        except Exception as error:  # the readers' errors share no base class
            self.close()
            raise CrossviewError(f"cannot read the bag {path}: {error}") from error
        # The messages that we read are alike in every distribution, and a stranger's definition may not even parse.
        store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
        store.register({} if _TF in store.types else {_TF: get_typestore(Stores.ROS2_HUMBLE).fielddefs[_TF]})
        self._decode = (
            store.deserialize_ros1 if is_ros1 else lambda raw, kind: store.deserialize_cdr(_unpacked(raw), kind)
        )
        self.topics: dict[str, Topic] = {}
        for connection in connections:
            if connection.msgcount:
                kind, before = _standard(connection.msgtype), self.topics.get(connection.topic, Topic("", 0))
                name = kind.rpartition("/")[2] if kind in store.types else kind
                self.topics[connection.topic] = Topic(name, before.count + connection.msgcount)

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name, topic in self.topics.items() if topic.kind in kinds]

    def read(self, topics: Collection[str]) -> Iterator[Record]:
        """In the order received. Each call reads on its own, so several can run side by side."""
        if not topics:
            return
        try:
            parts = [
                reader.messages(wanted)
                for reader in self._open()
                if (wanted := [connection for connection in reader.connections if connection.topic in topics])
            ]
            for connection, received, raw in heapq.merge(*parts, key=lambda entry: entry[1]):
                message = None
                with suppress(Exception):  # a damaged message fails in whatever way its bytes lead to
                    message = self._decode(raw, _standard(connection.msgtype))
                yield Record(connection.topic, received * 1e-9, message)
        except Exception as error:  # as above
            _log.warning("the bag %s is damaged (%s); using what came before", self.path, error)

    def _open(self) -> list[Any]:
        return [self._stack.enter_context(self._reader(source)) for source in self._sources]


def _standard(kind: str) -> str:
    return _TF if kind == "tf/msg/tfMessage" else kind


def _unpacked(raw: bytes) -> bytes:
    """Only metadata.yaml says that messages are compressed, and it is written when a recording ends."""
    return zstandard.decompress(raw) if raw[:4] == zstandard.FRAME_HEADER else raw
