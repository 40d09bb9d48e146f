"""Recovering an MCAP file that a power loss left without its end."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import lz4.frame
import zstandard
from mcap import records
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer

_MAGIC = b"\x89MCAP0\r\n"
_ENCODINGS = ("ros2msg", "ros2idl", "omgidl", "")


def is_truncated(path: Path) -> bool:
    with path.open("rb") as stream:
        stream.seek(max(len(_MAGIC), path.stat().st_size - len(_MAGIC)))
        return stream.read() != _MAGIC


def has_unknown_types(path: Path) -> bool:
    with path.open("rb") as stream:
        summary = SeekingReader(stream).get_summary()
    return any(schema.encoding not in _ENCODINGS for schema in (summary.schemas.values() if summary else ()))


def recover(path: Path, copy: Path) -> int:
    """Write every whole message to an indexed copy, and return how many there are."""
    schemas, channels, count = {0: 0}, {}, 0  # 0 stands for no schema
    with path.open("rb") as source, copy.open("wb") as target:
        if source.read(len(_MAGIC)) not in (_MAGIC, b""):
            raise ValueError(f"{path.name} is not an MCAP file")
        writer = Writer(target, compression=CompressionType.NONE)
        writer.start(profile="ros2")
        for record in _whole_records(source):
            if isinstance(record, records.Schema) and record.id not in schemas:
                definition = (record.encoding, record.data) if record.encoding in _ENCODINGS else ("", b"")
                schemas[record.id] = writer.register_schema(record.name, *definition)
            elif isinstance(record, records.Channel) and record.id not in channels:
                described = record.topic, record.message_encoding, schemas[record.schema_id], record.metadata
                channels[record.id] = writer.register_channel(*described)
            elif isinstance(record, records.Message):
                writer.add_message(channels[record.channel_id], record.log_time, record.data, record.publish_time)
                count += 1
        writer.finish()
    return count


def _whole_records(stream: Any) -> Iterator[records.McapRecord]:
    """Also from inside the last, truncated chunk, which may hold a minute of driving."""
    with suppress(Exception):  # whatever the truncated end looks like, it is the end
        while True:
            opcode, length = struct.unpack("<BQ", header := stream.read(9))
            body = stream.read(min(length, 1 << 31))
            if opcode == Opcode.CHUNK:
                yield from _whole_records(io.BytesIO(_chunk_content(body)))
            elif len(body) == length:
                yield next(StreamReader(io.BytesIO(header + body), skip_magic=True).records)


def _chunk_content(body: bytes) -> bytes:
    """A chunk starts with two times, a size and a checksum, then its compression's name and its length."""
    (name_length,) = struct.unpack_from("<I", body, 28)
    compression, content = body[32 : 32 + name_length], body[40 + name_length :]
    if compression == b"zstd":
        return zstandard.ZstdDecompressor().decompressobj().decompress(content)
    return bytes(lz4.frame.LZ4FrameDecompressor().decompress(content)) if compression == b"lz4" else content
