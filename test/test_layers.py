"""No import runs back up."""

import re

from support import ROOT

LAYERS = [
    *("arrays", "errors", "kernels", "threads", "geometry", "maps", "io", "environment", "settings", "inference"),
    *("segmentation", "sensors", "measurement", "motion", "filtering", "smoothing", "pipeline", "api", "ros", "tools"),
]
"""Each may import those before it."""


def test_each_layer_imports_only_from_those_below_it():
    package, upwards = ROOT / "crossview_localiser", []
    for path in set(package.rglob("*.py")) - set(package.glob("__*__.py")):
        allowed = LAYERS[: LAYERS.index(path.relative_to(package).parts[0].removesuffix(".py")) + 1]
        imported = re.findall(r"^\s*(?:from|import) crossview_localiser\.(\w+)", path.read_text(), re.MULTILINE)
        upwards += [(str(path.relative_to(package)), name) for name in imported if name not in allowed]
    assert upwards == []
