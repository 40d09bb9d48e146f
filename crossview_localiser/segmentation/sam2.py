"""SAM 2: outlines from boxes, and the paper's baseline of outlines from a grid of points."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import masks_to_boxes, nms
from transformers import Sam2Model, Sam2Processor

from crossview_localiser.arrays import Array
from crossview_localiser.segmentation import hub

_SMALLEST = 4  # pixels
_LARGEST = 0.3  # of the image: anything larger is the ground or the sky
_MASKS_AT_ONCE = 64


class Sam2:
    def __init__(self, name: str) -> None:
        self._processor = hub.load(Sam2Processor, name, "sam2.model")
        self._model = hub.load_model(Sam2Model, name, "sam2.model")

    @torch.no_grad()
    def embed(self, image: Array) -> list[Tensor]:
        pixels = self._processor(images=np.array(image), return_tensors="pt")["pixel_values"]
        return list(self._model.get_image_embeddings(pixels.to(hub.DEVICE, hub.DTYPE)))

    @torch.no_grad()
    def decode(self, embedding: list[Tensor], prompt: str, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (n, 256, 256) and predicted IoUs (n,) for `points` (n, 2) or `boxes` (n, 4).

        Prompts are shares of the image's width and height. A point is ambiguous and gets three masks.
        """
        scaled = (shares * self._processor.image_processor.size["height"]).to(hub.DEVICE, hub.DTYPE)[None]
        prompts = {"input_points": scaled[:, :, None]} if prompt == "points" else {"input_boxes": scaled}
        result = self._model(image_embeddings=embedding, multimask_output=prompt == "points", **prompts)
        return result.pred_masks.flatten(0, 2).float(), result.iou_scores.flatten().float()


def enlarge(logits: Tensor, height: int, width: int) -> Tensor:
    """SAM's small logits as bool masks (n, height, width)."""
    return torch.nn.functional.interpolate(logits[None], (height, width), mode="bilinear")[0] > 0


def union_of_rock_sized(logits: Tensor, height: int, width: int) -> Array:
    """The size filter and the union of equation 3."""
    union = torch.zeros(height, width, dtype=torch.bool, device=logits.device)
    for start in range(0, len(logits), _MASKS_AT_ONCE):
        masks = enlarge(logits[start : start + _MASKS_AT_ONCE], height, width)
        areas = masks.sum(dim=(1, 2))
        union |= masks[(areas >= _SMALLEST) & (areas <= _LARGEST * height * width)].any(dim=0)
    return union.float().cpu().numpy()


class Sam2GridSegmenter:
    """Section V-A's baseline: 32 x 32 points, IoU 0.95, stability 0.97, NMS 0.95, no crops."""

    def __init__(self, name: str, points: int = 32) -> None:
        self._sam = Sam2(name)
        shares = (torch.arange(points) + 0.5) / points
        self._grid = torch.cartesian_prod(shares, shares)
        self.fingerprint = f"sam2_grid {name} {points}"

    def chances(self, image: Array) -> Array:
        embedding = self._sam.embed(image)
        kept, qualities = [], []
        for points in self._grid.split(32):
            logits, quality = self._sam.decode(embedding, "points", points)
            stability = (logits > 1).sum(dim=(1, 2)) / (logits > -1).sum(dim=(1, 2)).clamp(min=1)
            good = (quality > 0.95) & (stability >= 0.97)
            kept.append(logits[good])
            qualities.append(quality[good])
        logits = torch.cat(kept)
        distinct = nms(masks_to_boxes(logits > 0), torch.cat(qualities), 0.95)
        return union_of_rock_sized(logits[distinct], *image.shape[:2])
