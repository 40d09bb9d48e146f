"""The state of a training on disk, from which the same command carries on."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import nn

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.files import write_atomically

_CHECKPOINT = "checkpoint.safetensors"


def claim(out: Path) -> None:
    """Refuse a folder whose model no training left there, so that none is ever replaced by mistake."""
    if (out / "model.json").exists() and not (out / _CHECKPOINT).exists():
        raise CrossviewError(f"{out} holds a model already: train into another --out")


def save_checkpoint(model: nn.Module, optimiser: torch.optim.Optimizer, step: int, out: Path) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{json.dumps([index, name])}": tensor for name, tensor in moments.items()}
    tensors["step"] = torch.tensor(step)
    write_atomically(out / _CHECKPOINT, save({name: tensor.contiguous().cpu() for name, tensor in tensors.items()}))


def resume(model: nn.Module, optimiser: torch.optim.Optimizer, out: Path) -> int:
    """Load the checkpoint in `out`, if there is one, and return the number of steps already taken."""
    if not (path := out / _CHECKPOINT).exists():
        return 0
    tensors = load_file(path)
    state = optimiser.state_dict()
    try:
        model.load_state_dict({n.removeprefix("model/"): t for n, t in tensors.items() if n.startswith("model/")})
    except RuntimeError as error:
        raise CrossviewError(f"{path} belongs to another network: train into a new folder") from error
    weights = optimiser.param_groups[0]["params"]
    for key, tensor in tensors.items():
        if key.startswith("optimiser/"):
            index, name = json.loads(key.removeprefix("optimiser/"))
            # The fused optimiser needs each moment laid out in memory as its weight is.
            restored = tensor if name == "step" else torch.empty_like(weights[index]).copy_(tensor)
            state["state"].setdefault(index, {})[name] = restored
    optimiser.load_state_dict(state)
    return int(tensors["step"])
