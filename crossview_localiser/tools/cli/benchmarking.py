"""`bench`."""

import argparse
from pathlib import Path
from typing import Any, get_args

from crossview_localiser.errors import CrossviewError
from crossview_localiser.settings import SegmenterName, Settings
from crossview_localiser.tools.cli import options


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "bench", bench)
    parser.add_argument(
        "what",
        nargs="?",
        default="speed",
        choices=("speed", "accuracy", "scale", "locate", "unprepared", "nodes", "segmenters", "birdseye", "lighting"),
    )
    parser.add_argument("--frames", type=options.count, help="speed, accuracy, nodes, segmenters")
    parser.add_argument("--drives", type=options.count, help="accuracy; default: each condition on 11 sites")
    parser.add_argument("--conditions", nargs="+", default=[], metavar="NAME", help="accuracy; default: all")
    parser.add_argument("--sketches", action="store_true", help="accuracy: sketched rock masks in place of images")
    parser.add_argument("--measurements", nargs="+", default=[], metavar="NAMES", help="accuracy: each to compare")
    parser.add_argument("--textures", type=Path, metavar="DIR", help="accuracy: photographs, as one more ground")
    parser.add_argument("--side", type=options.count, default=25_000, help="scale: the large map's, in pixels")
    parser.add_argument("--metres", type=options.count, default=360, help="locate, unprepared: the large map's side")
    parser.add_argument("--segmenters", nargs="+", choices=get_args(SegmenterName), default=["compact", "dinov2"])
    parser.add_argument("--every", type=options.count, default=3, help="birdseye: the frames between queries")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="birdseye: where to draw the comparison")
    parser.add_argument("--seed", type=options.natural, default=0)
    parser.add_argument("--json", action="store_true")
    options.add_settings(parser)


def bench(args: argparse.Namespace) -> None:
    """Measure speed or accuracy on the simulator."""
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.tools.benchmarks import birdseye, lighting, locating, scale, segmenters, speed

    factory = Factory(settings := options.settings_of(args))
    runs = {
        "speed": lambda: speed.run(factory, args.frames or 80),
        "accuracy": lambda: _accuracy(args, settings),
        "scale": lambda: scale.run(factory, max(args.side, 1600)),
        "locate": lambda: locating.run(settings, args.metres),
        "unprepared": lambda: locating.unprepared(settings, args.metres),
        "nodes": lambda: _nodes(settings, args.frames or 900),
        "segmenters": lambda: segmenters.run(settings, args.segmenters, args.frames or 12),
        "birdseye": lambda: birdseye.run(settings, args.seed, args.every, args.plot),
        "lighting": lambda: lighting.run(settings, args.seed),
    }
    options.show(runs[args.what](), args.json)


def _nodes(settings: Settings, frames: int) -> dict[str, Any]:
    try:
        from crossview_localiser.tools.benchmarks import nodes
    except ImportError as error:
        raise CrossviewError(f"bench nodes needs {error.name or error}: source your ROS install") from error
    return nodes.run(settings, frames)


def _accuracy(args: argparse.Namespace, settings: Settings) -> dict[str, Any]:
    from crossview_localiser.tools.benchmarks.accuracy import SKETCHED, Benchmark
    from crossview_localiser.tools.benchmarks.conditions import NAMES
    from crossview_localiser.tools.simulation.textures import read_textures

    known = SKETCHED if args.sketches else NAMES
    if unknown := set(args.conditions) - set(known):
        raise CrossviewError(f"there is no condition {min(unknown)!r}: choose from {', '.join(known)}")
    conditions, photographs = args.conditions or known, read_textures(args.textures) if args.textures else []
    frames = max(args.frames or 15, 2)
    benchmark = Benchmark(settings, conditions, frames, args.seed, args.sketches, args.measurements, photographs)
    return benchmark.run(args.drives or 11 * len(conditions))
