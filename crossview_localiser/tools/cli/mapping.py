"""`map rocks` and `map rectify`."""

import argparse
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.cli import options

_SIDE = 3000  # pixels, at most, of the picture of the rocks on the photograph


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
    """Write the map's rocks, to correct and pass back as --map-rocks, and a picture of them on the photograph."""
    from crossview_localiser.io.images import encode
    from crossview_localiser.io.maps import read_map
    from crossview_localiser.io.outputs import Outputs
    from crossview_localiser.io.rock_maps import encode_rock_map
    from crossview_localiser.maps.layers import SiteMap
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.pipeline.pictures import backdrop

    if args.out.exists():
        raise CrossviewError(f"{args.out} exists and may hold corrections: remove it or choose another --out")
    picture = args.out.with_name(f"{args.out.stem}-on-map.png")
    with Outputs("map rocks", [args.out, picture], [args.map]) as outputs:
        found = Factory(options.settings_of(args)).rock_map(aerial := read_map(args.map))
        outputs.add(args.out, encode_rock_map(args.out, found))
        frame = aerial.frame.coarsened(
            aerial.frame.resolution * -(-max(found.frame.width, found.frame.height) // _SIDE)
        )
        outputs.add(picture, encode(backdrop(SiteMap(frame, found, aerial), frame, with_rocks=True)))
    print(f"found {found.count()} rocks; wrote {args.out} and {picture}")


def rectify(args: argparse.Namespace) -> None:
    """Make a metric map from an oblique photograph of flat ground and four or more markers."""
    from crossview_localiser.io.calibration import read_calibration
    from crossview_localiser.io.images import read_image
    from crossview_localiser.io.maps import map_files
    from crossview_localiser.io.markers import read_markers
    from crossview_localiser.io.outputs import Outputs
    from crossview_localiser.maps.rectification import fit_ground

    if args.out.suffix.lower() not in (".yaml", ".yml"):
        raise CrossviewError(f"--out should name a .yaml file, not {args.out.name}")
    paths, inputs = (args.out, args.out.with_suffix(".png")), (args.photo, args.camera, args.markers)
    outputs = Outputs("map rectify", paths, inputs)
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
