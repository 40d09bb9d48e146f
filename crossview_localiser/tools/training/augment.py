"""Crops of labelled pictures as other cameras, on other days, would have taken them."""

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.tools.simulation.noise import log_uniform


def random_crop(picture: Array, side: int, rng: np.random.Generator) -> Array:
    """A (side, side, 4) window of a photograph and its label, at a random scale and a slight turn."""
    zoom = max(log_uniform(rng, 0.42, 1.35), side / min(picture.shape[:2]))
    window = min(round(side / zoom), *picture.shape[:2])
    top, left = (rng.integers(extent - window + 1) for extent in picture.shape[:2])
    crop = resize(picture[top : top + window, left : left + window], side, side)
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 12), 1.0)
    return cv2.warpAffine(crop, turn, (side, side), borderMode=cv2.BORDER_REFLECT)


def paste_rocks(target: Array, source: Array, rng: np.random.Generator) -> Array:
    """Lay one crop's rocks on another's ground, partly in its colours, so that neither is learnt by heart."""
    cover = ((source[..., 3:].astype(np.float32) - 100) / 80).clip(0, 1)
    ratio = np.array(cv2.mean(target)) / (np.array(cv2.mean(source)) + 1)
    gain = np.append(ratio[:3] ** rng.uniform(0.4, 1.0), 1).astype(np.float32)
    return np.asarray(target + cover * (source * gain - target)).clip(0, 255).astype(np.uint8)


def relight(image: Array, rng: np.random.Generator) -> Array:
    """A sensor with no gamma, a bad exposure, light that falls off across the picture, and a lamp's glare."""
    v, u = (np.linspace(-1, 1, side, dtype=np.float32) for side in image.shape[:2])
    values = (image / np.float32(255)) ** np.float32(log_uniform(rng, 0.9, 1.9))
    falloff = np.exp(np.add.outer(v * rng.normal(0, 0.3), u * rng.normal(0, 0.3)))
    values *= (falloff * log_uniform(rng, 0.1, 0.65) / (np.quantile(values[::4, ::4], 0.7) + 0.02))[..., None]
    for _ in range(rng.poisson(0.4)):
        squared = np.add.outer((v - rng.uniform(-1.3, 1.3)) ** 2, (u - rng.uniform(-1.3, 1.3)) ** 2)
        values += (log_uniform(rng, 0.2, 4) / (1 + squared / log_uniform(rng, 0.02, 0.3) ** 2))[..., None]
    return np.asarray((values * 255).clip(0, 255).astype(np.uint8))


def recolour(image: Array, rng: np.random.Generator) -> Array:
    """Exposure, white balance, gamma, grey, blur, sharpening, noise and JPEG, on uint8 RGB."""
    levels = np.arange(256, dtype=np.float32)[:, None] / 255
    gain = np.exp(rng.normal(0.03, 0.2) + rng.normal(0, 0.05, 3))
    curve = (levels ** log_uniform(rng, 0.7, 1.35) * gain + rng.normal(0, 0.025)) * 255
    image = cv2.LUT(image, curve.clip(0, 255).astype(np.uint8)[:, None])
    saturation = 0.0 if rng.random() < 0.25 else rng.uniform(0.55, 1.25)
    image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * np.array([[0.299, 0.587, 0.114]]))
    if rng.random() < 0.5:
        amount = rng.uniform(-0.8, 1.0)  # below zero this sharpens
        image = cv2.addWeighted(image, 1 - amount, cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.0)), amount, 0)
    if rng.random() < 0.7:
        noise = rng.standard_normal((*image.shape[:2], 1), dtype=np.float32) * np.float32(log_uniform(rng, 0.7, 7))
        image = (image + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.7:
        encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 96))])[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1]
    return image
