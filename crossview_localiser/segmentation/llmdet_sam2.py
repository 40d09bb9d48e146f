"""The paper's segmenter (section III-A): LLMDet's boxes for "rock.", outlined by SAM 2."""

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

from crossview_localiser.arrays import Array
from crossview_localiser.segmentation import hub
from crossview_localiser.segmentation.sam2 import Sam2, union_of_rock_sized

PROMPT = "rock."
THRESHOLD = 0.2


class LlmdetSam2Segmenter:
    def __init__(self, detector: str, sam: str) -> None:
        self._processor = hub.load(AutoProcessor, detector, "llmdet.model")
        self._detector = hub.load_model(AutoModelForZeroShotObjectDetection, detector, "llmdet.model")
        self._sam = Sam2(sam)
        self.fingerprint = f"llmdet_sam2 {detector} {sam}"

    @torch.no_grad()
    def boxes(self, image: Array) -> Tensor:
        """(n, 4) corners as shares of the image's width and height."""
        inputs = self._processor(images=np.array(image), text=PROMPT, return_tensors="pt").to(hub.DEVICE)
        inputs["pixel_values"] = inputs["pixel_values"].to(hub.DTYPE)
        with torch.autocast(hub.DEVICE.type, hub.DTYPE, enabled=hub.DEVICE.type == "cuda"):
            outputs = self._detector(**inputs)
        (found,) = self._processor.post_process_grounded_object_detection(
            outputs, inputs["input_ids"], threshold=THRESHOLD, text_threshold=THRESHOLD
        )
        boxes: Tensor = found["boxes"].float().clamp(0, 1)
        return boxes[(boxes[:, 2:] > boxes[:, :2]).all(dim=1)]

    def chances(self, image: Array) -> Array:
        boxes = self.boxes(image)
        if not len(boxes):
            return np.zeros(image.shape[:2], np.float32)
        logits, _ = self._sam.decode(self._sam.embed(image), "boxes", boxes)
        return union_of_rock_sized(logits, *image.shape[:2])
