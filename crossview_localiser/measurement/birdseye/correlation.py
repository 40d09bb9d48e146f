"""Masked, normalised correlation of texture and colour: directly for particles, by FFT for a search."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.fft

from crossview_localiser.arrays import Array
from crossview_localiser.kernels import kernel
from crossview_localiser.measurement.birdseye.warp import Overhead, masked_blur, turned

_HEADINGS = 72
_PEAKS_A_HEADING = 12


def features(image: Array, weight: Array) -> Array:
    """(rows, columns, 2): brightness and greenness with shading taken out and contrast evened."""
    logs = np.log(image.astype(np.float32) + 12)
    plain = np.dstack([logs.mean(axis=2), 1.5 * (logs[..., 1] - logs[..., 0])])
    detail = masked_blur(plain, weight, 0.9) - masked_blur(plain, weight, 5.0)
    # Without this, one strong edge, such as a trail's, would match anywhere along it.
    contrast = masked_blur(np.square(detail).sum(axis=2, keepdims=True), weight, 3.0)
    return np.asarray(detail / np.sqrt(contrast + 0.008**2) * (weight[..., None] > 0), dtype=np.float32)


class Correlation:
    spacing, heading_step = 1.0, 2 * np.pi / _HEADINGS / 2

    def __init__(self, aerial: Overhead) -> None:
        self.map = features(aerial.image, aerial.weight)

    def scorer(self, ground: Overhead) -> "_CorrelationScorer":
        radius = len(ground.image) // 2
        distance = np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) / radius
        # Far ground is blurred along the line of sight, and moved by every bump.
        weight = (ground.weight * (1.15 - distance).clip(0, 0.7) * (distance <= 1)).astype(np.float32)
        return _CorrelationScorer(self.map, features(ground.image, ground.weight), weight)


@dataclass(frozen=True, eq=False)
class _CorrelationScorer:
    map: Array
    template: Array
    weight: Array

    def scores(self, poses: Array) -> Array:
        rows, columns = np.nonzero(self.weight)
        rows, columns = (index[(rows + columns) % 2 == 0] for index in (rows, columns))  # the features are smooth
        radius = len(self.weight) // 2
        points = np.column_stack(
            [columns - radius, rows - radius, self.template[rows, columns], self.weight[rows, columns]]
        )
        return _correlate(self.map, points, np.ascontiguousarray(poses))

    def peaks(self, left: int, top: int, right: int, bottom: int) -> tuple[Array, Array]:
        """Every position and heading, at half size."""
        radius = len(self.weight) // 4 * 2
        margin = len(self.weight) // 2 - radius
        u0, v0 = max(0, left - radius), max(0, top - radius)
        window = self.map[v0 : bottom + radius, u0 : right + radius]
        window = cv2.pyrDown(window)
        shape = [scipy.fft.next_fast_len(side + radius, real=True) for side in window.shape[:2]]
        spectra = scipy.fft.rfft2(np.dstack([window, np.square(window).sum(axis=2)]).transpose(2, 0, 1), shape)
        inner = np.s_[margin : len(self.weight) - margin, margin : len(self.weight) - margin]
        both = np.dstack([self.template * self.weight[..., None], self.weight])[inner]
        found = []
        for yaw in np.linspace(-np.pi, np.pi, _HEADINGS, endpoint=False):
            mask = cv2.pyrDown(turned(both, yaw))
            products = spectra * scipy.fft.rfft2(mask[::-1, ::-1].transpose(2, 0, 1), shape)
            shift = radius // 2
            sums = scipy.fft.irfft2(np.stack([products[0] + products[1], products[2]]), shape)
            agreement, energy = sums[:, shift : shift + window.shape[0], shift : shift + window.shape[1]]
            score = np.ascontiguousarray(agreement / np.sqrt(np.maximum(energy, 0.4 * mask[..., 2].sum())))
            v, u = np.nonzero((score == cv2.dilate(score, np.ones((5, 5)))) & (score > 0.5 * score.max()))
            best = np.argsort(-score[v, u])[:_PEAKS_A_HEADING]
            found.append(np.column_stack([u0 + 2 * u[best], v0 + 2 * v[best], np.full(len(best), yaw)]))
        poses = np.concatenate(found)
        return poses, self.scores(poses)


@kernel
def _correlate(features: Array, points: Array, poses: Array) -> Array:
    """`points` are rows of column offset, row offset, two features and a weight."""
    height, width = features.shape[:2]
    scores = np.zeros(len(poses))
    own = (points[:, 4] * (points[:, 2] ** 2 + points[:, 3] ** 2)).sum()
    least = 0.4 * points[:, 4].sum()  # so that a sliver of overlap at the map's edge cannot score well
    for n in range(len(poses)):
        cos, sin = math.cos(poses[n, 2]), math.sin(poses[n, 2])
        agreement = energy = 0.0
        for k in range(len(points)):
            u = poses[n, 0] + cos * points[k, 0] + sin * points[k, 1]
            v = poses[n, 1] - sin * points[k, 0] + cos * points[k, 1]
            if 0 <= u < width - 1 and 0 <= v < height - 1:
                i, j = int(u), int(v)
                a, b = u - i, v - j
                for c in range(2):
                    upper = features[j, i, c] + a * (features[j, i + 1, c] - features[j, i, c])
                    lower = features[j + 1, i, c] + a * (features[j + 1, i + 1, c] - features[j + 1, i, c])
                    value = upper + b * (lower - upper)
                    agreement += points[k, 4] * points[k, 2 + c] * value
                    energy += points[k, 4] * value * value
        scores[n] = agreement / math.sqrt(own * max(energy, least) + 1e-12)
    return scores
