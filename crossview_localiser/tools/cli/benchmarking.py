"""`bench`."""

import argparse
from pathlib import Path
from typing import get_args

from crossview_localiser.settings import SegmenterName
from crossview_localiser.tools.cli import options


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "bench", bench)
    parser.add_argument(
        "what", nargs="?", default="speed", choices=("speed", "accuracy", "scale", "segmenters", "birdseye", "lighting")
    )
    parser.add_argument("--frames", type=options.count, help="speed, accuracy, segmenters")
    parser.add_argument("--drives", type=options.count, default=201, help="accuracy")
    parser.add_argument(
        "--images", action="store_true", help="accuracy: render and segment, in place of sketched masks"
    )
    parser.add_argument("--side", type=options.count, default=25_000, help="scale: the large map's, in pixels")
    parser.add_argument("--segmenters", nargs="+", choices=get_args(SegmenterName), default=["compact", "dinov2"])
    parser.add_argument("--every", type=options.count, default=3, help="birdseye: the frames between queries")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="birdseye: where to draw the comparison")
    parser.add_argument("--seed", type=options.natural, default=0)
    parser.add_argument("--json", action="store_true")
    options.add_settings(parser)


def bench(args: argparse.Namespace) -> None:
    """Measure speed or accuracy on the simulator."""
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.tools.benchmarks import accuracy, birdseye, lighting, scale, segmenters, speed

    factory = Factory(settings := options.settings_of(args))
    runs = {
        "speed": lambda: speed.run(factory, args.frames or 80),
        "accuracy": lambda: accuracy.run(factory, args.drives, args.frames or 20, args.seed, args.images),
        "scale": lambda: scale.run(factory, max(args.side, 1600)),
        "segmenters": lambda: segmenters.run(settings, args.segmenters, args.frames or 12),
        "birdseye": lambda: birdseye.run(settings, args.seed, args.every, args.plot),
        "lighting": lambda: lighting.run(settings, args.seed),
    }
    options.show(runs[args.what](), args.json)
