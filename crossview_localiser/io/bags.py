"""Reading ROS 1 and ROS 2 bags without ROS, whole or cut short."""

import logging
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zstandard
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.bag_files import readable_sources

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    kind: str  # the type without its package, such as `Image`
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
            topics = self._open().topics
        except Exception as error:  # the readers' errors share no base class
            self.close()
            raise CrossviewError(f"cannot read the bag {path}: {error}") from error
        self.topics = {
            name: Topic((topic.msgtype or "").rpartition("/")[2], topic.msgcount)
            for name, topic in topics.items()
            if topic.msgcount
        }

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
        reader = self._open()
        try:
            for connection, received, raw in reader.messages([c for c in reader.connections if c.topic in topics]):
                # Only metadata.yaml says that messages are compressed, and it is written when a recording ends.
                packed, message = reader.is2 and raw[:4] == zstandard.FRAME_HEADER, None
                with suppress(AnyReaderError, zstandard.ZstdError):
                    message = reader.deserialize(zstandard.decompress(raw) if packed else raw, connection.msgtype)
                yield Record(connection.topic, received * 1e-9, message)
        except Exception as error:  # as above
            _log.warning("the bag %s is damaged (%s); using what came before", self.path, error)

    def _open(self) -> AnyReader:
        return self._stack.enter_context(AnyReader(self._sources, default_typestore=get_typestore(Stores.ROS2_HUMBLE)))
