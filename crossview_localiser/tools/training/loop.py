"""The optimisation loop that every network shares: schedule, precision, logs and ranks."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.training.checkpoints import resume, save_checkpoint

Batches = Callable[[int], Iterator[Sequence[Array]]]
"""A seed to an endless stream of batches."""


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    seed: int = 0
    weight_decay: float = 0.03
    sharpness_radius: float = 0.0  # ASAM's rho; 0 for plain AdamW
    checkpoint_seconds: float = 60.0

    def rate(self, step: int) -> float:
        """A short warm-up into a cosine."""
        warm = min(1.0, (step + 1) / max(1.0, 0.03 * self.steps))
        return self.learning_rate * warm * 0.5 * (1 + math.cos(math.pi * step / self.steps))


def rank() -> int:
    """This process's place under `torchrun`; only rank 0 writes."""
    return int(os.environ.get("RANK", 0))


def fit(model: nn.Module, loss: Callable[..., Tensor], batches: Batches, schedule: Schedule, out: Path) -> list[float]:
    """Minimise `loss(*batch)`, carrying on from the checkpoint in `out` if there is one."""
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    if ranks > 1 and not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    model.to(device).train()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, weight_decay=schedule.weight_decay, fused=True)
    first = resume(model, optimiser, out)
    for tensor in model.state_dict().values() if ranks > 1 else ():
        dist.broadcast(tensor, 0)

    def descend(batch: Sequence[Tensor]) -> float:
        optimiser.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            value = loss(*batch)
        torch.autograd.backward(value)
        return float(value.detach())

    losses, saved = [], time.monotonic()
    stream = batches(hash((schedule.seed, first, rank())) % 2**32)
    log = SummaryWriter(str(out / "tensorboard"), purge_step=first) if rank() == 0 else None
    progress = tqdm(range(first, schedule.steps), "training", initial=first, total=schedule.steps, disable=not log)
    for step in progress:
        batch = [torch.from_numpy(part).to(device) for part in next(stream)]
        losses.append(descend(batch))
        if not math.isfinite(losses[-1]):
            raise CrossviewError(f"the loss is {losses[-1]} at step {step}: lower the learning rate")
        if schedule.sharpness_radius:
            originals = _climb(weights, schedule.sharpness_radius)
            descend(batch)
            for weight, original in zip(weights, originals, strict=True):
                weight.data.copy_(original)
        for gradient in (w.grad for w in weights if ranks > 1 and w.grad is not None):
            dist.all_reduce(gradient.div_(ranks))
        nn.utils.clip_grad_norm_(weights, 5.0)
        optimiser.param_groups[0]["lr"] = schedule.rate(step)
        optimiser.step()
        if log:
            log.add_scalar("loss", losses[-1], step)
            progress.set_postfix(loss=f"{sum(losses[-50:]) / len(losses[-50:]):.4f}", refresh=False)
            if time.monotonic() - saved > schedule.checkpoint_seconds or step + 1 == schedule.steps:
                save_checkpoint(model, optimiser, step + 1, out)
                saved = time.monotonic()
    if log:
        log.close()
    if ranks > 1:
        dist.barrier()
        dist.destroy_process_group()
    model.cpu().eval()
    return losses


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text()


@torch.no_grad()
def _climb(weights: list[nn.Parameter], radius: float) -> list[Tensor]:
    """Move to the worst point nearby, measured relative to each weight's size (ASAM, Kwon et al.)."""
    originals = [weight.detach().clone() for weight in weights]
    moving = [(w, w.abs() + 0.01, w.grad) for w in weights if w.grad is not None]
    norm = torch.stack([(size * gradient).norm() for _, size, gradient in moving]).norm()
    for weight, size, gradient in moving:
        weight.add_(size.square() * gradient * (radius / (norm + 1e-12)))
    return originals
