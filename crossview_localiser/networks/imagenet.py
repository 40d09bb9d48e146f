"""What ImageNet-pretrained backbones expect of their input."""

from torch import Tensor

_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def standardise(images: Tensor) -> Tensor:
    """RGB (n, 3, height, width) from 0 to 1, to zero mean and unit spread."""
    return (images - images.new_tensor(_MEAN)[:, None, None]) / images.new_tensor(_SPREAD)[:, None, None]
