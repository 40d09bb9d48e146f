"""Foundation models from a hub name or a folder."""

import logging
from contextlib import suppress
from typing import Any

import torch
import transformers

from crossview_localiser.errors import CrossviewError

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
DTYPE = torch.float16 if DEVICE.type == "cuda" else torch.float32


def load(loader: Any, name: str, setting: str, **options: Any) -> Any:
    """`loader.from_pretrained(name)`, or one line on how to get the model."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    with suppress(OSError, ValueError):  # one that has been downloaded needs no network
        return loader.from_pretrained(name, local_files_only=True, **options)
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise CrossviewError(
            f"cannot load the model {name} ({str(error).splitlines()[0][:120]}): on a machine with a network run "
            f"'hf download {name} --local-dir DIR', then set {setting}=DIR"
        ) from error


def load_model(loader: Any, name: str, setting: str, **options: Any) -> Any:
    """A model ready to run: on CUDA in half precision where there is one. Pickled weights are refused."""
    return load(loader, name, setting, use_safetensors=True, **options).to(DEVICE, DTYPE).eval()
