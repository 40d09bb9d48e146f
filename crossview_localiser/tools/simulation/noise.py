"""Random fields that tile."""

from functools import lru_cache

import numpy as np
import scipy.fft

from crossview_localiser.arrays import Array


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@lru_cache(maxsize=4)
def _frequencies(size: int) -> Array:
    rows, columns = np.fft.fftfreq(size, 1 / size), np.fft.rfftfreq(size, 1 / size)
    return np.hypot(rows[:, None], columns).astype(np.float32)


def fractal(rng: np.random.Generator, size: int, decay: float, lowest: float = 1.0, highest: float = 1e6) -> Array:
    """A (size, size) field of unit variance.

    Amplitudes fall as frequency ** -decay between `lowest` and `highest` cycles a tile.
    """
    frequency = _frequencies(size)
    amplitude = (frequency**2 + lowest**2) ** (-decay / 2) * np.exp(-((frequency / highest) ** 2))
    amplitude[0, 0] = 0
    spectrum = rng.standard_normal((*frequency.shape, 2), dtype=np.float32).view(np.complex64)[..., 0]
    field = scipy.fft.irfft2(spectrum * amplitude.astype(np.float32))
    return np.asarray(field / field.std())


def slopes(field: Array, cell: float) -> tuple[Array, Array]:
    """The gradient of a tiling field along its columns (x) and its rows (y)."""
    along_x, along_y = ((np.roll(field, -1, a) - np.roll(field, 1, a)) / (2 * cell) for a in (1, 0))
    return along_x, along_y
