"""ONNX Runtime on TensorRT, CUDA or the CPU, never falling back from one to the next unasked."""

import fcntl
import hashlib
import importlib.metadata
import io
import logging
import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError, needs_extra
from crossview_localiser.inference.model_folder import ModelFolder
from crossview_localiser.io.files import cache_folder, writing

_log = logging.getLogger(__name__)
PROVIDERS = {"tensorrt": "TensorrtExecutionProvider", "cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}
INPUT, OUTPUT = "input", "output"


@dataclass(frozen=True)
class Shapes:
    """The inputs that a network must take. Larger batches are split."""

    smallest: tuple[int, ...]
    usual: tuple[int, ...]
    largest: tuple[int, ...]


def padded_batch(batch: Array, largest: int) -> Array:
    """Grow a batch to a power of two: GPU libraries tune themselves anew for every shape they meet."""
    size = min(largest, 1 << (len(batch) - 1).bit_length())
    return np.concatenate([batch, np.zeros((size - len(batch), *batch.shape[1:]), batch.dtype)])


def _onnxruntime() -> Any:
    with needs_extra("cpu", "inference"):
        import onnxruntime
    return onnxruntime


def available_providers() -> list[str]:
    """None where ONNX Runtime is missing, or is a GPU build that cannot be imported."""
    try:
        return list(_onnxruntime().get_available_providers())
    except CrossviewError:
        return []


def engine_folder(digest: str, shapes: Shapes) -> Path:
    """TensorRT's own cache ignores the weights, so the folder's name covers all that an engine depends on."""
    versions = sorted(
        f"{package.name} {package.version}"
        for package in importlib.metadata.distributions()
        if (package.name or "").lower().startswith(("onnxruntime", "tensorrt"))
    )
    libraries = sorted(path.name for path in Path("/usr/lib").glob("*/libnvinfer.so.*"))
    described = [*Path("/proc/driver/nvidia/gpus").glob("*/information"), Path("/proc/device-tree/model")]
    gpus = [path.read_bytes().partition(b"\n")[0] for path in sorted(described) if path.exists()]
    key = repr((digest, "fp16", shapes, versions, libraries, gpus))
    return cache_folder("engines") / hashlib.sha256(key.encode()).hexdigest()[:24]


def provider_list(name: str, digest: str, shapes: Shapes) -> list[tuple[str, dict[str, str]]]:
    cuda = (PROVIDERS["cuda"], {"cudnn_conv_algo_search": "HEURISTIC"})
    if name != "tensorrt":
        return [cuda] if name == "cuda" else [(PROVIDERS["cpu"], {})]
    profile = {"min": shapes.smallest, "opt": shapes.usual, "max": shapes.largest}
    options = {
        "trt_fp16_enable": "True",
        "trt_layer_norm_fp32_fallback": "True",
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(engine_folder(digest, shapes)),
        **{f"trt_profile_{end}_shapes": f"{INPUT}:{'x'.join(map(str, shape))}" for end, shape in profile.items()},
    }
    return [(PROVIDERS["tensorrt"], options), cuda]


def start_with_engines(engines: Path, graph: str, start: Callable[[], Any]) -> Any:
    """One process at a time builds an engine, and a cached one that does not start is built again."""
    with writing(lock_file := engines.with_suffix(".lock")), lock_file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if any(engines.glob("*.engine")):
            try:
                return start()
            except CrossviewError as error:
                _log.warning("the cached TensorRT engine does not start (%s)", error)
        shutil.rmtree(engines, ignore_errors=True)
        engines.mkdir(exist_ok=True)
        _log.warning("building a TensorRT engine for %s in %s: this takes minutes, once", graph, engines)
        return start()


class OnnxRuntime:
    def __init__(self, name: str, threads: int) -> None:
        if PROVIDERS[name] not in _onnxruntime().get_available_providers():
            raise CrossviewError(
                f"runtime={name} needs {PROVIDERS[name]}, and this ONNX Runtime has only "
                f"{', '.join(available_providers())}: install onnxruntime-gpu, or set runtime=torch or cpu"
            )
        self.name, self._threads = name, threads

    def load(self, folder: ModelFolder, graph: str, shapes: Shapes) -> Callable[[Array], Array]:
        session = self._session(folder, graph, shapes)
        largest, on_cpu = shapes.largest[0], self.name == "cpu"
        # On a CPU, pieces whose activations fit the cache run quicker than one large batch.
        piece = min(largest, shapes.usual[0]) if on_cpu else largest

        def run(batch: Array) -> Array:
            pieces = [batch[start : start + piece] for start in range(0, len(batch), piece)]
            fed = pieces if on_cpu else [padded_batch(part, largest) for part in pieces]
            return np.concatenate([session.run(None, {INPUT: part})[0] for part in fed])[: len(batch)]

        return run

    def _session(self, folder: ModelFolder, graph: str, shapes: Shapes) -> Any:
        onnxruntime, content = _onnxruntime(), folder.graph(graph)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 3
        # Threads spin between the layers of one run, then sleep: two nodes share the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = provider_list(self.name, folder.digest(graph) if self.name == "tensorrt" else "", shapes)
        if self.name != "cpu" and hasattr(onnxruntime, "preload_dlls"):
            with redirect_stdout(sys.stderr):  # it prints, and our output may be JSON
                onnxruntime.preload_dlls()  # finds CUDA libraries that pip installed

        def start() -> Any:
            try:
                with redirect_stdout(io.StringIO()) as printed:
                    session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=0)
                # Up to 1.22 it ignores that option, prints the error and goes on with another provider.
                if printed.getvalue() and session.get_providers()[0] != PROVIDERS[self.name]:
                    raise RuntimeError(printed.getvalue().replace("*", "").partition("Falling back")[0])
                session.disable_fallback()
                session.run(None, {INPUT: np.zeros(shapes.smallest, np.float32)})
            except Exception as error:  # its errors share no base class
                raise CrossviewError(f"cannot run {folder.path / graph}.onnx on {self.name}: {error}") from error
            return session

        engines = providers[0][1].get("trt_engine_cache_path")
        session = start_with_engines(Path(engines), graph, start) if engines else start()
        if session.get_providers()[0] != PROVIDERS[self.name]:
            raise CrossviewError(f"runtime={self.name} did not start: its CUDA or TensorRT libraries did not load")
        _log.info("%s runs on %s", graph, self.name)
        return session
