"""A view's embedding cut into blocks, each with the scores that chance gives it on this map."""

from typing import NamedTuple

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.inference.dense_channels import CHANNELS
from crossview_localiser.measurement.birdseye.atlas import TILE, Atlas
from crossview_localiser.measurement.birdseye.features import BLOCK
from crossview_localiser.measurement.birdseye.layout import Layout
from crossview_localiser.measurement.birdseye.matching import BLOCK_UNIT, Blocks

_PATCHES = 256
_STRENGTHS = np.array([0.5, 1.0], np.float32)
# For each number of a block: 1, its column and its row.
_MOMENTS = np.insert(np.indices((BLOCK, BLOCK, CHANNELS), np.float32)[1::-1].reshape(2, -1).T + 0.5, 0, 1, axis=1)


class Patches(NamedTuple):
    samples: Array  # (n, BLOCK * BLOCK * CHANNELS)
    mean_square: float  # of their vectors' lengths


def random_patches(atlas: Atlas, level: int) -> Patches:
    """From the tiles with data that lie nearest the map's middle."""
    rng, shape = np.random.default_rng(0), atlas.shapes[level]
    corners = TILE * np.argwhere(np.ones([-(-side // TILE) for side in shape]))
    patches = [np.zeros((BLOCK, BLOCK, CHANNELS), np.float32)]
    for top, left in corners[np.argsort(np.hypot(*(corners + TILE / 2 - np.divide(shape, 2)).T))].tolist():
        tile = atlas.window(level, top, top + TILE, left, left + TILE)
        places = np.argwhere(tile[BLOCK // 2 : -BLOCK // 2, BLOCK // 2 : -BLOCK // 2].any(axis=2))
        for n, (v, u) in enumerate(places[rng.permutation(len(places))[: _PATCHES // min(2, len(corners))]]):
            patches.append(np.rot90(tile[v : v + BLOCK, u : u + BLOCK], n))
        if len(patches) > _PATCHES:
            break
    samples = rng.permutation(np.stack(patches[-_PATCHES:])).reshape(-1, BLOCK * BLOCK * CHANNELS)
    return Patches(samples, float(np.vdot(samples, samples)) / samples.size * CHANNELS + 1e-6)


def cut_blocks(layout: Layout, vectors: Array, patches: list[Patches], most: int | None = None) -> Blocks:
    """`vectors` is (levels, rows, columns, CHANNELS), and `patches` holds each level's `random_patches`.

    At `most` so many of those are used.
    """
    levels, tops, lefts = layout.cells.T.copy()
    grid = vectors.reshape(len(vectors), -1, BLOCK, vectors.shape[2] // BLOCK, BLOCK * CHANNELS)
    flat = grid[levels, tops // BLOCK, :, lefts // BLOCK].reshape(len(levels), -1)
    moments = (np.square(flat) + 1e-10) @ _MOMENTS
    centres = np.divide(moments[:, 1:], moments[:, :1], dtype=float)
    chance = np.empty((len(flat), 2))
    for level, (samples, mean_square) in enumerate(patches[: len(vectors)]):
        scores = np.multiply.outer(_STRENGTHS, (samples[:most] @ flat[levels == level].T).T)
        # So few samples miss a Gaussian's tail, and sparse ground has a heavier one.
        tail = np.maximum(0.5 * np.square(scores).mean(axis=2), np.log(np.exp(scores.clip(max=80)).mean(axis=2)))
        chance[levels == level] = tail.T / mean_square
    small = (flat * BLOCK_UNIT).astype(np.int16)
    return Blocks(small, levels, layout.scales[levels], layout.corners, centres, layout.modes, chance)
