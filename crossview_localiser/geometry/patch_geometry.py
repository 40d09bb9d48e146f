"""What a dual encoder's ground and aerial patches show."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from crossview_localiser.arrays import Array

UNSEEN = -0.25  # the value of a pixel with no data; the others run from 0 to 1
OVERSAMPLING = 3


@dataclass(frozen=True)
class PatchGeometry:
    """Lengths are in camera heights, so that one model serves every rover."""

    pixels: int = 64
    side: float = 10.0  # of the aerial patch
    top: float = 0.1  # the tangents of the elevations at which the level 90° camera's picture ends
    bottom: float = -0.6

    @classmethod
    def of(cls, values: Mapping[str, float]) -> "PatchGeometry":
        return cls(int(values["pixels"]), values["side"], values["top"], values["bottom"])

    def directions(self) -> Array:
        """The oversampled rays (n, n, 3) of the level camera, in the heading frame."""
        count = self.pixels * OVERSAMPLING
        share = (np.arange(count) + 0.5) / count
        left, up = np.meshgrid(1 - 2 * share, self.top + (self.bottom - self.top) * share)
        return np.stack([np.ones_like(left), left, up], axis=-1)
