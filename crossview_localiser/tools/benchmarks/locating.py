"""`crossview locate` from start to answer, on two prepared maps of which one has ten times the other's area."""

import json
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.io.calibration import write_calibration
from crossview_localiser.io.images import write_image
from crossview_localiser.io.maps import write_map
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.settings import Settings
from crossview_localiser.tools.benchmarks.speed import field_scenario
from crossview_localiser.tools.benchmarks.timing import Commands, Stopwatch, in_passes

_VIEWS = 5


def run(settings: Settings, metres: float) -> dict[str, Any]:
    scenario, results, seconds = field_scenario(8 * _VIEWS), dict[str, Any](), {}
    mount, resolution = scenario.mount, scenario.frame.resolution
    mounted = {"height": mount.height, "pitch_deg": math.degrees(mount.pitch), "x": mount.x, "y": mount.y}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        crossview = Commands(settings.changed({f"camera.{name}": value for name, value in mounted.items()}), folder)
        write_calibration(folder / "camera.yaml", scenario.camera)
        ticks = range(0, len(scenario.drive.planar), len(scenario.drive.planar) // _VIEWS)[:_VIEWS]
        for tick in ticks:
            image = scenario.renderer.ground(scenario.camera, scenario.eye(tick), scenario.light).image
            write_image(folder / f"{tick}.png", image)
        for name, side in (("small", metres / 10**0.5), ("large", metres)):
            picture, corner = _surrounded(scenario.aerial.image, round(side / resolution))
            frame = MapFrame(
                len(picture), len(picture), resolution, (-corner[0] * resolution, -corner[1] * resolution, 0.0)
            )
            write_map(path := folder / f"{name}.yaml", picture, frame)
            preparing, watch, right = Stopwatch(), Stopwatch(), 0
            preparing(crossview, "prepare", "--map", path)
            for tick in ticks:
                inputs = folder / f"{tick}.png", "--map", path, "--camera", folder / "camera.yaml", "--json"
                answer = json.loads(watch(crossview, "locate", *inputs))
                best = [(each["x"], each["y"]) for each in answer["poses"][:1]]
                right += answer["confirmed"] and math.dist(best[0], scenario.drive.planar[tick, :2]) < 0.2
            results[f"{side:.0f}_m"] = {"prepare_s": preparing.median, "locate_s": watch.median, "fixes": right}
            seconds[f"locating_on_the_{name}_map"] = watch.median
    small, large = seconds.values()
    return results | {"views": _VIEWS, "large_over_small": large / small} | in_passes(seconds, settings.threads)


def _surrounded(image: Array, side: int) -> tuple[Array, tuple[int, int]]:
    """A square with the picture in the middle of its mirror images, and how far its lower left is from the square's."""
    rows, columns = image.shape[:2]
    side = max(side, rows, columns)
    square = np.tile(image[::-1], (side // rows + 1, side // columns + 1, 1))[:side, :side].copy()
    top, left = (side - rows) // 2, (side - columns) // 2
    square[top : top + rows, left : left + columns] = image
    return square, (left, side - rows - top)
