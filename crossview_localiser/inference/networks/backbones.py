"""Pretrained backbones from timm, and what they expect of their input."""

import io
from contextlib import redirect_stdout
from typing import Any

import torch
from torch import Tensor, nn

from crossview_localiser.errors import CrossviewError, needs_extra

_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def backbone(name: str, **options: Any) -> nn.Module:
    # timm is slow to import, and makes huggingface_hub print a harmless error, which would spoil --json.
    with needs_extra("torch", name), redirect_stdout(io.StringIO()):
        import timm
    try:
        return timm.create_model(name, **options)
    except (OSError, RuntimeError) as error:
        source = (options.get("pretrained_cfg_overlay") or {}).get("file", name)
        raise CrossviewError(f"cannot load the pretrained weights {source}: {str(error)[:200]}") from error


def standardise(images: Tensor) -> Tensor:
    """RGB (n, 3, height, width) from 0 to 1, to ImageNet's zero mean and unit spread."""
    # Plain numbers, since making a tensor here could not be recorded in a CUDA graph.
    planes = [(plane - mean) / spread for plane, mean, spread in zip(images.unbind(1), _MEAN, _SPREAD, strict=True)]
    return torch.stack(planes, dim=1)
