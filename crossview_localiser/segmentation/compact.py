"""The default segmenter: a small network that runs in real time on a CPU."""

from pathlib import Path

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.inference.model_folder import ModelFolder
from crossview_localiser.inference.onnx_runtime import Shapes
from crossview_localiser.inference.runtime import Runtime

STRIDE = 32
SHAPES = Shapes((1, 3, STRIDE, STRIDE), (1, 3, 384, 640), (1, 3, 1024, 1024))


class CompactSegmenter:
    def __init__(self, path: Path, runtime: Runtime) -> None:
        folder = ModelFolder.open(path, "compact")
        self._network = runtime.load(folder, "segmenter", SHAPES)
        self.fingerprint = f"compact {folder.digest('segmenter')} {folder.card.sure}"
        self._sure = folder.card.sure

    def chances(self, image: Array) -> Array:
        height, width = image.shape[:2]
        padded = cv2.copyMakeBorder(image, 0, -height % STRIDE, 0, -width % STRIDE, cv2.BORDER_REPLICATE)
        logits = self._network(np.multiply(cv2.split(padded), np.float32(1 / 255))[None])[0, 0, :height, :width]
        chances = 0.5 + 0.5 * np.tanh(0.5 * logits)
        return _by_hysteresis(chances, self._sure) if self._sure > 0.5 else np.asarray(chances)


def _by_hysteresis(chances: Array, sure: float) -> Array:
    """Clods and glints pass for rock weakly all over. A blob stays, with its outline, only if some of it is sure."""
    rock = chances > 0.5
    count, blobs = cv2.connectedComponents(rock.view(np.uint8))
    pixels, flat = np.flatnonzero(rock), chances.ravel()
    labels, is_sure = np.asarray(blobs, np.int32).ravel()[pixels], np.zeros(count, bool)
    is_sure[labels[flat[pixels] > sure]] = True
    flat[pixels[~is_sure[labels]]] = 0.499  # as near as a pixel that only just missed, so that rounding changes little
    return flat.reshape(chances.shape)
