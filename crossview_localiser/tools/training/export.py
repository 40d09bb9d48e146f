"""A trained model to ONNX, checked against torch."""

import io
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from crossview_localiser.errors import CrossviewError
from crossview_localiser.inference.dense_channels import AERIAL_INPUTS, GROUND_INPUTS
from crossview_localiser.inference.model_folder import WEIGHTS, ModelCard, ModelFolder
from crossview_localiser.inference.networks.dinov2_head import FEATURES
from crossview_localiser.inference.networks.store import load_networks, save_networks
from crossview_localiser.inference.onnx_runtime import INPUT, OUTPUT, OnnxRuntime, Shapes
from crossview_localiser.io.files import write_atomically
from crossview_localiser.io.outputs import Outputs

_TOLERANCE = 1e-3  # of the output's largest value


def _shapes(card: ModelCard, name: str) -> tuple[tuple[int, ...], tuple[int, ...], dict[int, str]]:
    """The input that is traced, another that is tried, and the axes that may vary."""
    batch, sides = {0: "batch"}, {2: "height", 3: "width"}
    if card.patch:
        side, channels = int(card.patch["pixels"]), 3 if card.input == "rgb" else 1
        return (2, channels, side, side), (3, channels, side, side), batch
    if card.architecture == "dense":
        channels = GROUND_INPUTS if name == "ground" else AERIAL_INPUTS
        return (2, channels, 64, 96), (3, channels, 128, 64), batch | sides
    channels = FEATURES if card.architecture == "dinov2_head" else 3
    return (1, channels, 64, 96), (1, channels, 128, 64), sides


def export(run: Path, out: Path) -> float:
    """Write a model folder that every runtime can use. Returns the largest relative difference found."""
    source = ModelFolder.open(run)
    card, networks, worst = source.card, load_networks(source), 0.0
    names = [*(f"{name}.onnx" for name in networks), WEIGHTS, "model.json"]
    outputs = Outputs("export", [out / name for name in names], recognise=_is_of_a_model)
    with tempfile.TemporaryDirectory() as scratch:
        trial = ModelFolder(Path(scratch), card)
        for name, network in networks.items():
            graph, (traced, tried, free) = io.BytesIO(), _shapes(card, name)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                # The tracing exporter writes opset 17, which the ONNX Runtime of JetPack 6 reads.
                torch.onnx.export(
                    network,
                    (torch.rand(traced),),
                    graph,  # type: ignore[arg-type]
                    input_names=[INPUT],
                    output_names=[OUTPUT],
                    dynamic_axes={INPUT: free, OUTPUT: free},
                    opset_version=17,
                    dynamo=False,
                )
            write_atomically(trial.path / f"{name}.onnx", graph.getvalue())
            sample = np.random.default_rng(0).random(tried, np.float32)
            with torch.no_grad():
                expected = network(torch.from_numpy(sample)).numpy()
            actual = OnnxRuntime("cpu", 1).load(trial, name, Shapes(tried, tried, tried))(sample)
            worst = max(worst, float(np.abs(actual - expected).max() / np.abs(expected).max()))
        if not worst < _TOLERANCE:
            raise CrossviewError(f"the ONNX graph of {run} differs from torch by {worst:.2g}; nothing was written")
        save_networks(networks, card, trial.path)
        with outputs:
            for name in names:
                outputs.add(out / name, (trial.path / name).read_bytes())
    return worst


def _is_of_a_model(path: Path) -> bool:
    with suppress(CrossviewError):
        return bool(ModelFolder.open(path.parent))
    return False
