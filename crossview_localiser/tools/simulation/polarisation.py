"""A polarisation camera with automatic exposure."""

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.io.polarisation import CELL
from crossview_localiser.tools.simulation.look import Light

_REGOLITH = 0.25  # its degree of polarisation at a right angle to the light
_GLARE = 0.5


def mosaic(image: Array, rays: Array, map_from_optical: Array, lights: list[Light], rng: np.random.Generator) -> Array:
    """The 12-bit raw frame of a rendered image whose pixels look along `rays` (optical frame).

    Light scattered by soil is partly polarised, and glare towards a lamp wholly, both across the plane
    that holds the lamp and the line of sight.
    """
    grey = image.mean(axis=2, dtype=np.float32) / 255
    polariser = np.zeros(grey.shape, np.float32)
    for angle, (row, column) in CELL.items():
        polariser[row::2, column::2] = np.radians(int(angle))
    raw, total = grey.copy(), sum(light.strength for light in lights)
    for light in lights:
        towards = (light.direction @ map_from_optical[:3, :3]).astype(np.float32)
        cos, across = rays @ towards, np.cross(rays, towards)
        passed = np.cos(2 * (np.arctan2(-across[..., 1], across[..., 0]) - polariser))
        glare = _GLARE * cos.clip(0) ** 8
        raw += grey * light.strength / total * (_REGOLITH * (1 - cos**2) / (1 + cos**2) * passed + glare * (1 + passed))
    noise = rng.standard_normal(raw.shape, dtype=np.float32) * (0.002 + 0.01 * np.sqrt(raw.clip(0)))
    return np.asarray((raw + noise).clip(0, 1) * 4095).astype(np.uint16)


class AutoExposure:
    """Steers the ground towards mid-grey, a few frames behind any change of light."""

    def __init__(self) -> None:
        self.gain = 1.0

    def meter(self, image: Array) -> None:
        self.gain *= float(np.clip(120 / (image[len(image) // 2 :].mean() + 1), 0.3, 3) ** 0.7)
