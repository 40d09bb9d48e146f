"""The same networks in torch, for machines with CUDA but no GPU build of ONNX Runtime."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.inference.model_folder import ModelFolder
from crossview_localiser.inference.networks.store import load_networks
from crossview_localiser.inference.onnx_runtime import Shapes, padded_batch

_log = logging.getLogger(__name__)
_GRAPHS = 16  # shapes beyond this many run without a CUDA graph, which bounds their memory
_GRAPH_LOCK = threading.Lock()  # a graph has one set of slots, and torch records only one graph at a time


@contextmanager
def _reported(what: str) -> Iterator[None]:
    """CUDA's errors, a full GPU among them, are all of this class."""
    try:
        yield
    except RuntimeError as error:
        raise CrossviewError(f"{what}: {error}") from error


class Replayed:
    """A function of tensors that, on CUDA, is recorded once a shape and then replayed as one launch."""

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    @torch.no_grad()
    def __call__(self, *arrays: Array) -> Array:
        inputs = [torch.as_tensor(array, dtype=torch.float32) for array in arrays]
        shapes = tuple(tensor.shape for tensor in inputs)
        with _GRAPH_LOCK:
            if self._device.type == "cuda" and shapes not in self._graphs and len(self._graphs) < _GRAPHS:
                self._graphs[shapes] = self._record([tensor.to(self._device) for tensor in inputs])
            if shapes in self._graphs:
                graph, slots, result = self._graphs[shapes]
                for slot, tensor in zip(slots, inputs, strict=True):
                    slot.copy_(tensor)
                graph.replay()
                return result.float().cpu().numpy()
        return self._function(*(tensor.to(self._device) for tensor in inputs)).float().cpu().numpy()

    def _record(self, slots: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        for _ in range(2):  # cuDNN chooses its kernels and allocates on first use, which a graph cannot hold
            self._function(*slots)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            result = self._function(*slots)
        return graph, slots, result


class TorchNetwork:
    def __init__(self, module: nn.Module, device: torch.device, largest: int) -> None:
        self.device, self._largest = device, largest
        self._dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._module = module.to(device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._run = Replayed(self._forward, device)

    def __call__(self, batch: Array) -> Array:
        return self._in_pieces(self._run, batch)

    def patch_scorer(self, raster: Array, level: float, unseen: float, pixels: int) -> Callable[[Array, Array], Array]:
        """Cut, embed and score patches without leaving the device: only corners go in and similarities out.

        Arguments are as in `PatchSampler`, whose `corners` and a ground embedding the result takes.
        """
        source = torch.as_tensor(raster, dtype=torch.float32, device=self.device)[None]
        size = torch.tensor(raster.shape[:0:-1], dtype=torch.float32, device=self.device) - 1
        steps = torch.arange(pixels, dtype=torch.float32, device=self.device)

        def score(corners: Tensor, ground: Tensor) -> Tensor:
            first, across, down = corners[:, None, None].unbind(-2)
            uv = first + across * steps[:, None] + down * steps[:, None, None]
            grid = (2 * uv / size - 1).reshape(1, -1, pixels, 2)
            patches = nn.functional.grid_sample(source, grid, align_corners=True)
            patches = patches.reshape(len(raster), -1, pixels, pixels).transpose(0, 1)
            inside = ((uv >= 0) & (uv < size)).all(dim=-1)[:, None]
            return self._forward(patches * inside * level + unseen).float() @ ground

        replayed = Replayed(score, self.device)
        return lambda corners, ground: self._in_pieces(replayed, corners, ground)

    def _forward(self, batch: Tensor) -> Tensor:
        result: Tensor = self._module(batch.to(self._dtype))
        return result

    def _in_pieces(self, run: Replayed, batch: Array, *rest: Array) -> Array:
        pieces = [batch[start : start + self._largest] for start in range(0, len(batch), self._largest)]
        if self.device.type == "cuda":
            pieces = [padded_batch(piece, self._largest) for piece in pieces]
        with _reported(f"torch failed on {self.device.type}"):
            return torch.cat([torch.from_numpy(run(piece, *rest)) for piece in pieces])[: len(batch)].numpy()


class TorchRuntime:
    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.name = f"torch on {self._device.type}"

    def load(self, folder: ModelFolder, graph: str, shapes: Shapes) -> TorchNetwork:
        module = load_networks(folder)[graph]
        with _reported(f"cannot run {graph} of {folder.path} in {self.name}"):
            network = TorchNetwork(module, self._device, shapes.largest[0])
        network(torch.zeros(shapes.smallest).numpy())
        _log.info("%s runs in %s", graph, self.name)
        return network
