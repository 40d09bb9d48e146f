"""A map cut into blocks of one size, and each block into regions."""

import math

import numpy as np

from crossview_localiser.arrays import Array


class Regions:
    """Numbered so that a block's regions follow each other. Lengths are metres along the map's own axes."""

    def __init__(self, extent: Array, side: float, block_side: float) -> None:
        blocks = [math.ceil(each / block_side) for each in extent]
        within = [math.ceil(each / side) for each in extent / blocks]
        self._size, self.blocks, self.per_block = extent / blocks / within, math.prod(blocks), math.prod(within)
        cells = np.indices(blocks).reshape(2, -1, 1).T * within + np.indices(within).reshape(2, 1, -1).T
        self._corners = cells.transpose(1, 0, 2) * self._size  # (blocks, regions, 2)

    def __len__(self) -> int:
        return self.blocks * self.per_block

    def start_near(self, xy: Array) -> None:
        distances = np.linalg.norm(self._corners + self._size / 2 - xy, axis=2)
        corners = np.take_along_axis(self._corners, np.argsort(distances)[..., None], axis=1)
        self._corners = corners[np.argsort(distances.min(axis=1))]

    def from_number(self, number: int, whole_block: bool) -> range:
        """One region or, if that is asked for and it is the first of a block, all of the block's."""
        return range(number, number + (self.per_block if whole_block and not number % self.per_block else 1))

    def bounds(self, numbers: range) -> list[float]:
        """Left, bottom, right and top."""
        corners = self._corners.reshape(-1, 2)[numbers]
        return [*corners.min(axis=0).tolist(), *(corners.max(axis=0) + self._size).tolist()]
