"""Reading ROS 1 and ROS 2 bags without ROS, whole or cut short."""

import logging
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcap import records
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.files import natural_order

_log = logging.getLogger(__name__)
_MCAP_MAGIC = b"\x89MCAP0\r\n"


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
            self._sources = self._find_sources(path.parent if path.name == "metadata.yaml" else path)
            topics = self._open().topics
        except Exception as error:  # the readers' errors share no base class
            self.close()
            hint = "; 'rosbag reindex' mends a ROS 1 bag that was cut short" if "index" in str(error) else ""
            raise CrossviewError(f"cannot read the bag {path}: {error}{hint}") from error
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
                message = None
                with suppress(AnyReaderError):
                    message = reader.deserialize(raw, connection.msgtype)
                yield Record(connection.topic, received * 1e-9, message)
        except Exception as error:  # as above
            _log.warning("the bag %s is damaged (%s); using what came before", self.path, error)

    def _open(self) -> AnyReader:
        return self._stack.enter_context(AnyReader(self._sources, default_typestore=get_typestore(Stores.ROS2_HUMBLE)))

    def _find_sources(self, path: Path) -> list[Path]:
        parts = (
            [path]
            if path.is_file()
            else natural_order(p for p in path.iterdir() if p.suffix in (".mcap", ".db3", ".bag"))
        )
        whole = [self._mended(part) if part.suffix == ".mcap" and not _ends_well(part) else part for part in parts]
        metadata = path / "metadata.yaml"
        if whole == parts and metadata.is_file() and metadata.stat().st_size:
            return [path]
        if not parts:
            raise FileNotFoundError("it holds no metadata.yaml and no .mcap, .db3 or .bag file")
        return whole

    def _mended(self, part: Path) -> Path:
        """A temporary copy of every whole record of an MCAP file that a power loss left without its index."""
        copy = Path(self._stack.enter_context(tempfile.TemporaryDirectory())) / part.name
        schemas, channels, count = {}, {}, 0
        with part.open("rb") as source, copy.open("wb") as target:
            if source.read(len(_MCAP_MAGIC)) not in (_MCAP_MAGIC, b""):
                raise ValueError(f"{part.name} is not an MCAP file")
            source.seek(0)
            writer = Writer(target, compression=CompressionType.NONE)
            writer.start(profile="ros2")
            for record in _whole_records(source):
                if isinstance(record, records.Schema) and record.id not in schemas:
                    schemas[record.id] = writer.register_schema(record.name, record.encoding, record.data)
                elif isinstance(record, records.Channel) and record.id not in channels:
                    schema = schemas[record.schema_id]
                    channels[record.id] = writer.register_channel(
                        record.topic, record.message_encoding, schema, record.metadata
                    )
                elif isinstance(record, records.Message):
                    writer.add_message(channels[record.channel_id], record.log_time, record.data, record.publish_time)
                    count += 1
            writer.finish()  # type: ignore[no-untyped-call]
        _log.warning("%s was cut short; %d messages were recovered", part, count)
        return copy


def _whole_records(stream: Any) -> Iterator[records.McapRecord]:
    with suppress(Exception):  # whatever the torn end looks like, it is the end
        yield from StreamReader(stream).records


def _ends_well(path: Path) -> bool:
    with path.open("rb") as stream:
        stream.seek(max(len(_MCAP_MAGIC), path.stat().st_size - len(_MCAP_MAGIC)))
        return stream.read() == _MCAP_MAGIC
