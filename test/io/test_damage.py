"""Damaged caches are misses, damaged pictures are refused, and the work that a file can ask for is bounded."""

import importlib
import os
import socket
import threading
import time
from pathlib import Path

import numba
import numpy as np
import pytest
from PIL import Image

from crossview_localiser.errors import CrossviewError
from crossview_localiser.inference.onnx_runtime import start_with_engines
from crossview_localiser.io.array_cache import load_array, store_array
from crossview_localiser.io.images import read_mask
from crossview_localiser.io.maps import read_map, write_map
from crossview_localiser.io.rock_maps import cached_rock_map, read_rock_map
from crossview_localiser.io.text import read_yaml
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap, RockMap
from crossview_localiser.pipeline.factory import Factory
from support.disk import full_disk

FRAME = MapFrame(300, 200, 0.05)
ROCKS = np.random.default_rng(0).random((20, 30)).repeat(10, axis=0).repeat(10, axis=1) > 0.8
AERIAL = AerialMap.from_image(np.zeros((200, 300, 3), np.uint8), FRAME)
DAMAGE = {
    "emptied": lambda content: b"",
    "halved": lambda content: content[: len(content) // 2],
    "overwritten": lambda content: content[:60] + b"\xff" * 40 + content[100:],
}


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "pgm", "webp"])
def test_a_picture_that_was_cut_short_is_refused(suffix, tmp_path):
    Image.fromarray(ROCKS * np.uint8(255)).save(path := tmp_path / f"rocks.{suffix}")
    assert read_rock_map(path, AERIAL).rock(0, 200).mean() == pytest.approx(255 * ROCKS.mean(), rel=0.01)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(CrossviewError, match=path.name):
        read_rock_map(path, AERIAL)
    with pytest.raises(CrossviewError, match=path.name):
        read_mask(path)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_rock_map_is_made_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    rocks = cached_rock_map(AERIAL, "a", lambda: RockMap.from_mask(ROCKS, FRAME))
    (file,) = tmp_path.rglob("*.npz")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert cached_rock_map(AERIAL, "a", lambda: rocks) is rocks
    assert np.array_equal(cached_rock_map(AERIAL, "a", None).rock_bits, rocks.rock_bits)


@pytest.mark.parametrize(("pattern", "damage"), [("*.nbi", "emptied"), ("*.nbi", "halved"), ("*.nbc", "halved")])
def test_a_damaged_kernel_is_compiled_again(pattern, damage, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    name = f"doubling_{pattern[2:]}_{damage}"
    (tmp_path / f"{name}.py").write_text("from crossview_localiser.kernels import kernel\nf = kernel(lambda x: 2 * x)")
    assert (module := importlib.import_module(name)).f(2) == 4
    (file,) = (tmp_path / "cache").rglob(pattern)
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    for hits in (0, 1):
        assert importlib.reload(module).f(3) == 6
        assert len(module.f.stats.cache_hits) == hits


def test_a_kernel_follows_a_constant_of_another_file_and_runs_on_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "factors.py").write_text("FACTOR = 2")
    source = "from factors import FACTOR\nfrom crossview_localiser.kernels import kernel\n"
    (tmp_path / "scaling.py").write_text(source + "f = kernel(lambda x: FACTOR * x)")
    assert (module := importlib.import_module("scaling")).f(5) == 10
    monkeypatch.setattr("factors.FACTOR", 3)
    with full_disk(10):
        assert importlib.reload(module).f(5) == 15


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CROSSVIEW_CACHE_GB", "35e-6")
    for age, name in enumerate("abc"):
        store_array("tiles", name, np.zeros(10_000, np.uint8))
        os.utime(next(tmp_path.rglob(f"{name}.npz")), (age, age))
    assert load_array("tiles", "a") is not None
    store_array("others", "d", np.zeros(10_000, np.uint8))
    assert sorted(path.stem for path in tmp_path.rglob("*.npz")) == ["a", "c", "d"]


def test_a_cache_with_no_room_is_one_warning_and_stops_only_prepare(crossview, rng, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(Factory, "warm_up", lambda _: None)  # it takes seconds, and keeps nothing of the map
    write_map(site := tmp_path / "map.yaml", rng.integers(0, 255, (200, 300, 3), np.uint8), FRAME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(site))
    for name in "ab":
        store_array("tiles", name, np.zeros(1))
    assert caplog.text.count("cannot write") == 1
    assert "cannot write" in crossview.refused("prepare", "--map", site)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CROSSVIEW_CACHE_GB", "0.0001")
    assert "raise CROSSVIEW_CACHE_GB" in crossview.refused("prepare", "--map", site)


def test_a_damaged_engine_is_built_again_by_one_of_two_nodes(tmp_path):
    engine, builds, sessions = tmp_path / "key" / "model.engine", [], []
    engine.parent.mkdir()
    engine.write_text("half")

    def start():
        if not engine.exists():
            builds.append(time.sleep(0.1))
            engine.write_text("whole")
        if engine.read_text() != "whole":
            raise CrossviewError("cannot deserialise")
        return "session"

    nodes = [
        threading.Thread(target=lambda: sessions.append(start_with_engines(engine.parent, "model", start)))
        for _ in range(2)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        for node in nodes:
            step(node)
    assert (sessions, len(builds)) == (["session"] * 2, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}, *a{n}]}}\n" for n in range(40)),
            "limit",
        ),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)), "30 levels"),
        ("a: &a [[1, *a]]", r"\*a inside itself"),
        ("a: " + "[" * 5000, "30 levels"),
        ("a: 1\n" + "#" * 1_000_000, "limit of 1 MB"),
        ("a: 2024-13-45", "not valid YAML"),
    ],
    ids=["merges", "chain", "loop", "nested", "long", "date"],
)
def test_yaml_that_asks_for_unbounded_work_is_refused(text, cause, tmp_path):
    (tmp_path / "file.yaml").write_text(text)
    with pytest.raises(CrossviewError, match=cause):
        read_yaml(tmp_path / "file.yaml", "map")


def test_ordinary_aliases_work_and_an_endless_file_does_not(tmp_path):
    (tmp_path / "file.yaml").write_text("a: &a {x: 010, y: 2}\nb: {<<: *a, y: 3}")
    assert read_yaml(tmp_path / "file.yaml", "map")["b"] == {"x": 10, "y": 3}
    with pytest.raises(CrossviewError, match="limit"):
        read_yaml(Path("/dev/zero"), "map")


def test_a_mosaic_is_read_only_from_files_of_this_machine(tmp_path):
    Image.fromarray(ROCKS * np.uint8(255)).save(tmp_path / "tile.png")
    mosaic = (
        '<VRTDataset rasterXSize="300" rasterYSize="200"><GeoTransform>0,0.05,0,10,0,-0.05</GeoTransform>'
        '<VRTRasterBand dataType="Byte"><SimpleSource><SourceFilename>{}</SourceFilename></SimpleSource>'
        "</VRTRasterBand></VRTDataset>"
    )
    (tmp_path / "map.vrt").write_text(mosaic.format(tmp_path / "tile.png"))
    assert np.array_equal(read_map(tmp_path / "map.vrt").rows(0, 200)[..., 0] > 0, ROCKS)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        (tmp_path / "map.vrt").write_text(mosaic.format(f"/vsicurl/http://127.0.0.1:{server.getsockname()[1]}/a.png"))
        with pytest.raises(CrossviewError, match="not a file on this machine"):
            read_map(tmp_path / "map.vrt")
        with pytest.raises(BlockingIOError):
            server.accept()
