"""Masks against labelled ones."""

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError


def overlap(mask: Array, truth: Array, name: str) -> tuple[int, int, int]:
    """The pixels that are rock in both, in the mask, and in the truth."""
    if mask.shape != truth.shape:
        raise CrossviewError(f"{name} is {mask.shape[::-1]} px and its true mask is {truth.shape[::-1]}")
    return int((mask & truth).sum()), int(mask.sum()), int(truth.sum())


def summarise(overlaps: list[tuple[int, int, int]]) -> dict[str, float | None]:
    """Precision and recall an image, as in the paper's Table II, and the IoU of all pixels together.

    An image with nothing found has no precision, and one with no rock has no recall.
    """
    both, found, true = np.array(overlaps).T
    scores: dict[str, float | None] = {"images": len(both)}
    for name, whole in (("precision", found), ("recall", true)):
        shares = both[whole > 0] / whole[whole > 0]
        scores[f"{name}_mean"] = float(shares.mean()) if len(shares) else None
        scores[f"{name}_std"] = float(shares.std()) if len(shares) else None
    union = (found + true - both).sum()
    return scores | {"pooled_iou": float(both.sum() / union) if union else None}
