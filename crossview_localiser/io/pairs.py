"""A data set of ground and aerial pairs on disk, split by scene."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.patch_geometry import UNSEEN, PatchGeometry
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.io.files import read_bytes, write_atomically
from crossview_localiser.io.images import read_pixels, write_image

Split = Literal["train", "validation"]


class _Scene(BaseModel):
    split: Split
    pairs: int
    source: str


class _Index(BaseModel):
    format_version: Literal[1] = 1
    patch: dict[str, float]
    scenes: list[_Scene]


@dataclass(frozen=True, eq=False)
class Pair:
    """Patches as the networks take them: (3, n, n) for RGB and (1, n, n) for masks."""

    rgb: tuple[Array, Array]
    mask: tuple[Array, Array]


class PairWriter:
    def __init__(self, out: Path, geometry: PatchGeometry) -> None:
        if out.exists() and any(out.iterdir()):
            raise CrossviewError(f"{out} is not empty: choose another --out")
        self._out, self.index = out, _Index(patch=asdict(geometry), scenes=[])

    def add_scene(self, pairs: Iterable[Pair], split: Split, source: str) -> None:
        """The index is rewritten after each scene, so an interrupted set is a whole smaller one."""
        count = 0
        for count, pair in enumerate(pairs, 1):
            for kind, patches in (("rgb", pair.rgb), ("mask", pair.mask)):
                write_image(_path(self._out, len(self.index.scenes), count - 1, kind), _pack(patches))
        self.index.scenes.append(_Scene(split=split, pairs=count, source=source))
        write_atomically(self._out / "dataset.json", self.index.model_dump_json(indent=2) + "\n")


class PairSet:
    def __init__(self, path: Path, split: Split, kind: str) -> None:
        try:
            index = _Index.model_validate_json(read_bytes(path / "dataset.json", "data set"))
        except ValidationError as error:
            problem = error.errors()[0]
            raise CrossviewError(f"cannot use the data set {path}: {problem['loc']} {problem['msg']}") from error
        self.geometry = PatchGeometry.of(index.patch)
        scenes = [(number, scene.pairs) for number, scene in enumerate(index.scenes) if scene.split == split]
        self._files = [_path(path, number, pair, kind) for number, pairs in scenes for pair in range(pairs)]
        if len(self._files) < 2:
            raise CrossviewError(f"the data set {path} has {len(self._files)} {split} pairs; it needs more scenes")

    def __len__(self) -> int:
        return len(self._files)

    def batch(self, indices: Iterable[int], geometry: PatchGeometry) -> tuple[Array, Array]:
        """Ground and aerial patches (n, channels, pixels, pixels) for a model, whose pixel count may differ."""
        if replace(self.geometry, pixels=(pixels := geometry.pixels)) != geometry:
            raise CrossviewError(f"the model takes patches of {geometry} and the data set has {self.geometry}")
        levels = [resize(read_pixels(self._files[index]).astype(np.float32), 2 * pixels, pixels) for index in indices]
        patches = np.stack([np.atleast_3d(both).transpose(2, 0, 1) for both in levels]) * np.float32((1 - UNSEEN) / 255)
        return patches[..., :pixels] + np.float32(UNSEEN), patches[..., pixels:] + np.float32(UNSEEN)


def _path(root: Path, scene: int, pair: int, kind: str) -> Path:
    return root / f"scene-{scene:03d}" / f"{pair:05d}-{kind}.png"


def _pack(patches: tuple[Array, Array]) -> Array:
    """Ground on the left and aerial on the right, from black for `UNSEEN` to white for 1."""
    both = np.concatenate(patches, axis=2).transpose(1, 2, 0)
    levels = np.rint((both - UNSEEN) * 255 / (1 - UNSEEN)).clip(0, 255).astype(np.uint8)
    return np.asarray(levels[..., 0] if levels.shape[2] == 1 else levels)
