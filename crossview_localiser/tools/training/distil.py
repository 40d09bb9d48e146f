"""Training the compact segmenter on renders with true masks and on photographs that a teacher labels."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.inference.model_folder import ModelCard
from crossview_localiser.inference.networks.store import save_networks
from crossview_localiser.segmentation.segmenter import Segmenter
from crossview_localiser.segmentation.tiles import MAP_ZOOM, magnify
from crossview_localiser.tools.training.augment import paste_rocks, random_crop, recolour, relight
from crossview_localiser.tools.training.loop import Schedule, fit, rank
from crossview_localiser.tools.training.losses import mask_loss
from crossview_localiser.tools.training.renders import SIDE, is_aerial, unlit

_PHOTOGRAPHS = 1 / 4  # of each batch
_HARSH = 0.3  # of the renders


def label(photographs: Iterable[Array], teacher: Segmenter) -> list[Array]:
    """Each photograph with the teacher's chances as a fourth channel."""
    return [
        np.dstack([photograph, (teacher.chances(photograph) * 255).astype(np.uint8)])
        for photograph in tqdm(photographs, desc="labelling")
    ]


def distil(
    networks: nn.ModuleDict,
    card: ModelCard,
    renders: Array,
    photographs: list[Array],
    batch: int,
    schedule: Schedule,
    out: Path,
) -> list[float]:
    def loss(images: Tensor, rock: Tensor, weights: Tensor) -> Tensor:
        logits = networks["segmenter"](images.permute(0, 3, 1, 2) / 255)
        return mask_loss(logits[:, 0], rock, weights)

    networks.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    losses = fit(networks, loss, partial(_batches, renders, photographs, batch), schedule, out)
    if rank() == 0:
        save_networks(networks, card, out)
    return losses


def _batches(renders: Array, photographs: list[Array], size: int, seed: int) -> Iterator[list[Array]]:
    rng = np.random.default_rng(seed)
    real = round(size * _PHOTOGRAPHS) if photographs else 0
    while True:
        samples = [_photograph(photographs, rng) if i < real else _render(renders, rng) for i in range(size)]
        mirrored = [[part[:, ::-1] for part in sample] if rng.random() < 0.5 else sample for sample in samples]
        yield [np.stack(parts) for parts in zip(*mirrored, strict=True)]


def _render(renders: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Outlines, small rocks and the shadows beside them count most: they are what fixes a pose."""
    index = int(rng.integers(len(renders)))
    image, rock = np.ascontiguousarray(renders[index, ..., :3]), renders[index, ..., 3].astype(np.float32) / 255
    if is_aerial(index) and rng.random() < 0.8:
        image = magnify(recolour(resize(image, SIDE // MAP_ZOOM, SIDE // MAP_ZOOM), rng), MAP_ZOOM)
    else:
        image = recolour(relight(image, rng) if rng.random() < _HARSH else image, rng)
    _, labels, stats, _ = cv2.connectedComponentsWithStats((rock > 0.3).view(np.uint8))
    smallness = np.append(0, (16 / np.sqrt(stats[1:, cv2.CC_STAT_AREA])).clip(0.4, 3)).astype(np.float32)[
        labels.astype(int)
    ]
    outline = cv2.morphologyEx(rock, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    weights = 0.5 + outline + 1.2 * cv2.dilate(smallness, np.ones((13, 13), np.uint8))
    return image, rock, weights * (1 - rock * unlit(renders[index]))


def _photograph(photographs: list[Array], rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """A teacher counts where it is sure; its blurred outlines are left for the renders to teach."""
    first, second = (photographs[i] for i in rng.integers(len(photographs), size=2))
    picture = random_crop(first, SIDE, rng)
    if rng.random() < 0.35:
        picture = paste_rocks(picture, random_crop(second, SIDE, rng), rng)
    lean = (picture[..., 3].astype(np.float32) / 255 - 0.5) * 4
    return (
        recolour(np.ascontiguousarray(picture[..., :3]), rng),
        (0.5 + lean / 2).clip(0, 1),
        np.abs(lean).clip(0.25, 1),
    )
