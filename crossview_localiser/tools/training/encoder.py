"""Training a dual encoder of either architecture."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.patch_geometry import PatchGeometry
from crossview_localiser.inference.model_folder import ModelCard
from crossview_localiser.inference.networks.store import save_networks
from crossview_localiser.io.pairs import PairSet
from crossview_localiser.tools.training.loop import Batches, Schedule, fit, rank
from crossview_localiser.tools.training.losses import contrastive_loss, triplet_loss

LOSSES = {"triplet": triplet_loss, "contrastive": contrastive_loss}


def stored_batches(pairs: PairSet, geometry: PatchGeometry, size: int, seed: int) -> Iterator[tuple[Array, Array]]:
    """Random pairs of a data set. Half are mirrored, which for an aerial patch is about its diagonal."""
    rng = np.random.default_rng(seed)
    while True:
        ground, aerial = pairs.batch(rng.choice(len(pairs), min(size, len(pairs)), replace=False), geometry)
        mirrored = rng.random(len(ground)) < 0.5
        ground[mirrored], aerial[mirrored] = ground[mirrored, ..., ::-1], aerial[mirrored, :, ::-1, ::-1].swapaxes(2, 3)
        yield ground, aerial


def train_encoder(
    networks: nn.ModuleDict, card: ModelCard, batches: Batches, loss: str, schedule: Schedule, out: Path
) -> list[float]:
    def pair_loss(ground: Tensor, aerial: Tensor) -> Tensor:
        return LOSSES[loss](networks["ground"](ground), networks["aerial"](aerial))

    networks.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    losses = fit(networks, pair_loss, batches, schedule, out)
    if rank() == 0:
        save_networks(networks, card, out)
    return losses
