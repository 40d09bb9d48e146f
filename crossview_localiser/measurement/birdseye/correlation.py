"""Templates against a window of the map at every position, by FFT."""

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.kernels import inner, kernel

_PEAKS = 6  # kept for each turn


class Correlator:
    """A quarter turn of the map stands for one of the template, whose spectrum then serves four headings."""

    def __init__(self, mapped: Array, radius: int) -> None:
        self._shape, self._radius = np.array(mapped.shape[:2]), radius
        self._side = side = 8 * cv2.getOptimalDFTSize(-(-(max(*mapped.shape[:2], radius + 1) + radius) // 8))
        planes = np.pad(np.moveaxis(mapped, -1, 0), [(0, 0), *((0, side - extent) for extent in self._shape)])
        self._spectra = np.array([[cv2.dft(np.rot90(plane, -turns)) for plane in planes] for turns in range(4)])

    def peaks(self, template: Array, turns: Array) -> Array:
        """Rows of score, quarter turns, and the row and column of the template's middle."""
        side, size = self._side, len(template)
        spectrum, plane = np.empty_like(self._spectra[0]), np.zeros((side, side), np.float32)
        for channel, out in zip(np.moveaxis(template, -1, 0) / (cv2.norm(template) + 1e-9), spectrum, strict=True):
            plane[:size, :size] = channel
            cv2.dft(plane, out, nonzeroRows=size)
        found = []
        for turn in turns.tolist():
            _multiply(self._spectra[turn], spectrum, plane)
            cv2.idft(plane, plane, cv2.DFT_REAL_OUTPUT)
            found.append(_peaks(plane, turn, self._radius, self._shape))
        return np.concatenate(found)


@kernel
def _multiply(mapped: Array, seen: Array, out: Array) -> None:
    """The spectrum of the correlation, summed over channels, in OpenCV's packing of a real picture with even sides."""
    last = len(out) - 1
    out[:] = 0
    for row in range(last + 1):
        for channel in range(len(seen)):
            _add_products(mapped[channel, row], seen[channel, row], out[row])
    for column in (0, last):  # these two are packed downwards
        out[:, column] = 0
        for channel in range(len(seen)):
            _add_products(mapped[channel, :, column], seen[channel, :, column], out[:, column])


@inner
def _add_products(a: Array, b: Array, out: Array) -> None:
    """Of a and the conjugate of b. The first and the last number are real, and those between are complex pairs."""
    out[0] += a[0] * b[0]
    out[-1] += a[-1] * b[-1]
    for pair in range(len(out) // 2 - 1):
        real, imaginary = np.uint64(2 * pair + 1), np.uint64(2 * pair + 2)
        out[real] += a[real] * b[real] + a[imaginary] * b[imaginary]
        out[imaginary] += a[imaginary] * b[real] - a[real] * b[imaginary]


@kernel
def _peaks(scores: Array, turn: int, radius: int, shape: Array) -> Array:
    """The rows of `Correlator.peaks` for one turn."""
    side, peaks = len(scores), np.empty((_PEAKS, 4))
    ranks = scores.view(np.int32)  # positive floats sort as their bits do, and integers are quicker to compare
    maxima = np.array([_largest(row) for row in ranks])
    for n in range(_PEAKS):
        v = maxima.argmax()
        u = ranks[v].argmax()
        peaks[n, 0], peaks[n, 1] = scores[v, u] / side**2, turn
        for row in range(max(v - 2, 0), min(v + 3, side)):
            ranks[row, max(u - 2, 0) : u + 3] = 0
            maxima[row] = _largest(ranks[row])
        v, u = (v + radius) % side, (u + radius) % side
        for _ in range(turn):
            v, u = side - 1 - u, v
        # Beyond the map's last row or column lies the wrapped margin before its first.
        peaks[n, 2], peaks[n, 3] = v - side * (2 * v > side + shape[0]), u - side * (2 * u > side + shape[1])
    return peaks


@inner
def _largest(row: Array) -> np.int32:
    largest = np.int32(0)
    for k in range(len(row)):
        largest = max(largest, row[k])
    return largest
