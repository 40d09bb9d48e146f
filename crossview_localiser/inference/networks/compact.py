"""The compact segmenter: a pretrained trunk at half size for meaning, a thin branch at full size for edges."""

from torch import Tensor, nn
from torch.nn import functional

from crossview_localiser.inference.networks.backbones import backbone

TRUNK = "resnet18.a1_in1k"


def _block(before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def _double(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


class CompactNetwork(nn.Module):
    """RGB (n, 3, height, width) from 0 to 1, with sides a multiple of 32, to logits (n, 1, height, width)."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.trunk = backbone(TRUNK, pretrained=pretrained, features_only=True, out_indices=(1, 2, 3))
        self.lateral32, self.lateral16, self.lateral8 = _block(256, 64, 1), _block(128, 64, 1), _block(64, 48, 1)
        self.merge16, self.merge8 = _block(64, 48), _block(48, 32)
        self.detail2 = _block(3, 16, 4, 2)
        self.detail4 = nn.Sequential(_block(16, 32, 3, 2), _block(32, 32))
        self.merge4 = nn.Sequential(_block(32, 32), _block(32, 16))
        self.merge2 = _block(16, 16)
        self.logits = nn.Conv2d(16, 4, 3, padding=1)  # one for each of the four pixels under a cell

    def forward(self, images: Tensor) -> Tensor:
        images = (images - 0.45) * 4.4
        at8, at16, at32 = self.trunk(functional.avg_pool2d(images, 2))
        at2 = self.detail2(images)
        merged = self.merge16(_double(self.lateral32(at32)) + self.lateral16(at16))
        merged = self.merge8(_double(merged) + self.lateral8(at8))
        merged = self.merge4(_double(merged) + self.detail4(at2))
        merged = self.merge2(_double(merged) + at2)
        return functional.pixel_shuffle(self.logits(merged), 2)
