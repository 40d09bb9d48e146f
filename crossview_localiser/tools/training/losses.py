"""What the networks minimise."""

import torch
from torch import Tensor
from torch.nn import functional


def triplet_loss(ground: Tensor, aerial: Tensor, alpha: float = 20.0) -> Tensor:
    """The soft-margin loss, averaged over all 2B(B - 1) triplets of B matched unit vectors.

    `alpha` multiplies squared distance, as in equations 4 and 5 of Holden et al.
    """
    with torch.autocast(ground.device.type, enabled=False):
        distance = 2 - 2 * ground @ aerial.T
        matched = distance.diagonal()
        others = ~torch.eye(len(ground), dtype=torch.bool, device=ground.device)
        margins = torch.cat([(matched[:, None] - distance)[others], (matched[None] - distance)[others]])
        return functional.softplus(alpha * margins).mean()


def contrastive_loss(ground: Tensor, aerial: Tensor, sharpness: float = 16.0) -> Tensor:
    """InfoNCE both ways, which makes `sharpness` times the similarity a log-likelihood ratio."""
    with torch.autocast(ground.device.type, enabled=False):
        logits = sharpness * ground @ aerial.T
        matches = torch.arange(len(ground), device=ground.device)
        return (functional.cross_entropy(logits, matches) + functional.cross_entropy(logits.T, matches)) / 2


def mask_loss(logits: Tensor, rock: Tensor, weights: Tensor) -> Tensor:
    """Weighted cross-entropy plus Dice, against shares of rock from 0 to 1."""
    logits = logits.float()
    entropy = functional.binary_cross_entropy_with_logits(logits, rock, weights)
    predicted = logits.sigmoid()
    overlap = 2 * (predicted * rock * weights).sum() / (((predicted + rock) * weights).sum() + 1)
    return entropy + 0.3 * (1 - overlap)
