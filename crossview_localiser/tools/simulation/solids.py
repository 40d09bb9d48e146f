"""The one shape that the ray caster knows besides the ground."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossview_localiser.arrays import Array

FACETS = 12


@dataclass(frozen=True, eq=False)
class Solids:
    """Each is the unit ball, cut by planes, then stretched and turned."""

    centres: Array  # (n, 3)
    axes: Array  # (n, 3) half lengths
    turns: Array  # (n, 3, 3) map from solid
    facets: Array  # (n, facets, 4) unit normal and distance, in the ball's frame

    def packed(self, materials: Array) -> Array:
        """As the kernels read them. `materials` (n, 8) are RGB, roughness, mottling, bumps, strata and dust."""
        into_ball = self.turns.transpose(0, 2, 1) / self.axes[..., None]
        facets = self.facets.reshape(-1, 4 * self.facets.shape[1])
        return np.column_stack([self.centres, self.axes.max(axis=1), into_ball.reshape(-1, 9), materials, facets])

    def placed(self, rigid: Array, scale: float = 1.0) -> "Solids":
        centres = scale * self.centres @ rigid[:3, :3].T + rigid[:3, 3]
        return Solids(centres, scale * self.axes, rigid[:3, :3] @ self.turns, self.facets)

    @classmethod
    def joined(cls, parts: Sequence["Solids"]) -> "Solids":
        fields = zip(*((part.centres, part.axes, part.turns, part.facets) for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))
