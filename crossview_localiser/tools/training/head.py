"""Training the DINOv2 head, on renders and on photographs that a teacher labels."""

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
from crossview_localiser.tools.training.augment import relight
from crossview_localiser.tools.training.loop import Schedule, fit, rank
from crossview_localiser.tools.training.renders import unlit

_ROCK_WEIGHT = 1.5  # real rocks look less like rendered rocks than real soil looks like rendered soil
_RIDGE = 0.004
_PATCHES = 2048, 1024  # of renders and of photographs, in each batch
_PHOTOGRAPHS = 0.6  # their weight


def train_head(
    backbone: str, renders: Array, photographs: list[Array], card: ModelCard, schedule: Schedule, out: Path
) -> list[float]:
    """Both kinds of picture have their label as a fourth channel."""
    extract, rng = Dinov2Features(backbone), np.random.default_rng(schedule.seed)

    def patches(pictures: list[Array], what: str) -> tuple[Array, Array]:
        features, shares = [], []
        for picture in tqdm(pictures, desc=f"features of {what}"):
            grid = extract(picture[..., :3])
            features.append(grid.flatten(1).T.half().numpy())
            shares.append(resize(picture[..., 3].astype(np.float32) / 255, grid.shape[2], grid.shape[1]).ravel())
        return np.concatenate(features)[..., None, None], np.concatenate(shares)

    def varied(render: Array) -> Array:
        image = relight(render[..., :3], rng) if rng.random() < 0.3 else render[..., :3]
        return np.dstack([image, render[..., 3] * ~unlit(render)])

    sets = [(*patches([varied(render) for render in renders], "renders"), _ROCK_WEIGHT, 1.0)]
    if photographs:  # a teacher's doubts are not passed on
        features, shares = patches(photographs, "photographs")
        sets.append((features, shares**2 / (shares**2 + (1 - shares) ** 2), 1.0, _PHOTOGRAPHS))

    def batches(seed: int) -> Iterator[list[Array]]:
        rng = np.random.default_rng(seed)
        while True:
            chosen = [rng.integers(len(each[1]), size=count) for each, count in zip(sets, _PATCHES, strict=False)]
            yield [part[rows] for each, rows in zip(sets, chosen, strict=True) for part in each[:2]]

    networks = build(card)

    def loss(*batch: Tensor) -> Tensor:
        total = _RIDGE * networks.get_parameter("head.linear.weight").square().sum()
        for inputs, targets, (_, _, rock, weight) in zip(batch[::2], batch[1::2], sets, strict=True):
            logits = networks["head"](inputs.float()).flatten().float()
            entropy = functional.binary_cross_entropy_with_logits(logits, targets, pos_weight=targets.new_tensor(rock))
            total = total + weight * entropy
        return total

    losses = fit(networks, loss, batches, schedule, out)
    if rank() == 0:
        save_networks(networks, card, out)
    return losses
