"""Templates against a window of the map at every position, by FFT."""

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.kernels import inner, kernel

_PEAKS = 6  # kept for each turn


class Correlator:
    """One spectrum of a template serves four headings: the map is turned a quarter, and a convolution turns a half."""

    def __init__(self, mapped: Array, radius: int) -> None:
        self._shape, self._radius = np.array(mapped.shape[:2]), radius
        self._side = 16 * cv2.getOptimalDFTSize(-(-(max(*mapped.shape[:2], radius + 1) + radius) // 16))
        square = np.pad(mapped, [*((0, self._side - extent) for extent in self._shape), (0, 0)])
        self._spectra = self._transformed(square), self._transformed(cv2.rotate(square, cv2.ROTATE_90_CLOCKWISE))
        self.size = 2 * self._spectra[0].nbytes

    def peaks(self, template: Array, turns: Array) -> Array:
        """Rows of score, quarter turns, and the row and column of the template's middle."""
        spectrum = self._transformed(template / (cv2.norm(template) + 1e-9))
        products, found = np.empty((4, self._side, self._side), np.float32), []
        for quarter, mapped in enumerate(self._spectra):
            _multiply(mapped, spectrum, products[quarter], products[quarter + 2])
        for turn in turns.tolist():
            cv2.idft(products[turn], spectrum[0], cv2.DFT_REAL_OUTPUT)
            found.append(_peaks(spectrum[0], turn, self._radius, self._shape))
        return np.concatenate(found)

    def _transformed(self, picture: Array) -> Array:
        plane = np.zeros((self._side, self._side), np.float32)
        spectra = np.empty((picture.shape[2], *plane.shape), np.float32)
        for channel, spectrum in zip(cv2.split(picture), spectra, strict=True):
            plane[: len(channel), : len(channel)] = channel
            cv2.dft(plane, spectrum)
        return spectra


@kernel
def _multiply(mapped: Array, seen: Array, correlation: Array, convolution: Array) -> None:
    """Both spectra, summed over channels, in OpenCV's packing of a real picture with even sides."""
    for row in range(len(correlation)):
        correlation[row] = convolution[row] = 0
        for n in range(len(seen)):
            _add_products(mapped[n, row], seen[n, row], correlation[row], convolution[row])
    for edge in (0, len(correlation) - 1):  # these two columns are packed downwards
        correlation[:, edge] = convolution[:, edge] = 0
        for n in range(len(seen)):
            _add_products(mapped[n, :, edge], seen[n, :, edge], correlation[:, edge], convolution[:, edge])


@inner
def _add_products(a: Array, b: Array, conjugate: Array, plain: Array) -> None:
    """The first and the last number are real, and those between are complex pairs."""
    for end in (0, len(a) - 1):
        conjugate[end] += a[end] * b[end]
        plain[end] += a[end] * b[end]
    for pair in range(len(a) // 2 - 1):
        re, im = 2 * pair + 1, 2 * pair + 2
        reals, imaginaries, first, second = a[re] * b[re], a[im] * b[im], a[im] * b[re], a[re] * b[im]
        conjugate[re], conjugate[im] = conjugate[re] + reals + imaginaries, conjugate[im] + first - second
        plain[re], plain[im] = plain[re] + reals - imaginaries, plain[im] + first + second


@kernel
def _peaks(scores: Array, turn: int, radius: int, shape: Array) -> Array:
    """The rows of `Correlator.peaks` for one turn."""
    side, peaks = len(scores), np.empty((_PEAKS, 4))
    ranks = scores.view(np.int32)  # positive floats sort as their bits do, and integers are quicker to compare
    maxima = np.empty(side, np.int32)
    for row in range(side):
        maxima[row] = _largest(ranks[row])
    for n in range(_PEAKS):
        v = _place(maxima, _largest(maxima))
        u = _place(ranks[v], maxima[v])
        peaks[n, 0], peaks[n, 1] = scores[v, u] / side**2, turn
        for row in range(max(v - 2, 0), min(v + 3, side)):
            ranks[row, max(u - 2, 0) : u + 3] = 0
            maxima[row] = _largest(ranks[row])
        middle = radius if turn < 2 else side - radius
        v, u = (v + middle) % side, (u + middle) % side
        if turn % 2:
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


@inner
def _place(row: Array, value: np.int32) -> int:
    """Numba's `argmax` would import SciPy, at every start."""
    for k in range(len(row)):
        if row[k] == value:
            return k
    return 0
