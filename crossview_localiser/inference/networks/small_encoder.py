"""A convolutional branch small enough to embed every particle's patch on a CPU."""

from itertools import pairwise

from torch import Tensor, nn

EMBEDDING = 32


class SmallBranch(nn.Module):
    """Patches (n, channels, pixels, pixels) to unit vectors (n, EMBEDDING)."""

    def __init__(self, channels: int, pixels: int) -> None:
        super().__init__()
        widths = (channels, 16, 32, 64, 96)
        layers: list[nn.Module] = []
        for before, after in pairwise(widths):
            layers += [nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
        flat = widths[-1] * (pixels // 16) ** 2
        head = [nn.Linear(flat, 256, bias=False), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, EMBEDDING)]
        self.layers = nn.Sequential(*layers, nn.Flatten(), *head)

    def forward(self, patches: Tensor) -> Tensor:
        return nn.functional.normalize(self.layers(patches).float(), dim=1)
