"""One way to run a network, whichever runtime does it."""

import importlib.util
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError, needs_extra
from crossview_localiser.inference.model_folder import ModelFolder
from crossview_localiser.inference.onnx_runtime import PROVIDERS, OnnxRuntime, Shapes, available_providers
from crossview_localiser.settings import RuntimeName

_log = logging.getLogger(__name__)
Network = Callable[[Array], Array]
"""A float32 batch in, a float32 batch out. Several threads may call it at once."""


class Runtime(Protocol):
    @property
    def name(self) -> str: ...

    def load(self, folder: ModelFolder, graph: str, shapes: Shapes) -> Network:
        """A network that has been run once, so that any fault shows at start-up."""


@dataclass(eq=False)
class _Fastest:
    """The first of several runtimes that works, with the reason for each that did not."""

    candidates: list[RuntimeName]
    threads: int
    name: str

    def load(self, folder: ModelFolder, graph: str, shapes: Shapes) -> Network:
        while True:
            try:
                runtime = open_runtime(self.candidates[0], self.threads)
                if runtime.name == "torch on cpu" and len(self.candidates) > 1:
                    raise CrossviewError("this build of torch cannot use the GPU")
                network = runtime.load(folder, graph, shapes)
            except CrossviewError as error:
                if len(self.candidates) == 1:
                    raise
                _log.warning("runtime auto: passing over %s: %s", self.candidates.pop(0), error)
            else:
                self.name = runtime.name
                return network


def open_runtime(name: RuntimeName, threads: int) -> Runtime:
    """A runtime asked for by name runs or raises; `auto` logs what it chose and why."""
    if name == "torch":
        with needs_extra("torch", "runtime=torch"):
            from crossview_localiser.inference.torch_runtime import TorchRuntime
        return TorchRuntime(threads)
    if name != "auto":
        return OnnxRuntime(name, threads)
    providers = available_providers()
    gpus: list[RuntimeName] = ["tensorrt", "cuda"] if has_nvidia_device() else []
    candidates = [gpu for gpu in gpus if PROVIDERS[gpu] in providers]
    if gpus or not providers:
        candidates += ["torch"] * all(map(importlib.util.find_spec, ("torch", "timm")))
    candidates += ["cpu"] * bool(providers or not candidates)
    _log.info("runtime auto: trying %s", ", ".join(candidates) + ", as there is no NVIDIA device" * (not gpus))
    return _Fastest(candidates, threads, candidates[0])


def has_nvidia_device() -> bool:
    """On a desktop, a Jetson or WSL."""
    return any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/nvmap", "/dev/dxg"))
