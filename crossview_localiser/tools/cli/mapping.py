"""`map rocks` and `map rectify`."""

import argparse
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.cli import options


def add_commands(commands: options.Commands) -> None:
    maps = commands.add_parser("map", help="Prepare a map.").add_subparsers(required=True, metavar="COMMAND")
    parser = options.command(maps, "rocks", rocks)
    parser.add_argument("map", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="PNG")
    options.add_settings(parser)

    parser = options.command(maps, "rectify", rectify)
    parser.add_argument("photo", type=Path)
    parser.add_argument(
        "--markers", type=Path, required=True, metavar="CSV", help="columns u, v (pixels), x, y (metres)"
    )
    parser.add_argument("--camera", type=Path, metavar="YAML", help="the calibration, to undo the lens")
    parser.add_argument("--resolution", type=options.positive, required=True, metavar="R", help="metres a pixel")
    parser.add_argument("--out", type=Path, required=True, metavar="MAP.yaml")


def rocks(args: argparse.Namespace) -> None:
    """Write the map's rocks as a picture to check, correct and pass back as --map-rocks."""
    from crossview_localiser.io.maps import read_map
    from crossview_localiser.io.outputs import Outputs
    from crossview_localiser.io.rock_maps import encode_rock_map
    from crossview_localiser.pipeline.factory import Factory

    if args.out.exists():
        raise CrossviewError(f"{args.out} exists and may hold corrections: remove it or choose another --out")
    with Outputs("map rocks", [args.out]) as outputs:
        found = Factory(options.settings_of(args)).rock_map(read_map(args.map))
        outputs.add(args.out, encode_rock_map(args.out, found))
    print(f"wrote {args.out}")


def rectify(args: argparse.Namespace) -> None:
    """Make a metric map from an oblique photograph of flat ground and four or more markers."""
    from crossview_localiser.geometry.rectification import fit_ground
    from crossview_localiser.io.calibration import read_calibration
    from crossview_localiser.io.images import read_image
    from crossview_localiser.io.maps import map_files
    from crossview_localiser.io.markers import read_markers
    from crossview_localiser.io.outputs import Outputs
    from crossview_localiser.io.unsealed import is_rectified_map

    if args.out.suffix.lower() not in (".yaml", ".yml"):
        raise CrossviewError(f"--out should name a .yaml file, not {args.out.name}")
    paths, inputs = (args.out, args.out.with_suffix(".png")), (args.photo, args.camera, args.markers)
    outputs = Outputs("map rectify", paths, inputs, lambda _: is_rectified_map(args.out))
    photo, markers = read_image(args.photo), read_markers(args.markers)
    camera = args.camera and read_calibration(args.camera).camera
    ground = fit_ground(markers[:, :2], markers[:, 2:], photo.shape[1], photo.shape[0], camera)
    image, frame = ground.lay_out(photo, args.resolution)
    with outputs:
        for path, content in map_files(args.out, image, frame).items():
            outputs.add(path, content)
    print(f"wrote {args.out}: {frame.width}x{frame.height} px")
    exact = "; four markers always fit exactly, so a fifth is the only check" if len(markers) == 4 else ""
    millimetres = 1000 * ground.residuals
    print(f"residual: {(millimetres**2).mean() ** 0.5:.1f} mm RMS, {millimetres.max():.1f} mm at worst{exact}")
