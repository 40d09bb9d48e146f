import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from rosbags.convert.converter import convert

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.io.bag_writer import write_bag
from crossview_localiser.io.bags import Bag
from crossview_localiser.sensors.recording import Recording
from crossview_localiser.sensors.topics import Topics, camera_topics
from crossview_localiser.settings import Settings


def record(path, seconds=range(1, 7), storage="mcap", cameras=("/camera",), side=16):
    rng = np.random.default_rng(0)
    with write_bag(path, storage) as bag:
        bag.mount(seconds[0], Mount(0.5, 0.3))
        for second in seconds:
            bag.odometry(second, np.array([0.1 * second, 0, 0]), np.array([0.1, 0, 0]))
            bag.camera_info(second, Camera.ideal(side, side, 1.5))
            for camera in cameras:
                bag.image(second, rng.integers(0, 255, (side, side, 3), np.uint8), "raw", camera)
    return path


def converted(source, target, compression, mode="file"):
    convert([source], target, "sqlite3", 8, compression, mode, None, None, (), (), (), ())
    return target


def stamps(path, topics=None):
    """Of the frames that have a picture, a calibration, a mount and odometry."""
    with Bag(path) as bag:
        recording, found = Recording(bag, Settings(), topics), []
        for frame in recording.frames():
            view = recording.rig.view(frame.stamp, frame.frame_id, frame.pixels()[..., 0] > 0)
            assert view.mount.height == 0.5
            assert recording.rig.odometry(frame.stamp).pose[0] == pytest.approx(0.1 * frame.stamp)
            found.append(frame.stamp)
        return found


@pytest.mark.parametrize(("storage", "suffix"), [("mcap", "*.mcap"), ("sqlite3", "*.db3")])
def test_a_folder_its_bare_file_and_a_folder_without_metadata(storage, suffix, tmp_path):
    bag = record(tmp_path / "day #2" / "mon sac é 100%41?", storage=storage)
    file = next(bag.glob(suffix))
    file.with_name(f"._{file.name}").write_bytes(b"\0\5\x16\7 Mac OS X")
    assert stamps(bag) == stamps(file) == stamps(bag / "metadata.yaml") == [1, 2, 3, 4, 5, 6]
    (bag / "metadata.yaml").unlink()
    assert stamps(bag) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("name", "compression", "mode"),
    [("ros1.bag", None, "file"), ("ros1.bag", "lz4", "file"), ("ros2", "zstd", "file"), ("ros2", "zstd", "message")],
)
def test_ros1_and_compressed_bags(name, compression, mode, tmp_path):
    assert stamps(converted(record(tmp_path / "source"), tmp_path / name, compression, mode)) == [1, 2, 3, 4, 5, 6]


def test_the_parts_of_a_split_bag(tmp_path):
    (tmp_path / "split").mkdir()
    for part, seconds in ((9, range(1, 4)), (10, range(4, 7))):
        shutil.copy(
            next(record(tmp_path / f"part{part}", seconds).glob("*.mcap")), tmp_path / "split" / f"bag_{part}.mcap"
        )
    assert stamps(tmp_path / "split") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("mode", ["file", "message"])
def test_a_compressed_bag_that_lost_its_metadata(mode, tmp_path):
    bag = converted(record(tmp_path / "source"), tmp_path / "bag", "zstd", mode)
    (bag / "metadata.yaml").unlink()
    assert stamps(bag) == stamps(next(bag.iterdir())) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("form", ["mcap", "sqlite3", "zstd", "ros1", "ros1 lz4"])
def test_a_bag_cut_short_gives_what_was_written_and_is_left_untouched(form, tmp_path):
    bag = record(tmp_path / "bag", range(1, 11), "sqlite3" if form == "sqlite3" else "mcap", side=300)
    if form == "zstd":
        bag = converted(bag, tmp_path / "packed", "zstd")
    if form.startswith("ros1"):
        bag = converted(bag, tmp_path / "ros1.bag", form[5:] or None).rename(tmp_path / "ros1.bag.active")
    file = bag if bag.is_file() else max(bag.iterdir(), key=lambda file: file.stat().st_size)
    file.write_bytes(cut := file.read_bytes()[: file.stat().st_size * 67 // 100])
    before = sorted(tmp_path.rglob("*"))
    assert stamps(bag) == [1, 2, 3, 4, 5, 6]
    assert (file.read_bytes(), sorted(tmp_path.rglob("*"))) == (cut, before)


def test_messages_that_are_still_in_a_databases_journal(tmp_path):
    file = next(record(tmp_path / "bag", storage="sqlite3").glob("*.db3"))
    with closing(sqlite3.connect(file)) as recorder:
        late = recorder.execute("SELECT * FROM messages WHERE timestamp > 3e9").fetchall()
        recorder.executescript("ANALYZE; DELETE FROM messages WHERE timestamp > 3e9; PRAGMA journal_mode = WAL")
        recorder.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", late)
        recorder.commit()
        shutil.copytree(file.parent, tmp_path / "unplugged")
    assert stamps(tmp_path / "unplugged") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("storage", "last"), [("mcap", "bag_1.mcap"), ("sqlite3", "bag_1.db3")])
def test_an_empty_last_part_costs_none_of_the_others(storage, last, tmp_path):
    (record(tmp_path / "bag", storage=storage) / last).touch()
    assert stamps(tmp_path / "bag") == [1, 2, 3, 4, 5, 6]


def test_several_cameras_are_listed_until_one_is_chosen(tmp_path):
    bag = record(tmp_path / "bag", cameras=("camera", "rear"))
    with pytest.raises(
        CrossviewError, match="/camera/image_raw, /rear/image_raw: choose one or more with --image-topic"
    ):
        stamps(bag)
    assert len(stamps(bag, Topics(("camera/image_raw",)))) == 6
    with pytest.raises(CrossviewError, match="has no /left"):
        stamps(bag, Topics(("/left",)))


def test_the_localisers_own_pictures_are_not_taken_for_cameras(tmp_path):
    own = ["rock_mask", "rock_mask2", "overlay", "overlay2", "overlay2/compressed", "aerial_view"]
    folder = record(tmp_path / "bag", storage="sqlite3", cameras=("camera", *(f"own{n}" for n in range(len(own)))))
    with closing(sqlite3.connect(file := next(folder.glob("*.db3")))) as database, database:
        for n, name in enumerate(own):
            database.execute("UPDATE topics SET name = ? WHERE name = ?", (f"/crossview/{name}", f"/own{n}/image_raw"))
    (folder / "metadata.yaml").unlink()
    with Bag(file) as bag:
        assert "/crossview/rock_mask" in bag.topics
        assert camera_topics(bag) == ["/camera/image_raw"]


def test_what_is_not_a_bag_or_has_no_camera(tmp_path):
    (tmp_path / "noise.mcap").write_bytes(b"this is something else")
    for path, cause in (
        ("absent", "does not exist"),
        ("noise.mcap", "not an MCAP"),
        (record(tmp_path / "blind", cameras=()), "no camera"),
    ):
        with pytest.raises(CrossviewError, match=cause):
            stamps(tmp_path / path)


def test_a_bag_appears_whole_or_not_at_all(tmp_path):
    with pytest.raises(KeyboardInterrupt), write_bag(tmp_path / "bag"):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    with pytest.raises(CrossviewError, match="exists already"):
        record(record(tmp_path / "bag"))
