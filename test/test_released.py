"""What users stored with earlier releases opens whole. `released` holds what each release wrote."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

from crossview_localiser.io.last_pose import LastPoseFile
from crossview_localiser.io.pairs import PairSet
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.settings import Settings, read_parameters
from support import parts

RELEASED = Path(__file__).parent / "released" / "0.1.0"


@pytest.mark.parametrize("name", ["0.1.0/params.yaml", "0.2.0/params.yaml", "0.2.0/calibrated.yaml"])
def test_settings(name):
    stored = yaml.safe_load((RELEASED.parent / name).read_text())["/**"]["ros__parameters"]
    settings = Settings().changed(read_parameters(RELEASED.parent / name)).flat()
    assert {name: settings[name] for name in stored} == stored


def test_the_saved_pose(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(RELEASED / "cache"))
    last = LastPoseFile("/crossview/localiser", MapFrame(1000, 600, 0.005, (-2.5, -1.5, 0.0))).read()
    assert (last.pose, last.launch_id) == ((1.25, -0.5, 0.75), "a1")


@pytest.mark.parametrize(("kind", "ground", "aerial"), [("rgb", [0.25, 0.5], 0.5), ("mask", [1, 1], 0)])
def test_a_data_set(kind, ground, aerial):
    pairs = PairSet(RELEASED / "dataset", "train", kind)
    seen, mapped = pairs.batch(range(len(pairs)), pairs.geometry)
    assert_allclose(seen[:, 0, 30, 30], ground, atol=0.005)
    assert_allclose(mapped[:, :, 8:], aerial, atol=0.005)
    assert_allclose(seen[:, :, :8], -0.25)


@pytest.mark.parametrize("name", ["compact", "encoder", "dinov2_head"])
def test_a_model_folders_weights(name, tmp_path):
    """Weights are too large to keep, so `tensors.txt` lists their names, types and shapes."""
    pytest.importorskip("torch")
    from safetensors.numpy import save_file

    from crossview_localiser.inference.model_folder import ModelFolder
    from crossview_localiser.inference.networks.store import load_networks

    shutil.copy(RELEASED / name / "model.json", tmp_path)
    listed = [line.split() for line in (RELEASED / name / "tensors.txt").read_text().splitlines()]
    tensors = {key: np.full(list(map(int, shape)), 3, kind) for key, kind, *shape in listed}
    save_file(tensors, tmp_path / "weights.safetensors")
    loaded = load_networks(ModelFolder.open(tmp_path)).state_dict()
    assert all((loaded[key] == 3).all() for key in tensors)


def test_a_model_folders_graphs(tmp_path):
    """Stand-ins with the inputs and outputs that the release exported."""
    parser = pytest.importorskip("onnx.parser")
    head = '<ir_version: 8, opset_import: ["" : 17]> graph '
    segmenter = "(float[1,3,H,W] input) => (float[1,1,H,W] output) {output = ReduceMean<axes=[1]>(input)}"
    branch = "(float[N,1,64,64] input) => (float[N,4096] output) {output = Flatten(input)}"
    for name, graphs in (("compact", {"segmenter": segmenter}), ("encoder", {"ground": branch, "aerial": branch})):
        folder = shutil.copytree(RELEASED / name, tmp_path / name)
        for graph, text in graphs.items():
            (folder / f"{graph}.onnx").write_bytes(parser.parse_model(head + text).SerializeToString())
    chosen = parts(
        runtime="cpu",
        measurement="embedding",
        compact__model=str(tmp_path / "compact"),
        embedding__model=str(tmp_path / "encoder"),
    )
    assert_allclose(chosen.segmenter.chances(np.full((40, 50, 3), 255, np.uint8)), 1 / (1 + np.exp(-1)), atol=1e-5)
    assert (chosen.encoder.geometry.side, chosen.encoder.takes_rgb) == (10, False)
    assert chosen.encoder.aerial(np.ones((3, 1, 64, 64), np.float32)).shape == (3, 4096)
