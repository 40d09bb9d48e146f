"""The two small networks of the embedding per pixel."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from crossview_localiser.inference.dense_channels import AERIAL_INPUTS, CHANNELS, GROUND_INPUTS


def _block(before: int, after: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class DenseBranch(nn.Module):
    """(n, inputs, rows, columns), with even sides, to (n, CHANNELS, rows, columns)."""

    def __init__(self, ground: bool) -> None:
        super().__init__()
        self.is_ground, inputs = ground, GROUND_INPUTS if ground else AERIAL_INPUTS
        self.fine = nn.Sequential(_block(inputs, 16), _block(16, 16))
        self.down = _block(16, 32, stride=2)
        self.context = nn.Sequential(_block(32, 32), _block(32, 32, dilation=2), _block(32, 32, dilation=3))
        self.up = nn.Conv2d(32, 16, 1)
        self.merge = _block(16, 16)
        self.out = nn.Conv2d(32, CHANNELS + ground, 3, padding=1)

    def forward(self, pictures: Tensor) -> Tensor:
        fine = self.fine(pictures)
        coarse = self.down(fine)
        coarse = functional.interpolate(self.up(coarse + self.context(coarse)), scale_factor=2.0, mode="nearest")
        out = self.out(torch.cat([fine, self.merge(fine + coarse)], dim=1)).to(pictures.dtype)
        known, vectors = pictures[:, AERIAL_INPUTS - 1 : AERIAL_INPUTS], out[:, :CHANNELS]
        # With no local mean, one kind of ground is no evidence for a place that merely has the same kind.
        vectors = (vectors - _local_mean(vectors * known) / (_local_mean(known) + 1e-3)) * known
        vectors = vectors * torch.rsqrt(0.25 + vectors.square().sum(dim=1, keepdim=True))
        return vectors * torch.sigmoid(out[:, CHANNELS:] - 2) if self.is_ground else vectors


def _local_mean(values: Tensor) -> Tensor:
    halved = functional.avg_pool2d(functional.avg_pool2d(values, 2), 7, 1, 3)
    return functional.interpolate(halved, scale_factor=2.0, mode="nearest")
