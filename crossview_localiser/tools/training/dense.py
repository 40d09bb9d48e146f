"""Training the embedding per pixel: each block of a view must pick its own place in the map from those around it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crossview_localiser.arrays import Array
from crossview_localiser.inference.model_folder import ModelCard
from crossview_localiser.inference.networks.store import save_networks
from crossview_localiser.measurement.birdseye.features import BLOCK, conditioned, viewing_geometry
from crossview_localiser.measurement.birdseye.projection import grid_points
from crossview_localiser.tools.simulation.survey import Survey
from crossview_localiser.tools.training.loop import Schedule, fit, rank
from crossview_localiser.tools.training.overhead_pairs import SHIFT, SIDE
from crossview_localiser.tools.training.workers import seeded

_SHIFTS = 2 * SHIFT + 1
_MISALIGNMENT = 0.5  # pixels


def train_dense(
    networks: nn.ModuleDict, card: ModelCard, pairs: Array, batch: int, schedule: Schedule, out: Path
) -> list[float]:
    def loss(ground: Tensor, aerial: Tensor, turns: Tensor, places: Tensor) -> Tensor:
        # The map's network must not learn which way the camera faces.
        turned = _turned(aerial, int(turns)).contiguous(memory_format=torch.channels_last)
        mapped = _turned(networks["aerial"](turned), -int(turns))
        seen = networks["ground"](ground.contiguous(memory_format=torch.channels_last))
        with torch.autocast(ground.device.type, enabled=False):
            return matching_loss(block_scores(seen.float(), mapped.float()), places)

    networks.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    losses = fit(networks, loss, partial(_batches, pairs, batch), schedule, out)
    if rank() == 0:
        save_networks(networks, card, out)
    return losses


def block_scores(ground: Tensor, aerial: Tensor) -> Tensor:
    """(n, blocks down, blocks across, shifts, shifts): each block's correlation with the map at each shift."""
    window = BLOCK + 2 * SHIFT
    blocks = ground.unfold(2, BLOCK, BLOCK).unfold(3, BLOCK, BLOCK)
    windows = aerial.unfold(2, window, BLOCK).unfold(3, window, BLOCK)
    spectrum = (torch.fft.rfft2(windows) * torch.fft.rfft2(blocks, (window, window)).conj()).sum(dim=1)
    scores: Tensor = torch.fft.irfft2(spectrum, (window, window))[..., :_SHIFTS, :_SHIFTS]
    return scores


def matching_loss(scores: Tensor, places: Tensor) -> Tensor:
    """InfoNCE over the shifts, for single blocks and for fours, so that the scores of blocks can be added."""
    steps = torch.arange(_SHIFTS, device=scores.device)
    rows, columns = (-0.5 * ((steps - places[:, axis, None]) / _MISALIGNMENT) ** 2 for axis in (0, 1))
    right = functional.log_softmax((rows[:, :, None] + columns[:, None]).flatten(1), dim=1)[:, None]
    fours = scores.unflatten(2, (-1, 2)).sum(dim=3).unflatten(1, (-1, 2)).sum(dim=2)

    def entropy(logits: Tensor) -> Tensor:
        return -(functional.log_softmax(logits.flatten(3).flatten(1, 2), dim=2) + right).logsumexp(dim=2).mean()

    return (entropy(scores) + entropy(0.8 * fours)) / 2


def _turned(batch: Tensor, turns: int) -> Tensor:
    return torch.rot90(batch, turns, (2, 3))


def _batches(pairs: Array, size: int, seed: int) -> Iterator[list[Array]]:
    def batch(rng: np.random.Generator) -> list[Tensor]:
        samples = [_sample(pairs[index], rng) for index in rng.integers(len(pairs), size=size)]
        ground, aerial, places = map(np.stack, zip(*samples, strict=True))
        return [torch.as_tensor(part) for part in (ground, aerial, rng.integers(4), places)]

    # Tensors come from the workers through shared memory, where arrays would be copied down a pipe.
    return ([part.numpy() for part in parts] for parts in seeded(batch, seed))


def _sample(pair: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """The true shift is as random as the false ones, or the networks would match by the distance to the border."""
    ground, aerial, (x, y) = pair["ground"], pair["aerial"], pair["centre"]
    if rng.random() < 0.5:
        ground, aerial, y = ground[::-1], aerial[::-1], -y
    for _ in range(rng.integers(4) if rng.random() < 0.2 else 0):  # as a panorama sees it
        ground, aerial, x, y = np.rot90(ground), np.rot90(aerial), -y, x
    top, left = rng.integers(_SHIFTS, size=2)
    aerial = aerial[top:, left:][: SIDE + 2 * SHIFT, : SIDE + 2 * SHIFT].copy()
    blur = rng.uniform(0.3, 1.0) * (rng.random() < 0.6)
    aerial[..., :3] = Survey(blur, rng.random() < 0.3, rng.poisson(0.1), 3 * rng.random() ** 2).degrade(
        aerial[..., :3], rng
    )
    if rng.random() < 0.3:
        encoded = cv2.imencode(".jpg", aerial[..., :3], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 96))])[1]
        aerial[..., :3] = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    colours = [*rng.permutation(3), 3] if rng.random() < 0.3 else [0, 1, 2, 3]
    xy = grid_points(np.array([x, y]), (SIDE, SIDE), 1)
    geometry = viewing_geometry(xy, float(pair["pixels_a_height"]), float(pair["focal"]))
    seen, mapped = (conditioned(picture[..., colours]) for picture in (ground, aerial))
    return np.concatenate([seen, geometry]), mapped, 2 * SHIFT - np.array([top, left])
