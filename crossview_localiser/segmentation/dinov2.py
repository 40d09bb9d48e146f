"""Frozen DINOv2 features under a small trained head."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from transformers import Dinov2Model

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.inference.model_folder import ModelFolder
from crossview_localiser.inference.networks.backbones import standardise
from crossview_localiser.inference.networks.dinov2_head import LAYERS, PATCH
from crossview_localiser.inference.networks.store import load_networks
from crossview_localiser.segmentation import hub

ZOOM = 1.5  # a patch then covers about 9 px of the image
_LONGEST = 960  # pixels: attention takes time as the fourth power of this


class Dinov2Features:
    def __init__(self, name: str) -> None:
        self._model = hub.load_model(Dinov2Model, name, "dinov2.backbone")
        del self._model.encoder.layer[max(LAYERS) :]

    @torch.no_grad()
    def __call__(self, image: Array) -> Tensor:
        """(features, rows, columns) for patches that tile the image exactly."""
        zoom = min(ZOOM, _LONGEST / max(image.shape))
        rows, columns = (max(1, round(side * zoom / PATCH)) for side in image.shape[:2])
        pixels = torch.tensor(resize(image, columns * PATCH, rows * PATCH)).permute(2, 0, 1)[None] / 255
        states = self._model(standardise(pixels).to(hub.DEVICE, hub.DTYPE), output_hidden_states=True).hidden_states
        tokens = torch.cat([torch.nn.functional.layer_norm(states[n][0, 1:].float(), (384,)) for n in LAYERS], 1)
        return tokens.T.reshape(-1, rows, columns).cpu()


class Dinov2Segmenter:
    def __init__(self, backbone: str, head: Path) -> None:
        folder = ModelFolder.open(head, "dinov2_head")
        self._head = load_networks(folder)["head"]
        self._features = Dinov2Features(backbone)
        self.fingerprint = f"dinov2 {backbone} {folder.digest('head')}"

    @torch.no_grad()
    def chances(self, image: Array) -> Array:
        return follow_edges(self._head(self._features(image)[None])[0, 0].sigmoid().numpy(), image)


def follow_edges(coarse: Array, image: Array, radius: int = 8) -> Array:
    """Grow patch chances to the image's size with a guided filter (He et al.), which snaps them to its edges."""

    def mean(values: Array) -> Array:
        flat = cv2.blur(values.reshape(*values.shape[:2], -1), (2 * radius + 1, 2 * radius + 1))
        return flat.reshape(values.shape)

    chances = resize(coarse, image.shape[1], image.shape[0])[..., None]
    guide = image.astype(np.float32) / 255
    centre, typical = mean(guide), mean(chances)
    spread = mean(guide[..., None] * guide[..., None, :]) - centre[..., None] * centre[..., None, :]
    together = mean(guide * chances) - centre * typical
    gain = np.linalg.solve(spread + np.eye(3, dtype=np.float32) * 2e-4, together[..., None])[..., 0]
    offset = typical[..., 0] - (gain * centre).sum(axis=-1)
    return np.asarray((mean(gain) * guide).sum(axis=-1) + mean(offset)).clip(0, 1)
