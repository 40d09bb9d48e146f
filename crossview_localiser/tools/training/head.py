"""Training the DINOv2 head, on renders alone."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.inference.model_folder import ModelCard
from crossview_localiser.inference.networks.store import build, save_networks
from crossview_localiser.segmentation.dinov2 import Dinov2Features
from crossview_localiser.tools.training.loop import Schedule, fit, rank

_ROCK_WEIGHT = 3.0  # real rocks look less like rendered rocks than real soil looks like rendered soil
_RIDGE = 0.015


def train_head(backbone: str, renders: Array, card: ModelCard, schedule: Schedule, out: Path) -> list[float]:
    extract, features, shares = Dinov2Features(backbone), [], []
    for render in tqdm(renders, desc="features"):
        grid = extract(render[..., :3])
        features.append(grid.flatten(1).T.half().numpy())
        shares.append(resize(render[..., 3].astype(np.float32) / 255, grid.shape[2], grid.shape[1]).ravel())
    patches, rock = np.concatenate(features), np.concatenate(shares)

    def batches(seed: int) -> Iterator[tuple[Array, Array]]:
        rng = np.random.default_rng(seed)
        while True:
            chosen = rng.integers(len(patches), size=2048)
            yield patches[chosen, :, None, None], rock[chosen]

    networks = build(card)

    def loss(inputs: Tensor, targets: Tensor) -> Tensor:
        logits = networks["head"](inputs.float()).flatten().float()
        weight = targets.new_tensor(_ROCK_WEIGHT)
        entropy = functional.binary_cross_entropy_with_logits(logits, targets, pos_weight=weight)
        return entropy + _RIDGE * networks.get_parameter("head.linear.weight").square().sum()

    losses = fit(networks, loss, batches, schedule, out)
    if rank() == 0:
        save_networks(networks, card, out)
    return losses
