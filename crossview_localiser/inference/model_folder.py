"""A model is a folder: `model.json` says what it is, beside its ONNX graphs and safetensors weights."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError, model_validator

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.files import read_bytes, write_atomically

SHIPPED = Path(__file__).parent.parent / "models"
WEIGHTS = "weights.safetensors"
Architecture = Literal["compact", "dinov2_head", "dense", "small", "transgeo"]


class ModelCard(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    architecture: Architecture
    input: Literal["mask", "rgb"] = "rgb"
    patch: dict[str, float] = {}  # an encoder's `PatchGeometry`
    command: str = ""  # what trained it
    sure: float = 0.5  # for a segmenter: the chance that some pixel of a blob must pass

    @model_validator(mode="after")
    def _encoders_have_a_patch(self) -> "ModelCard":
        if self.architecture in ("small", "transgeo") and self.patch.keys() != {"pixels", "side", "top", "bottom"}:
            raise ValueError("an encoder's patch needs pixels, side, top and bottom")
        return self


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    card: ModelCard

    @classmethod
    def open(cls, path: Path, *architectures: Architecture) -> "ModelFolder":
        """Read a folder, which must hold one of `architectures` if any are named."""
        try:
            card = ModelCard.model_validate_json(read_bytes(path / "model.json", "model description"))
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"]))
            raise CrossviewError(f"cannot use {path / 'model.json'}: {where} {problem['msg']}") from error
        if architectures and card.architecture not in architectures:
            raise CrossviewError(f"{path} holds a {card.architecture} model, not {' or '.join(architectures)}")
        return cls(path, card)

    def write_card(self) -> None:
        write_atomically(self.path / "model.json", self.card.model_dump_json(indent=2) + "\n")

    def graph(self, name: str) -> bytes:
        return read_bytes(self.path / f"{name}.onnx", "model")

    def digest(self, name: str) -> str:
        return hashlib.sha256(self.graph(name)).hexdigest()
