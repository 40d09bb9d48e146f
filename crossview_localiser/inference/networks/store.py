"""Networks into and out of model folders."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from crossview_localiser.errors import CrossviewError
from crossview_localiser.inference.model_folder import WEIGHTS, ModelCard, ModelFolder
from crossview_localiser.inference.networks.compact import CompactNetwork
from crossview_localiser.inference.networks.dense import DenseBranch
from crossview_localiser.inference.networks.dinov2_head import Dinov2Head
from crossview_localiser.inference.networks.small_encoder import SmallBranch
from crossview_localiser.inference.networks.transgeo import TransGeoBranch
from crossview_localiser.io.files import read_bytes, write_atomically


def build(card: ModelCard, pretrained: str | None = None) -> nn.ModuleDict:
    """A model's graphs, by the names of their ONNX files."""
    if card.architecture == "dinov2_head":
        return nn.ModuleDict({"head": Dinov2Head()})
    if card.architecture == "compact":
        return nn.ModuleDict({"segmenter": CompactNetwork(pretrained is not None)})
    if card.architecture == "dense":
        return nn.ModuleDict({"ground": DenseBranch(ground=True), "aerial": DenseBranch(ground=False)})
    pixels = int(card.patch["pixels"])
    if card.architecture == "small":
        channels = 3 if card.input == "rgb" else 1
        return nn.ModuleDict({name: SmallBranch(channels, pixels) for name in ("ground", "aerial")})
    return nn.ModuleDict({name: TransGeoBranch(pixels, pretrained) for name in ("ground", "aerial")})


def load_networks(folder: ModelFolder) -> nn.ModuleDict:
    networks = build(folder.card)
    try:
        networks.load_state_dict(load(read_bytes(folder.path / WEIGHTS, "weights")))
    except (SafetensorError, RuntimeError) as error:
        raise CrossviewError(f"{folder.path / WEIGHTS} does not hold a {folder.card.architecture} model") from error
    return networks.eval()


def save_networks(networks: nn.ModuleDict, card: ModelCard, path: Path) -> ModelFolder:
    write_atomically(path / WEIGHTS, save({name: t.contiguous() for name, t in networks.state_dict().items()}))
    folder = ModelFolder(path, card)
    folder.write_card()
    return folder
