"""`simulate`."""

import argparse
from dataclasses import replace
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.cli import options

SITES = (
    "mars", "moon", "sandpit", "trail", "testbed",
    "hills", "gravel", "slabs", "yard", "street", "orbit", "pole", "trampled", "photo",
)  # fmt: skip


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "simulate", simulate)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--site", choices=SITES, default="mars")
    parser.add_argument("--textures", type=Path, metavar="DIR", help="photographs of ground, for --site photo")
    parser.add_argument("--seed", type=options.natural, default=0)
    parser.add_argument("--frames", type=options.count, default=40, help="one a second")
    parser.add_argument("--lens", choices=("pinhole", "panorama", "polarisation"), default="pinhole")
    parser.add_argument("--cameras", type=int, choices=(1, 2, 3, 4), default=1, help="adds /rear, /left and /right")
    parser.add_argument("--lamp", type=int, choices=(0, 60, 100), default=0, help="percent, on the testbed's even legs")
    parser.add_argument("--storage", choices=("mcap", "sqlite3"), default="mcap", help="Humble plays only sqlite3")
    parser.add_argument("--images", choices=("jpeg", "png", "raw"), default="jpeg")


def simulate(args: argparse.Namespace) -> None:
    """Make a site, an aerial map and a drive across it, with the truth."""
    from crossview_localiser.io.outputs import new_folder
    from crossview_localiser.tools.simulation.scenario import Scenario
    from crossview_localiser.tools.simulation.textures import read_textures

    if args.out.exists() and any(args.out.iterdir()):
        raise CrossviewError(f"{args.out} is not empty: choose another --out")
    if args.lamp and args.site != "testbed":
        raise CrossviewError("--lamp needs --site testbed")
    if args.cameras > 1 and args.lens != "pinhole":
        raise CrossviewError("--cameras needs --lens pinhole")
    if bool(args.textures) != (args.site == "photo"):
        raise CrossviewError("--site photo and --textures DIR go together")
    photographs = read_textures(args.textures) if args.textures else []
    scenario = replace(
        Scenario.random(args.site, args.seed, args.frames, photographs=photographs),
        lamp=args.lamp / 100,
        more_cameras=args.cameras - 1,
    )
    if args.lens != "pinhole":
        scenario = scenario.with_panorama() if args.lens == "panorama" else scenario.with_polarisation()
    with new_folder(args.out) as folder:
        scenario.write(folder, args.storage, args.images)
    print(f"wrote {args.out}; the camera's mount: {scenario.mount}")
