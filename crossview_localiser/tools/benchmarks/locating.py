"""Commands on large maps, from start to end: `locate` on prepared ones, and `replay` on one that is not."""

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
from crossview_localiser.tools.evaluation.run_folder import POSES
from crossview_localiser.tools.simulation.scenario import Scenario

_VIEWS, _FRAMES = 5, 10


def run(settings: Settings, metres: float) -> dict[str, Any]:
    """On two maps, of which one has ten times the other's area."""
    scenario, results, seconds = field_scenario(8 * _VIEWS), dict[str, Any](), {}
    mount = scenario.mount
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
            _write_large_map(path := folder / f"{name}.yaml", scenario, side)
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


def unprepared(settings: Settings, metres: float) -> dict[str, Any]:
    """Ten frames behind a hint, with the start-up and the report."""
    scenario, watch = field_scenario(_FRAMES), Stopwatch()
    with tempfile.TemporaryDirectory() as scratch:
        crossview = Commands(settings, folder := Path(scratch))
        scenario.write(folder)
        _write_large_map(path := folder / "large.yaml", scenario, metres)
        crossview("prepare")  # the kernels, and not the map
        hint = scenario.drive.planar[0] + np.array([0.1, -0.1, 0.05])
        watch(crossview, "replay", folder / "bag", "--map", path, "--initial-pose", *hint, "--out", folder / "out")
        rows = [line for line in (folder / "out" / POSES).read_text().splitlines() if not line.startswith("#")]
    figures = {"tracked": f"{len(rows)} of {_FRAMES}", "replay_s": watch.median}
    return figures | in_passes({"replay": watch.median}, settings.threads)


def _write_large_map(path: Path, scenario: Scenario, metres: float) -> None:
    resolution = scenario.frame.resolution
    picture, (left, bottom) = _surrounded(scenario.aerial.image, round(metres / resolution))
    origin = -left * resolution, -bottom * resolution, 0.0
    write_map(path, picture, MapFrame(len(picture), len(picture), resolution, origin))


def _surrounded(image: Array, side: int) -> tuple[Array, tuple[int, int]]:
    """A square with the picture in the middle of its mirror images, and how far its lower left is from the square's."""
    rows, columns = image.shape[:2]
    side = max(side, rows, columns)
    square = np.tile(image[::-1], (side // rows + 1, side // columns + 1, 1))[:side, :side].copy()
    top, left = (side - rows) // 2, (side - columns) // 2
    square[top : top + rows, left : left + columns] = image
    return square, (left, side - rows - top)
