"""Rock from frozen DINOv2 features."""

from torch import Tensor, nn

PATCH = 14
LAYERS = (6, 9)
FEATURES = 384 * len(LAYERS)


class Dinov2Head(nn.Module):
    """Features (n, FEATURES, rows, columns) to one logit a patch.

    It is linear on purpose: a deeper head learns the renders and loses the photographs.
    """

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Conv2d(FEATURES, 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear(features)
        return logits
