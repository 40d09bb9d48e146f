"""`crossview_localiser.Localiser`, as a script uses it."""

import re

import numpy as np
import pytest

from crossview_localiser import CrossviewError, Localiser
from crossview_localiser.io.bags import Bag
from crossview_localiser.io.images import write_image
from crossview_localiser.sensors.recording import Recording
from crossview_localiser.settings import Settings
from support import ROOT, distance, frames, yard

SCENARIO = yard()
DRIVE = SCENARIO.drive
MOUNT = {"camera.height": 0.6, "camera.pitch_deg": np.degrees(SCENARIO.mount.pitch), "camera.x": SCENARIO.mount.x}


@pytest.fixture(scope="module")
def images(drive):
    with Bag(drive / "bag") as bag:
        return [frame.pixels() for frame in Recording(bag, Settings()).frames()]


@pytest.fixture
def opened(drive):
    return lambda settings=MOUNT, **more: Localiser(drive / "map.yaml", drive / "camera.yaml", settings, **more)


def test_the_example_in_the_manual_gives_the_poses_of_replay(crossview, drive, tmp_path, monkeypatch, capsys):
    crossview("replay", drive / "bag", "--map", drive / "map.yaml", "--out", tmp_path / "demo")
    (tmp_path / "demo" / "drive").symlink_to(drive)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text())[1], {})
    printed, rows = [line.split() for line in capsys.readouterr().out.splitlines()], frames(tmp_path / "demo")
    assert [line[0] for line in printed] == [row["state"] for row in rows]
    poses = np.array([line[1:] for line in printed if line[0] == "tracking"], float)
    assert len(poses) > 10
    replayed = [[row["x"], row["y"], row["yaw"]] for row in rows if row["state"] == "tracking"]
    assert poses == pytest.approx(np.array(replayed, float), abs=5e-4)  # the mount is rounded on its way


def test_a_hint_a_reused_buffer_bad_input_and_a_restart_leave_the_drive_on_track(opened, images):
    buffer = np.empty_like(images[0])
    with opened(initial_pose=DRIVE.planar[0]) as localiser:
        for frame in range(4):
            buffer[:] = images[frame]
            with pytest.raises(CrossviewError):
                localiser.step(frame, buffer, odometry=(0, np.nan, 0))
            result = localiser.step(frame, buffer)
        assert (result.state, result.reason, result.guess) == ("tracking", "", result.pose)
        assert distance(result.pose, DRIVE.planar[30]) < min(0.08, 5 * np.sqrt(result.covariance[:2, :2].trace()))
        repeated = localiser.step(3, buffer)
        assert (repeated.pose, repeated.covariance, "out of step" in repeated.reason) == (None, None, True)
        localiser.restart(DRIVE.planar[120])
        results = [localiser.step(frame - 8, images[frame]) for frame in range(12, 15)]
        assert distance(results[-1].pose, DRIVE.planar[140]) < 0.08
    with pytest.raises(CrossviewError, match="closed"):
        localiser.step(7, buffer)


def test_locate_gives_what_the_command_gives(opened, images, crossview, drive, tmp_path):
    attitude = DRIVE.attitudes[50]
    with opened() as localiser:
        found = localiser.locate(images[5], attitude)
        assert localiser.locate(0 * images[5]).pose is None
    assert distance(found.pose, DRIVE.planar[50]) < 0.06
    write_image(tmp_path / "frame.png", images[5])
    arguments = ["--map", drive / "map.yaml", "--camera", drive / "camera.yaml", "--attitude", *attitude]
    arguments += [f"--set={name}={value}" for name, value in MOUNT.items()]
    said = crossview.json("locate", tmp_path / "frame.png", *arguments)
    assert said["poses"][0] == pytest.approx(vars(found.places[0]), abs=1e-4)


def test_bad_input_gets_one_line_that_names_the_cause(opened, images, drive):
    with opened() as localiser:
        for call, cause in (
            (lambda: Localiser("absent.tif", drive / "camera.yaml", MOUNT), "absent.tif does not exist"),
            (lambda: Localiser(drive / "map.yaml", settings=MOUNT), "calibration is not given"),
            (lambda: opened({}), "set camera.height"),
            (lambda: opened("absent.yaml"), "absent.yaml"),
            (lambda: opened(MOUNT | {"max_particle": 9}), "did you mean 'max_particles'"),
            (lambda: opened(MOUNT | {"camera.height": 0.001}), "implausible"),
            (lambda: opened(initial_pose=(1,)), "a hint is x, y"),
            (lambda: localiser.step(None, images[0]), "a stamp is a number"),
            (lambda: localiser.step(0, None), "an image is an array"),
            (lambda: localiser.step(0, images[0] / 255), "not of float64"),
            (lambda: localiser.step(0, images[0].transpose(2, 0, 1)), "grey or RGB"),
            (lambda: localiser.step(0, images[0][:0]), "640x0"),
            (lambda: localiser.step(0, images[0][:, :100]), "another shape"),
            (lambda: localiser.step(0, images[0], odometry=np.eye(4)), "odometry is x, y and yaw"),
            (lambda: localiser.step(0, images[0], attitude=(3, 12)), "in radians"),
            (lambda: localiser.locate(images[0], yaw="north"), "a yaw is a number"),
        ):
            with pytest.raises(CrossviewError, match=cause):
                call()
