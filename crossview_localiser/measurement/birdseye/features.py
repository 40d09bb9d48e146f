"""Pictures of ground as a vector for each pixel, whose dot products say how well two places match."""

from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.inference.dense_channels import AERIAL_INPUTS, CHANNELS, GROUND_INPUTS
from crossview_localiser.inference.model_folder import ModelFolder
from crossview_localiser.inference.onnx_runtime import Shapes
from crossview_localiser.inference.runtime import Runtime

BLOCK = 16  # pixels a side of the patches of a view that are matched on their own
LARGEST = 256  # pixels a side of a picture that is embedded at once
_NOISE = 0.006, 0.015  # contrast of brightness and of colour that is not worth raising
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 6)


class Embedder(Protocol):
    """Batches of `conditioned` pictures to (n, CHANNELS, rows, columns).

    The sum of the dot products over a block is the log-likelihood ratio of a match, less a constant.
    """

    @property
    def fingerprint(self) -> str: ...

    def aerial(self, batch: Array) -> Array:
        """Vectors at most 1 long."""

    def ground(self, batch: Array) -> Array:
        """The batch also holds the channels of `viewing_geometry`."""


def masked_blur(planes: Sequence[Array], weight: Array, sigma: float) -> list[Array]:
    """Gaussian means that leave out what has no weight."""
    size = (2 * int(2.5 * sigma) + 1,) * 2
    share = 1 / (cv2.GaussianBlur(weight, size, sigma) + np.float32(1e-4))
    return [cv2.GaussianBlur(plane * weight, size, sigma) * share for plane in planes]


def conditioned(rgba: Array) -> Array:
    """(AERIAL_INPUTS, rows, columns), free of exposure and white balance.

    They are brightness and two colours, high-passed and evened in contrast; the brightness's true contrast; and
    where there is data.
    """
    *colours, alpha = cv2.split(rgba)
    known, (r, g, b) = (alpha > 250).astype(np.float32), (cv2.LUT(each, _LOGARITHM) for each in colours)
    logs = (r + g + b) / 3, r - g, (r + g) / 2 - b
    bright, red, yellow = ((log - mean) * known for log, mean in zip(logs, masked_blur(logs, known, 5.0), strict=True))
    energies = masked_blur([bright**2, red**2 + yellow**2], known, 4.0)
    light, colour = (np.sqrt(energy + noise**2) for energy, noise in zip(energies, _NOISE, strict=True))
    return np.stack([bright / light, red / colour, yellow / colour, np.tanh(3 * bright), known])


def viewing_geometry(xy: Array, pixels_a_height: float, focal: float) -> Array:
    """(3, rows, columns) for points `xy` pixels from the camera: how tall things lean, and how sharp the image is."""
    distance = np.hypot(xy[..., 0], xy[..., 1]) / pixels_a_height + 1e-3
    lean = np.moveaxis(xy, -1, 0) / pixels_a_height / (distance + 3)
    sharpness = np.tanh(0.5 * np.log(focal / pixels_a_height / (1 + distance**2)))
    return np.concatenate([2 * lean, sharpness[None]], dtype=np.float32)


class LearntEmbedder:
    def __init__(self, folder: ModelFolder, runtime: Runtime) -> None:
        def shapes(channels: int, batch: int, rows: int, columns: int) -> Shapes:
            return Shapes((1, channels, BLOCK, BLOCK), (batch, channels, rows, columns), (4, channels, *[LARGEST] * 2))

        self.aerial = runtime.load(folder, "aerial", shapes(AERIAL_INPUTS, 1, LARGEST, LARGEST))
        self.ground = runtime.load(folder, "ground", shapes(GROUND_INPUTS, 4, 160, 80))
        self.fingerprint = f"learnt {folder.digest('aerial')}"


class BandPassEmbedder:
    """Plain correlation of brightness and colour, which needs no network."""

    fingerprint = "correlation"

    def aerial(self, batch: Array) -> Array:
        vectors = np.zeros((len(batch), CHANNELS, *batch.shape[2:]), np.float32)
        for picture, out in zip(batch, vectors, strict=True):
            for channel, gain in enumerate((1.0, 0.4, 0.4)):
                plane = picture[channel]
                out[channel] = gain * (cv2.GaussianBlur(plane, (0, 0), 0.7) - cv2.GaussianBlur(plane, (0, 0), 2.5))
        return np.asarray(vectors * batch[:, 4:5] / np.sqrt(0.4 + np.square(vectors).sum(axis=1, keepdims=True)))

    def ground(self, batch: Array) -> Array:
        return np.asarray(0.4 * self.aerial(batch) * (0.6 + 0.4 * batch[:, -1:]))
