import numpy as np
import pytest

from crossview_localiser.io.bag_writer import write_bag
from crossview_localiser.io.maps import write_map
from crossview_localiser.settings import read_parameters
from support import yard

SCENARIO = yard()


@pytest.fixture(scope="module")
def unmounted(tmp_path_factory):
    """A bag with no TF."""
    path, drive = tmp_path_factory.mktemp("unmounted") / "bag", SCENARIO.drive
    with write_bag(path, "sqlite3") as bag:
        for first, picture in SCENARIO.pictures():
            bag.camera_info(drive.stamps[first], SCENARIO.camera)
            bag.image(drive.stamps[first], picture.image, "jpeg")
            for tick in range(first, first + 10):
                bag.odometry(drive.stamps[tick], drive.odometry[tick], drive.velocities[tick])
    return path


def test_a_mount_is_found_from_nothing_and_the_drive_then_tracks(crossview, unmounted, drive, tmp_path):
    (own := tmp_path / "own.yaml").write_text("min_obstacle_size: 0.3\ntf_broadcast: true")
    crossview("calibrate", unmounted, "--map", drive / "map.yaml", "--params", own, "--out", tmp_path / "rover.yaml")
    found = read_parameters(tmp_path / "rover.yaml")
    others = {name: value for name, value in found.items() if not name.startswith("camera.")}
    assert others == {"format_version": 1, "min_obstacle_size": 0.3, "tf_broadcast": True}
    assert "camera.working_size" not in found
    assert found["camera.height"] == pytest.approx(SCENARIO.mount.height, rel=0.06)
    assert found["camera.pitch_deg"] == pytest.approx(np.degrees(SCENARIO.mount.pitch), abs=1.5)
    crossview("replay", unmounted, "--map", drive / "map.yaml", "--params", tmp_path / "rover.yaml", "--out", tmp_path)
    scores = crossview.json("evaluate", tmp_path / "poses.tum", drive / "truth" / "poses.tum")
    assert scores["poses"] >= 14
    assert scores["median_m"] < 0.06


def test_a_mirrored_map_is_named(crossview, drive, tmp_path):
    write_map(tmp_path / "map.yaml", SCENARIO.aerial.image[::-1].copy(), SCENARIO.frame)
    said = crossview.refused("calibrate", drive / "bag", "--map", tmp_path / "map.yaml", "--out", tmp_path / "a.yaml")
    assert "mirror image" in said
    assert not (tmp_path / "a.yaml").exists()
