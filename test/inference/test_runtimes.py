import logging
import shutil
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from crossview_localiser.errors import CrossviewError
from crossview_localiser.inference import onnx_runtime, runtime
from crossview_localiser.inference.model_folder import SHIPPED, ModelFolder
from crossview_localiser.inference.onnx_runtime import PROVIDERS, Shapes, padded_batch, provider_list
from support import parts, sketched, yard

SHAPES = Shapes((1, 1, 64, 64), (128, 1, 64, 64), (1024, 1, 64, 64))
no_gpu_build = pytest.mark.skipif(PROVIDERS["cuda"] in onnx_runtime.available_providers(), reason="this one has CUDA")


def test_torch_agrees_with_onnx_on_masks_and_on_patches_cut_on_its_own_device(rng):
    image, poses = next(yard().pictures())[1].image, sketched().site.frame.random_poses(1100, rng)
    chances, scores = [], []
    for name in ("cpu", "torch"):
        chosen = parts(runtime=name, measurement="embedding")
        chances.append(chosen.segmenter.chances(image))
        scores.append(chosen.measurements(sketched().site, 0.6)[0].observe(sketched().view(0)).log_likelihood(poses))
    assert_allclose(*chances, atol=0.02)
    assert np.quantile(np.abs(scores[0] - scores[1]), 0.99) < 0.05


@no_gpu_build
@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
def test_a_runtime_asked_for_by_name_is_never_replaced(name):
    with pytest.raises(CrossviewError, match=f"{PROVIDERS[name]}.*onnxruntime-gpu"):
        parts(runtime=name).embedder  # noqa: B018


@no_gpu_build
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_listed_but_does_not_start_is_caught_and_auto_says_so(monkeypatch, caplog):
    """ONNX Runtime itself then makes a CPU session without an error, as it does when CUDA's libraries are missing."""
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: list(PROVIDERS.values()))
    monkeypatch.setattr(runtime, "has_nvidia_device", lambda: True)
    with pytest.raises(CrossviewError, match="cuda"):
        parts(runtime="cuda").embedder  # noqa: B018
    with caplog.at_level(logging.INFO):
        chosen = parts()
        assert chosen.embedder
    assert chosen.runtime.name == "cpu"
    for said in ("building a TensorRT engine", "passing over tensorrt", "passing over cuda"):
        assert said in caplog.text


def test_an_onnx_runtime_that_falls_back_unasked_gives_its_reason_and_prints_nothing(monkeypatch, capsys):
    """As releases up to 1.22 do, whatever `enable_fallback` says."""
    import onnxruntime

    def falling_back(content, options, *_, real=onnxruntime.InferenceSession, **__):
        print("*** EP Error ***\nEP Error out of memory\nFalling back to ['CPUExecutionProvider'] and retrying.")
        return real(content, options, [PROVIDERS["cpu"]])

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: list(PROVIDERS.values()))
    monkeypatch.setattr(onnxruntime, "InferenceSession", falling_back)
    with pytest.raises(CrossviewError, match=r"on cuda: .*out of memory$"):
        parts(runtime="cuda").embedder  # noqa: B018
    assert not capsys.readouterr().out


def test_auto_runs_on_torch_where_there_is_no_onnx_runtime(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    chosen = parts()
    assert chosen.segmenter.chances(next(yard().pictures())[1].image).max() > 0.5
    assert chosen.runtime.name.startswith("torch")


def test_tensorrt_gets_explicit_profiles_and_a_cache_of_its_own_for_each_model():
    (_, first), (fallback, _) = provider_list("tensorrt", "one digest", SHAPES)
    assert (first["trt_fp16_enable"], first["trt_profile_max_shapes"]) == ("True", "input:1024x1x64x64")
    assert fallback == PROVIDERS["cuda"]
    assert (
        first["trt_engine_cache_path"] == provider_list("tensorrt", "one digest", SHAPES)[0][1]["trt_engine_cache_path"]
    )
    assert first["trt_engine_cache_path"] != provider_list("tensorrt", "another", SHAPES)[0][1]["trt_engine_cache_path"]


def test_gpu_batches_come_in_few_sizes():
    assert {len(padded_batch(np.ones((size, 2)), 48)) for size in range(1, 49)} == {1, 2, 4, 8, 16, 32, 48}


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("aerial.onnx", "cut short", "cannot run .*aerial.onnx"),
        ("model.json", '{"format_version": 2, "architecture": "small"}', "format_version"),
        ("model.json", '{"architecture": "compact"}', "holds a compact model"),
        ("model.json", '{"architecture": "small"}', "patch"),
    ],
)
def test_a_damaged_model_names_its_fault(file, content, cause, tmp_path):
    (shutil.copytree(SHIPPED / "encoder", tmp_path / "model") / file).write_text(content)
    with pytest.raises(CrossviewError, match=cause):
        parts(measurement="embedding", embedding__model=str(tmp_path / "model")).encoder  # noqa: B018


@pytest.mark.parametrize("name", ["birdseye", "compact", "encoder", "dinov2_head"])
def test_shipped_models_are_small_and_say_what_trained_them(name):
    assert ModelFolder.open(SHIPPED / name).card.command.startswith("crossview train")
    assert all(path.stat().st_size < 15e6 for path in (SHIPPED / name).iterdir())
