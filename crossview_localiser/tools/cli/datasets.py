"""`dataset`."""

import argparse
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.cli import options


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "dataset", dataset)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--drive", type=Path, nargs=3, action="append", metavar=("BAG", "MAP", "TRUTH"), help="may be repeated"
    )
    parser.add_argument(
        "--site", choices=("mars", "moon", "sandpit"), nargs="+", default=["sandpit"], help="to simulate"
    )
    parser.add_argument("--scenes", type=options.count, default=10)
    parser.add_argument("--pairs", type=options.count, default=500, help="a simulated scene")
    parser.add_argument("--validation", type=options.finite, default=0.2, help="the share of scenes held out")
    parser.add_argument("--pixels", type=int, choices=(64, 128, 256), default=256)
    parser.add_argument("--true-masks", action="store_true", help="the simulator's, in place of the segmenter's")
    parser.add_argument("--seed", type=options.natural, default=0)
    options.add_topics(parser)
    options.add_settings(parser, camera=True)


def dataset(args: argparse.Namespace) -> None:
    """Make ground and aerial pairs, from the simulator or from drives with truth. One map is one scene."""
    from tqdm import tqdm

    from crossview_localiser.geometry.patch_geometry import PatchGeometry
    from crossview_localiser.io.pairs import PairWriter
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.tools.training import datasets

    if not 0 <= args.validation <= 1:
        raise CrossviewError(f"--validation is a share from 0 to 1, not {args.validation}")
    factory, geometry = (
        Factory(options.settings_of(args).changed({"measurement": "landmarks"})),
        PatchGeometry(args.pixels),
    )
    writer = PairWriter(args.out, geometry)
    if args.drive:
        scenes = datasets.recorded_scenes(args.drive, options.topics_of(args), geometry, factory)
    else:
        plans = [(args.site[n % len(args.site)], 1000 * args.seed + n) for n in range(args.scenes)]
        masks = None if args.true_masks else factory
        scenes = {
            f"{kind} {seed}": datasets.simulated_pairs(kind, seed, args.pairs, geometry, masks) for kind, seed in plans
        }
    held_out = max(round(args.validation * len(scenes)), len(scenes) > 1 and args.validation > 0)
    for number, (name, pairs) in enumerate(scenes.items()):
        progress = tqdm(pairs, f"scene {number + 1} of {len(scenes)}", unit="pair", disable=None)
        writer.add_scene(progress, "validation" if number >= len(scenes) - held_out else "train", name)
    print(f"wrote {sum(scene.pairs for scene in writer.index.scenes)} pairs of {len(scenes)} scenes to {args.out}")
