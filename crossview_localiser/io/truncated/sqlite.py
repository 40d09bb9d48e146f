"""Recovering a rosbag2 database that was cut short, or whose last messages are still in its journal."""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

_MAGIC = b"SQLite format 3\0"
_TABLES = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"  # not SQLite's own
_UNKNOWN = "FROM message_definitions WHERE encoding NOT IN ('ros2msg', 'ros2idl')"


def is_truncated(path: Path) -> bool:
    if _journals(path):
        return True
    try:
        with closing(_as_it_stands(path)) as database:
            database.execute("SELECT count(topic_id) FROM messages").fetchone()
    except sqlite3.DatabaseError:
        return True
    return False


def has_unknown_types(path: Path) -> bool:
    with closing(_as_it_stands(path)) as database, suppress(sqlite3.DatabaseError):  # older bags have no such table
        return bool(database.execute(f"SELECT 1 {_UNKNOWN}").fetchone())
    return False


def recover(path: Path, copy: Path) -> int:
    """Write every table, as far as it can be read, to a new database, and return the number of messages."""
    with path.open("rb") as stream:
        if not _MAGIC.startswith(stream.read(len(_MAGIC))):
            raise ValueError(f"{path.name} is not an SQLite file")
    scratch = copy.with_suffix(".truncated")  # SQLite applies a journal by writing to the database
    for file in (path, *_journals(path)):
        shutil.copyfile(file, f"{scratch}{file.name.removeprefix(path.name)}")
    count = 0
    with closing(sqlite3.connect(scratch)) as source, closing(sqlite3.connect(copy)) as target:
        with suppress(sqlite3.DatabaseError):  # wherever the damage begins, it is the end
            source.execute("PRAGMA writable_schema = ON")  # opens a file that is shorter than its header says
            tables = source.execute(_TABLES).fetchall()
            for name, creation in sorted(tables, key=lambda table: table[0] == "messages"):
                target.execute(creation)
                for row in source.execute(f'SELECT * FROM "{name}"'):
                    target.execute(f'INSERT INTO "{name}" VALUES ({", ".join("?" * len(row))})', row)
                    count += name == "messages"
        with suppress(sqlite3.OperationalError):
            target.execute(f"DELETE {_UNKNOWN}")
        if count:
            target.execute("CREATE INDEX timestamp_idx ON messages (timestamp)")
        target.commit()
    scratch.unlink()
    return count


def _as_it_stands(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)


def _journals(path: Path) -> list[Path]:
    beside = (path.with_name(f"{path.name}-{kind}") for kind in ("wal", "journal"))
    return [journal for journal in beside if journal.exists() and journal.stat().st_size]
