"""Commands replace only their own results, whole or not at all, and leave nothing elsewhere."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.calibration import write_calibration
from crossview_localiser.io.images import encode, read_pixels, write_image
from crossview_localiser.io.maps import write_map
from crossview_localiser.io.outputs import Outputs
from crossview_localiser.io.trajectories import write_tum
from crossview_localiser.maps.frame import MapFrame
from support import yard
from support.disk import full_disk


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """Each command's arguments, its --out within a folder, and the files that it writes there."""
    given, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    yard(seconds=2).write(given)
    write_image(given / "photos" / "a.png", photo := rng.integers(0, 255, (120, 160, 3), np.uint8))
    shutil.copy(given / "map.png", given / "photos" / "b.png")
    write_calibration(given / "lens.yaml", Camera.ideal(160, 120, 1.2))
    write_map(given / "small.yaml", yard().aerial.image, MapFrame(*yard().aerial.image.shape[1::-1], 0.02))
    write_image(given / "frames" / "0.png", photo)
    write_tum(track := given / "track.tum", Trajectory.from_planar(np.arange(5.0), rng.random((5, 3))))
    (given / "markers.csv").write_text("u,v,x,y\n20,100,0,0\n140,100,3,0\n130,20,3,2\n30,20,0,2")
    rocks = ["--map-rocks", given / "truth" / "map_rocks.png", "--masks", given / "truth" / "masks"]
    replay = ["replay", given / "bag", "--map", given / "map.yaml", *rocks, "--set=measurement=landmarks"]
    rectify = ["map", "rectify", given / "photos" / "a.png", "--markers", given / "markers.csv", "--resolution=0.02"]
    footage = ["import", given / "frames", "--camera", given / "lens.yaml"]
    return {
        "replay": (replay, ".", ["poses.tum", "smoothed.tum", "frames.csv", "params.yaml", "report.html"]),
        "rectify": (rectify, "site.yml", ["site.yml", "site.png"]),
        "segment": (["segment", given / "photos"], ".", ["a.png", "b.png"]),
        **{
            kind: (["compare", track, "--truth", track], f"plot.{kind}", [f"plot.{kind}"])
            for kind in ("png", "svg", "pdf")
        },
        "rocks": (["map", "rocks", given / "small.yaml"], "rocks.tif", []),
        "mcap": (footage, "bag", []),
        "sqlite": ([*footage, "--storage=sqlite3"], "bag", []),
    }


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["replay", "rectify", "segment", "png", "svg", "pdf"])
def test_only_a_commands_own_untouched_results_are_replaced(name, commands, crossview, tmp_path):
    arguments, out, files = commands[name]
    arguments = [*arguments, "--out", tmp_path / out]
    for file in files:
        (tmp_path / file).write_text("mine")
        assert f"{file} is not as" in crossview.refused(*arguments)
        assert list(contents(tmp_path).values()) == [b"mine"]
        (tmp_path / file).unlink()
    crossview(*arguments)
    crossview(*arguments)
    assert {str(path) for path in contents(tmp_path)} == set(files)
    for file in files:
        ours = (tmp_path / file).read_bytes()
        (tmp_path / file).write_bytes(ours + b"# a note\n")
        edited = contents(tmp_path)
        assert "may be yours" in crossview.refused(*arguments)
        assert contents(tmp_path) == edited
        (tmp_path / file).write_bytes(ours)


def test_look_alikes_of_our_results_are_kept(commands, crossview, tmp_path):
    (tmp_path / "a.png").write_bytes(encode(np.eye(120, 160, dtype=bool)))
    assert "a.png is not as" in crossview.refused(*commands["segment"][0], "--out", tmp_path)
    write_map(tmp_path / "site.yml", np.zeros((20, 20, 3), np.uint8), MapFrame(20, 20, 0.1))
    assert "site.yml is not as" in crossview.refused(*commands["rectify"][0], "--out", tmp_path / "site.yml")
    crossview(*commands["png"][0], "--out", tmp_path / "other" / "a.png")
    assert "crossview segment" in crossview.refused(*commands["segment"][0], "--out", tmp_path / "other")
    Image.open(tmp_path / "other" / "a.png").verify()
    assert read_pixels(tmp_path / "other" / "a.png").shape[:2] == (880, 1210)


@pytest.mark.parametrize("name", ["replay", "rectify", "segment", "svg", "rocks", "mcap", "sqlite"])
def test_a_full_disk_leaves_the_old_results_or_none(name, commands, crossview, tmp_path):
    arguments, out, files = commands[name]
    crossview(*arguments, "--out", tmp_path / "old" / out)
    old = contents(tmp_path)
    for folder in ("new", "old")[: 1 + bool(files)]:
        with full_disk(max(map(len, old.values())) // 2):
            said = crossview.refused(*arguments, "--out", tmp_path / folder / out)
        assert f"cannot write {tmp_path / folder}" in said
        assert ".partial" not in said
        assert contents(tmp_path) == old


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    outputs = Outputs("replay", [path := tmp_path / "params.yaml"])
    path.write_text("mine")
    with pytest.raises(CrossviewError, match="may be yours"), outputs:
        outputs.add(path, "ours")
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_an_out_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    (tmp_path / "run").write_text("mine")
    with pytest.raises(CrossviewError, match="run is not a folder"):
        Outputs("replay", [tmp_path / "run" / "first" / "poses.tum"])


def test_a_replay_leaves_nothing_in_an_empty_home_but_our_cache(commands, tmp_path):
    for name in ("home", "scratch"):
        (tmp_path / name).mkdir()
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR") if name in os.environ}
    environment = kept | {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "scratch")}
    arguments = [*map(str, commands["replay"][0][:4]), "--out=out"]
    subprocess.run([sys.executable, "-m", "crossview_localiser", *arguments], cwd=tmp_path, env=environment, check=True)
    made = {"/".join(path.relative_to(tmp_path).parts[:3]) for path in tmp_path.glob("[hs]*/**/*")}
    assert made == {"home/.cache", "home/.cache/crossview_localiser"}


@pytest.mark.parametrize(("chosen", "expected"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_telemetry_is_off_before_any_library_is_imported_unless_the_user_chose(chosen, expected):
    script = (
        "import os, sys, crossview_localiser; assert not {'onnxruntime', 'numba', 'matplotlib'} & sys.modules.keys();"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], os.environ['HF_HUB_DISABLE_TELEMETRY'])"
    )
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name} | chosen
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split() == [
        expected,
        "1",
    ]
