"""A branch of TransGeo's first stage, as Holden et al. adapt it."""

from pathlib import Path

import torch
from torch import Tensor, nn

from crossview_localiser.errors import CrossviewError
from crossview_localiser.inference.networks.backbones import backbone, standardise
from crossview_localiser.inference.networks.small_encoder import EMBEDDING

BACKBONE = "deit_small_distilled_patch16_224"


class TransGeoBranch(nn.Module):
    """A distilled DeiT-S: patches (n, 1 or 3, pixels, pixels) to unit vectors (n, EMBEDDING).

    `pretrained` is a timm model name or a safetensors file; timm resamples the position embedding.
    """

    def __init__(self, pixels: int, pretrained: str | None = None) -> None:
        super().__init__()
        from_file = pretrained is not None and pretrained.endswith(".safetensors")
        if from_file and not Path(str(pretrained)).is_file():
            raise CrossviewError(f"the pretrained weights {pretrained} do not exist")
        self.backbone = backbone(
            pretrained if pretrained and not from_file else BACKBONE,
            pretrained=pretrained is not None,
            pretrained_cfg_overlay={"file": pretrained} if from_file else None,
            img_size=pixels,
            num_classes=EMBEDDING,
        )

    def forward(self, patches: Tensor) -> Tensor:
        embedded = self.backbone(standardise(patches.expand(-1, 3, -1, -1)))
        return torch.nn.functional.normalize(embedded.float(), dim=1)
