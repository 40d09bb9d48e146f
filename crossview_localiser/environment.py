"""What has to be set before the libraries are imported."""

import atexit
import gc
import os

from crossview_localiser.io.files import cache_folder


def confine_libraries() -> None:
    """No telemetry, no idle threads, and no files outside our own cache. Whatever the user has set stands."""
    defaults = {
        "ORT_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "DISABLE_SAFETENSORS_CONVERSION": "1",  # transformers would ask a web service to convert pickled weights
        "PROJ_NETWORK": "OFF",
        "OPENBLAS_NUM_THREADS": "1",  # the matrices are small, and its idle threads spin on the networks' cores
        "NUMBA_CACHE_DIR": str(cache_folder("kernels")),
        "MPLCONFIGDIR": str(cache_folder("matplotlib")),
        "CUDA_CACHE_PATH": str(cache_folder("cuda")),
    }
    os.environ.update({name: value for name, value in defaults.items() if not os.environ.get(name)})


def calm_the_collector() -> None:
    """For our own processes. Looking for garbage among the libraries' objects takes a fifth of a short command."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
