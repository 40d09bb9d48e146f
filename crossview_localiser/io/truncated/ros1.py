"""Recovering a ROS 1 bag that has no index, since its recording never ended."""

import bz2
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import lz4.frame
from rosbags.rosbag1 import Reader, ReaderError, Writer
from rosbags.rosbag1.reader import Header, RecordType, read_uint32
from rosbags.typesys.msg import normalize_msgtype

_MAGIC = b"#ROSBAG V2.0\n"
_DECOMPRESSORS = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}


def is_truncated(path: Path) -> bool:
    try:
        with Reader(path):
            return False
    except ReaderError:
        return True


def has_unknown_types(path: Path) -> bool:
    """ROS 1 has one way to define a type."""
    return False


def recover(path: Path, copy: Path) -> int:
    """Write every whole message to an indexed copy, and return how many there are."""
    by_number, by_topic, count = {}, {}, 0
    with path.open("rb") as source, Writer(copy) as writer:
        if source.read(len(_MAGIC)) not in (_MAGIC, b""):
            raise ValueError(f"{path.name} is not a ROS 1 bag")
        for header, body in _whole_records(source):
            if header.get_uint8("op") == RecordType.CONNECTION:
                topic, fields = header.get_string("topic"), Header.read(io.BytesIO(body))
                if topic not in by_topic:
                    kind, text, digest = map(fields.get_string, ("type", "message_definition", "md5sum"))
                    by_topic[topic] = writer.add_connection(topic, normalize_msgtype(kind), msgdef=text, md5sum=digest)
                by_number[header.get_uint32("conn")] = by_topic[topic]
            elif header.get_uint8("op") == RecordType.MSGDATA:
                writer.write(by_number[header.get_uint32("conn")], header.get_time("time"), body[4:])
                count += 1
    return count


def _whole_records(stream: Any) -> Iterator[tuple[Header, bytes]]:
    """Bodies keep their four bytes of length. An unfinished chunk says it has none, and its records just follow."""
    with suppress(Exception):  # whatever the truncated end looks like, it is the end
        while True:
            header, length = Header.read(stream), read_uint32(stream)
            body = stream.read(length)
            if header.get_uint8("op") == RecordType.CHUNK:
                if decompressor := _DECOMPRESSORS.get(header.get_string("compression")):
                    body = decompressor().decompress(body)
                yield from _whole_records(io.BytesIO(body))
            elif len(body) == length:
                yield header, length.to_bytes(4, "little") + body
