"""Every position, heading and tilt at one level of the pyramid, by FFT: the guesses that a fit starts from."""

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

T = dict(step=0.045, tol=1.5, miss=1.3, tilts=[[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]], gs=3, gp=1)
_PEAKS = 6  # kept for each heading and tilt


@dataclass(frozen=True, eq=False)
class Guesses:
    """Best first, in camera heights."""

    poses: Array  # (n, 3)
    tilts: Array  # (n, 2)
    pivot: Array  # (2,) the point in view whose place is known best
    sigmas: tuple[float, float, float]  # of that place, the heading and the tilt


def guess_poses(
    vectors: Array,
    centre: Array,
    scale: float,
    atlas: Atlas,
    level: int,
    window: Array,
    headings: tuple[float, float] | None,
) -> Guesses | None:
    """`vectors` (rows, columns, channels) is a view's grid, and `window` the top, bottom, left and right of the camera.

    `headings` is the middle of those that are possible, and how far they go either way.
    """
    xy = grid_points(centre, *vectors.shape[:2], 1)
    distance = np.hypot(xy[..., 0], xy[..., 1]) / scale
    # Far ground counts for less, as what is left of the tilt moves it further.
    astray = scale * distance * np.hypot(0.02, 0.4 * T["step"] * distance)
    vectors = _evened(vectors, T["gs"], T["gp"]) / (1 + (astray[..., None] / T["tol"]) ** 2)
    energy = np.square(vectors).sum(axis=2)
    if energy.sum() < 1e-3:
        return None
    pivot = np.tensordot(energy, xy, 2) / energy.sum()
    squared = np.square(xy - pivot).sum(axis=2)
    spread = math.sqrt((energy * squared).sum() / energy.sum()) + 1
    quarter = math.ceil(np.pi / 2 * spread / T["miss"])
    radius = math.ceil(min(2.2 * spread, math.sqrt(squared[energy > 0].max())))

    top, bottom, left, right = window + math.ceil(np.hypot(*pivot) + radius) * np.array([-1, 1, -1, 1])
    rows, columns = atlas.shapes[level]
    top, bottom, left, right = max(top, 0), min(bottom, rows), max(left, 0), min(right, columns)
    side = scipy.fft.next_fast_len(max(bottom - top + radius, right - left + radius, 2 * radius + 1), real=True)
    mapped = np.moveaxis(atlas.window(level, top, bottom, left, right), -1, 0)
    mapped = np.pad(mapped, [(0, 0), (0, side - bottom + top), (0, side - right + left)])
    # A quarter turn of the map stands for one of the view, whose spectrum then serves four headings.
    spectra = np.stack([scipy.fft.rfft2(np.rot90(mapped, -turns, (1, 2))) for turns in range(4)])

    found, square = [], grid_points(np.zeros(2), 2 * radius + 1, 2 * radius + 1, 1)
    for tilt in T["step"] * np.array(T["tilts"]):
        anchor = pivot / (1 + pivot @ tilt / scale)
        for yaw in np.arange(quarter) * (np.pi / 2 / quarter):
            yaws = yaw + np.arange(4) * np.pi / 2
            turns = (
                np.arange(4) if headings is None else np.flatnonzero(abs(se2.wrap(yaws - headings[0])) < headings[1])
            )
            if not len(turns):
                continue
            true = se2.apply(np.array([*anchor, -yaw], np.float32), square)
            laid = true / np.maximum(1 - true @ (tilt / scale).astype(np.float32), 0.1)[..., None]
            uv = (laid - xy[0, 0]) * np.float32([1, -1])
            template = np.dstack([look_up(half, uv) for half in np.dsplit(vectors, 2)])
            template /= np.linalg.norm(template) + 1e-9
            spectrum = scipy.fft.fft(scipy.fft.rfft(np.moveaxis(template, -1, 0), side), side, axis=1)
            scores = scipy.fft.irfft2(_products(spectra, turns, spectrum), (side, side))
            for turn, plane in zip(turns, scores, strict=True):
                v, u, score = _peaks(plane).T
                v, u = (v + radius) % side, (u + radius) % side
                for _ in range(turn):
                    v, u = side - 1 - u, v
                # Beyond the window's last row or column lies the wrapped margin before its first.
                v, u = (
                    np.where(at > (side + size) / 2, at - side, at)
                    for at, size in ((v, bottom - top), (u, right - left))
                )
                places = np.column_stack([left + u + 0.5, -(top + v + 0.5), np.full(len(u), yaws[turn])])
                poses = se2.compose(places, np.append(-anchor, 0)) / (scale, scale, 1)
                found.append(np.column_stack([score, poses, np.tile(tilt, (len(u), 1)), places[:, :2]]))
    table = np.concatenate(found)
    table = table[np.argsort(-table[:, 0])]
    return Guesses(
        table[:, 1:4], table[:, 4:6], pivot / scale, (1.2 / scale, 0.7 * np.pi / 2 / quarter, 0.6 * T["step"])
    )


def _evened(vectors: Array, sigma: float, power: float) -> Array:
    energy = np.square(vectors).sum(axis=2)
    local = cv2.GaussianBlur(energy, (0, 0), sigma) + 0.2 * energy.mean() + 1e-9
    return np.asarray(vectors * local[..., None] ** (-power / 2))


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
