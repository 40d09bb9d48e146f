"""The paper's measurement: the cosine similarity of a ground view and each pose's aerial patch."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.patch_geometry import UNSEEN, PatchGeometry
from crossview_localiser.inference.model_folder import ModelFolder
from crossview_localiser.inference.onnx_runtime import Shapes
from crossview_localiser.inference.runtime import Runtime
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.measurement.measurement import Effort, Region, against_chance, distinct
from crossview_localiser.measurement.patches import LEVEL, PatchSampler, ground_patch
from crossview_localiser.measurement.sampling import Review, Sampled, Sampling
from crossview_localiser.sensors.view import View

SHARPNESS = 16.0  # the log-likelihood a unit of similarity, at which the shipped encoder was trained
_INDEX_STEP, _INDEX_HEADINGS = 0.11, 30  # the search grid: its spacing in patch sides, and its headings
_BLOCK, _BLOCKS_KEPT = 6, 500  # grid points a side of a block
_PIECE = 1024  # patches cut at once, which bounds memory


class DualEncoder:
    """The two networks of a model folder."""

    def __init__(self, folder: ModelFolder, runtime: Runtime) -> None:
        self.geometry, self.takes_rgb = PatchGeometry.of(folder.card.patch), folder.card.input == "rgb"
        self.is_small = folder.card.architecture == "small"
        one = (1, 3 if self.takes_rgb else 1, self.geometry.pixels, self.geometry.pixels)
        usual, largest = (128, _PIECE) if self.is_small else (8, 64)
        self.ground = runtime.load(folder, "ground", Shapes(one, one, one))
        self.aerial = runtime.load(folder, "aerial", Shapes(one, (usual, *one[1:]), (largest, *one[1:])))


class Embedding:
    """`sharpness` is the paper's ln b, where it is set."""

    def __init__(
        self, encoder: DualEncoder, site: SiteMap, camera_height: float, sharpness: float | None, sampling: Sampling
    ) -> None:
        layer = site.aerial if encoder.takes_rgb else site.rocks
        if layer is None:
            raise CrossviewError("an RGB embedding model needs the aerial image, not only its rocks")
        self.encoder, self.frame, self.sampling = encoder, site.frame, sampling
        self.sharpness, self.is_quick = sharpness or SHARPNESS, encoder.is_small
        self.needs_mask = not encoder.takes_rgb
        self.sampler = PatchSampler.of(layer, encoder.geometry, camera_height)
        self.side = encoder.geometry.side * camera_height
        self.convergence_radius, self.floor = 0.06 * self.side, (0.012 * self.side, 0.015)
        self.efforts = (Effort(self.side * (6.4 if encoder.is_small else _BLOCK * _INDEX_STEP), 0.2),)
        self._block = lru_cache(_BLOCKS_KEPT)(self._embedded_block)
        self._on_device: Callable[[Array, Array], Array] | None = None
        if scorer := getattr(encoder.aerial, "patch_scorer", None):
            self._on_device = scorer(self.sampler.raster, LEVEL, UNSEEN, self.sampler.pixels)
        self.chance = self.embed(site.frame.random_poses(1024 if encoder.is_small else 64, np.random.default_rng(0)))

    def observe(self, view: View, brief: bool = False) -> "EmbeddingObservation | None":
        picture = view.image if self.encoder.takes_rgb else view.mask
        if picture is None or picture.min() == picture.max():
            return None
        patch = ground_patch(view, picture, self.encoder.geometry)
        return EmbeddingObservation(self, self.encoder.ground(np.ascontiguousarray(patch[None]))[0])

    def embed(self, poses: Array) -> Array:
        piece = _PIECE if self.encoder.is_small else 64
        return np.concatenate(
            [self.encoder.aerial(self.sampler(poses[i : i + piece])) for i in range(0, len(poses), piece)]
        )

    def similarity(self, ground: Array, poses: Array) -> Array:
        """One batch for all poses. Those within a quarter of a patch's pixel of each other share a patch."""
        quantum = np.array([self.side, self.side, 2.0]) / (4 * self.sampler.pixels)
        cells = np.rint(se2.difference(poses, poses[0]) / quantum).astype(np.int64)
        keys = (cells[:, 0] * 2_000_003 + cells[:, 1]) * 8191 + cells[:, 2]
        _, first, shared = np.unique(keys, return_index=True, return_inverse=True)
        centres = poses[0] + cells[first] * quantum
        if self._on_device:
            return np.asarray(self._on_device(self.sampler.corners(centres), ground)[shared])
        return np.asarray((self.embed(centres) @ ground)[shared])

    def index(self, region: Region) -> tuple[Array, Array]:
        """A grid of poses over a region, with their embeddings, made a block at a time and kept."""
        side = _BLOCK * _INDEX_STEP * self.side
        columns, rows = (
            range(int(low / side), max(math.ceil(high / side), int(low / side) + 1))
            for low, high in ((region.left, region.right), (region.bottom, region.top))
        )
        poses, vectors = zip(*itertools.starmap(self._block, itertools.product(columns, rows)), strict=True)
        return np.concatenate(poses), np.concatenate(vectors)

    def _embedded_block(self, column: int, row: int) -> tuple[Array, Array]:
        side, steps = _BLOCK * _INDEX_STEP * self.side, (np.arange(_BLOCK) + 0.5) / _BLOCK
        headings = np.linspace(-np.pi, np.pi, _INDEX_HEADINGS, endpoint=False)
        local = np.stack(np.meshgrid((column + steps) * side, (row + steps) * side, headings), -1).reshape(-1, 3)
        local[:, :2] = np.minimum(local[:, :2], self.frame.size)
        poses = se2.compose(self.frame.pose, np.unique(local, axis=0))
        return poses, self.embed(poses)


@dataclass(frozen=True, eq=False)
class EmbeddingObservation(Sampled):
    source: Embedding
    ground: Array

    @property
    def sampling(self) -> Sampling:
        return self.source.sampling

    def log_likelihood(self, poses: Array) -> Array:
        source = self.source
        return against_chance(
            source.sharpness * source.similarity(self.ground, poses), source.sharpness * (source.chance @ self.ground)
        )

    def places(self, region: Region, effort: int) -> list[Gaussian]:
        poses, embeddings = self.source.index(region)
        scores = np.where(region.admits(poses[:, 2]), embeddings @ self.ground, -np.inf)
        step = _INDEX_STEP * self.source.side
        best = distinct(poses, scores, 1.5 * step, 0.3, 8)
        return [Gaussian.around(poses[i], step / 2, np.pi / _INDEX_HEADINGS) for i in best]

    def review(self, pose: Array) -> Review:
        return Review(self.source.floor)
