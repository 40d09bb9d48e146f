"""Every position, heading and tilt at one level of the pyramid, by FFT: the guesses that a fit starts from."""

import itertools
import math
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.fft

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.camera import look_up
from crossview_localiser.kernels import kernel
from crossview_localiser.measurement.birdseye.atlas import Atlas
from crossview_localiser.measurement.birdseye.projection import grid_points

_TILTS = 0.05 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])  # of the ground, ahead and to the left
_TOLERANCE = 1.5  # pixels by which a feature may be out of place and still match
_COMPONENTS = 4  # of the embedding
_PEAKS = 6  # kept for each heading and tilt


@dataclass(frozen=True, eq=False)
class Guesses:
    """Best first, in camera heights."""

    poses: Array  # (n, 3)
    tilts: Array  # (n, 2)
    pivot: Array  # (2,) the point in view whose place is known best
    sigmas: tuple[float, float, float]  # of that place, the heading and the tilt


def guess_poses(
    grid: tuple[Array, Array, float],
    atlas: Atlas,
    level: int,
    window: Array,
    headings: tuple[float, float] | None,
    tilts: int,
) -> Guesses | None:
    """`grid` is a view's vectors at one level, their centre and their pixels a camera height.

    `window` is the top, bottom, left and right of where the camera may be. `headings` is the middle of those that
    are possible, and how far they go either way. Only the first `tilts` are tried.
    """
    vectors, centre, scale = grid
    xy = grid_points(centre, vectors.shape, 1)
    vectors = _evened(vectors, np.hypot(xy[..., 0], xy[..., 1]) / scale, scale)
    energy = np.square(vectors).sum(axis=2)
    if energy.sum() < 1e-3:
        return None
    pivot = np.tensordot(energy, xy, 2) / energy.sum()
    squared = np.square(xy - pivot).sum(axis=2)
    extent = math.sqrt((energy * squared).sum() / energy.sum()) + 1
    quarter = math.ceil(np.pi / 2 * extent / _TOLERANCE)  # headings in a right angle
    radius = math.ceil(min(2.2 * extent, math.sqrt(squared[energy > 0].max())))

    axes = np.linalg.eigh(np.tensordot(vectors, vectors, ((0, 1), (0, 1))))[1][:, -_COMPONENTS:]
    edges = (window + math.ceil(np.hypot(*pivot) + radius) * np.array([-1, 1, -1, 1])).clip(
        0, np.repeat(atlas.shapes[level], 2)
    )
    correlator, vectors = _Correlator(atlas.window(level, *edges.tolist()) @ axes, radius), vectors @ axes
    found, square = [], grid_points(np.zeros(2), (2 * radius + 1,) * 2, 1)
    for tilt, yaw in itertools.product(_TILTS[:tilts], np.arange(quarter) * (np.pi / 2 / quarter)):
        yaws = yaw + np.arange(4) * np.pi / 2
        turns = np.flatnonzero(abs(se2.wrap(yaws - headings[0])) < headings[1]) if headings else np.arange(4)
        if len(turns):
            anchor = pivot / (1 + pivot @ tilt / scale)
            true = se2.apply(np.append(anchor, -yaw), square)
            laid = true / np.maximum(1 - true @ tilt / scale, 0.1)[..., None]
            score, turn, v, u = correlator.peaks(look_up(vectors, (laid - xy[0, 0]) * (1, -1)), turns).T
            pivots = np.column_stack([edges[2] + u + 0.5, -(edges[0] + v + 0.5), yaw + turn * np.pi / 2])
            poses = se2.compose(pivots, np.append(-anchor, 0)) / (scale, scale, 1)
            found.append(np.column_stack([score, poses, np.tile(tilt, (len(u), 1))]))
    table = np.concatenate(found)
    table = table[np.argsort(-table[:, 0])]
    return Guesses(
        table[:, 1:4], table[:, 4:], pivot / scale, (1.2 / scale, 0.7 * np.pi / 2 / quarter, 0.6 * _TILTS.max())
    )


def _evened(vectors: Array, distance: Array, scale: float) -> Array:
    """No one stone may outweigh the rest. Far ground counts for less, as what is left of the tilt moves it further."""
    energy = np.square(vectors).sum(axis=2)
    local = cv2.GaussianBlur(energy, (0, 0), 3) + 0.2 * energy.mean() + 1e-9
    astray = scale * distance * np.hypot(0.02, 0.4 * _TILTS.max() * distance)
    return np.asarray(vectors / (np.sqrt(local) * (1 + (astray / _TOLERANCE) ** 2))[..., None], np.float32)


class _Correlator:
    """A quarter turn of the map stands for one of the template, whose spectrum then serves four headings."""

    def __init__(self, mapped: Array, radius: int) -> None:
        self._shape, self._radius = np.array(mapped.shape[:2]), radius
        self._side = side = scipy.fft.next_fast_len(max(*self._shape, radius + 1) + radius, real=True)
        planes = np.pad(np.moveaxis(mapped, -1, 0), [(0, 0), *((0, side - extent) for extent in self._shape)])
        self._spectra = np.stack([scipy.fft.rfft2(np.rot90(planes, -turns, (1, 2))) for turns in range(4)])

    def peaks(self, template: Array, turns: Array) -> Array:
        """Rows of score, quarter turns, and the row and column of the template's middle."""
        side, planes = self._side, np.moveaxis(template, -1, 0) / (np.linalg.norm(template) + 1e-9)
        spectrum = scipy.fft.fft(scipy.fft.rfft(planes, side), side, axis=1)
        scores = scipy.fft.irfft2(_products(self._spectra, turns, spectrum), (side, side), overwrite_x=True)
        found = []
        for turn, plane in zip(turns, scores, strict=True):
            peaks = _peaks(plane)
            v, u = (peaks[:, :2].T + self._radius) % side
            for _ in range(turn):
                v, u = side - 1 - u, v
            # Beyond the map's last row or column lies the wrapped margin before its first.
            places = np.column_stack([v, u]) - side * (np.column_stack([v, u]) > (side + self._shape) / 2)
            found.append(np.column_stack([peaks[:, 2], np.full(len(places), turn), places]))
        return np.concatenate(found)


@kernel
def _products(spectra: Array, turns: Array, spectrum: Array) -> Array:
    """The spectra of the correlations, summed over channels."""
    out = np.zeros((len(turns), *spectrum.shape[1:]), np.complex64)
    for row in range(spectrum.shape[1]):
        for n in range(len(turns)):
            total = out[n, row]
            for channel in range(len(spectrum)):
                mapped, seen = spectra[turns[n], channel, row], spectrum[channel, row]
                for column in range(len(total)):
                    total[column] += mapped[column] * np.conj(seen[column])
    return out


def _peaks(scores: Array) -> Array:
    """Rows of row, column and score."""
    peaks = np.empty((_PEAKS, 3))
    maxima = scores.max(axis=1)
    for peak in peaks:
        v = int(maxima.argmax())
        u = int(scores[v].argmax())
        peak[:] = v, u, scores[v, u]
        rows = slice(max(v - 2, 0), v + 3)
        scores[rows, max(u - 2, 0) : u + 3] = -np.inf
        maxima[rows] = scores[rows].max(axis=1)
    return peaks
