"""A view's embedding cut into blocks, each with the scores that chance gives it on this map."""

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.measurement.birdseye.atlas import TILE, Atlas
from crossview_localiser.measurement.birdseye.features import BLOCK, CHANNELS
from crossview_localiser.measurement.birdseye.layout import Layout
from crossview_localiser.measurement.birdseye.matching import Blocks

_PATCHES = 256


def random_patches(atlas: Atlas, level: int) -> Array:
    """(n, BLOCK * BLOCK * CHANNELS), from the tiles with data that lie nearest the map's middle."""
    rng, shape = np.random.default_rng(0), atlas.shapes[level]
    corners = TILE * np.argwhere(np.ones([-(-side // TILE) for side in shape]))
    patches = [np.zeros((BLOCK, BLOCK, CHANNELS), np.float32)]
    for top, left in corners[np.argsort(np.hypot(*(corners + TILE / 2 - np.divide(shape, 2)).T))].tolist():
        tile = atlas.window(level, top, top + TILE, left, left + TILE)
        places = np.argwhere(tile[BLOCK // 2 : -BLOCK // 2, BLOCK // 2 : -BLOCK // 2].any(axis=2))
        for n, (v, u) in enumerate(rng.permutation(places)[: _PATCHES // min(2, len(corners))]):
            patches.append(np.rot90(tile[v : v + BLOCK, u : u + BLOCK], n))
        if len(patches) > _PATCHES:
            break
    return np.stack(patches[-_PATCHES:]).reshape(-1, BLOCK * BLOCK * CHANNELS)


def cut_blocks(layout: Layout, vectors: Array, patches: list[Array]) -> Blocks:
    """`vectors` is (levels, rows, columns, CHANNELS), and `patches` holds each level's `random_patches`."""
    cut = np.stack([vectors[level, v : v + BLOCK, u : u + BLOCK] for level, v, u in layout.cells.tolist()])
    levels, steps = layout.cells[:, 0].copy(), np.arange(BLOCK) + 0.5
    energy = np.einsum("...c,...c", cut, cut) + 1e-9
    centres = np.column_stack([energy.sum(axis=axis) @ steps for axis in (1, 2)]) / energy.sum(axis=(1, 2))[:, None]
    chance = np.empty((len(cut), 2))
    for level, samples in enumerate(patches):
        scores = np.multiply.outer([0.5, 1.0], cut[levels == level].reshape(-1, samples.shape[1]) @ samples.T)
        # So few samples miss a Gaussian's tail, and sparse ground has a heavier one.
        tail = np.maximum(0.5 * np.square(scores).mean(axis=2), np.log(np.exp(scores).mean(axis=2)))
        chance[levels == level] = tail.T / (np.vdot(samples, samples) / samples.size * CHANNELS + 1e-6)
    flat = cut.reshape(len(cut), BLOCK, -1)
    return Blocks(flat, levels, layout.scales[levels], layout.corners, centres, layout.modes, chance)
