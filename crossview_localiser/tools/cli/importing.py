"""`import`."""

import argparse
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.cli import options

_EPOCH = 1000.0  # ROS takes a time of zero for "none", so footage timed from its start is moved here


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "import", import_footage)
    parser.add_argument("footage", type=Path, metavar="VIDEO_OR_FOLDER")
    parser.add_argument("--out", type=Path, required=True, metavar="BAG")
    parser.add_argument("--rate", type=options.positive, default=10.0, help="frames a second to keep, at most")
    parser.add_argument(
        "--fps",
        type=options.positive,
        help="of a video with no times, or of a folder whose names are none (default: 1)",
    )
    parser.add_argument("--storage", choices=("mcap", "sqlite3"), default="mcap", help="Humble plays only sqlite3")
    parser.add_argument("--poses", type=Path, metavar="CSV", help="a Motive export or TUM poses, for BAG/truth.tum")
    parser.add_argument("--body", default="", help="the rigid body, where Motive tracked several")
    parser.add_argument("--up", choices=("y", "z"), help="default: the one along which the rover moves least")
    parser.add_argument("--scale", type=options.positive, default=1.0, help="metres a unit of TUM poses")
    parser.add_argument(
        "--time-offset", type=options.finite, metavar="S", help="the poses' time less the footage's; default: measured"
    )
    parser.add_argument(
        "--marker-to-base",
        type=options.finite,
        nargs=4,
        default=(0, 0, 0, 0),
        metavar=("X", "Y", "Z", "YAW"),
        help="the base in the rigid body's frame, with z up",
    )
    options.add_settings(parser, camera=True)


def import_footage(args: argparse.Namespace) -> None:
    """Make a bag of a video or a folder of images. With --set camera.height=... it also holds the mount."""
    from tqdm import tqdm

    from crossview_localiser.geometry.trajectory import Trajectory
    from crossview_localiser.io.bag_writer import write_bag
    from crossview_localiser.io.footage import read_footage
    from crossview_localiser.io.outputs import new_folder
    from crossview_localiser.io.trajectories import write_tum
    from crossview_localiser.sensors.rig import Rig
    from crossview_localiser.tools.importing.truth import Tracking, read_truth

    settings = options.settings_of(args)
    if not settings.camera.calibration:
        raise CrossviewError("import needs the camera's calibration: --camera YAML")
    rig, count, shift = Rig(settings), 0, 0.0
    with new_folder(args.out) as folder:
        with write_bag(folder, args.storage) as bag:
            if args.poses:
                tracking = Tracking(args.poses, args.body, args.scale, args.marker_to_base, args.up, args.time_offset)
                truth, up, offset = read_truth(tracking, read_footage(args.footage, 10, args.fps))
                print(f"{up} is up; the poses' clock is {offset:.3f} s ahead of the footage's")
            for stamp, image in tqdm(
                read_footage(args.footage, args.rate, args.fps), "importing", unit="frame", disable=None
            ):
                if not count:
                    shift = _EPOCH if stamp < _EPOCH else 0.0
                    if settings.camera.height:
                        bag.mount(stamp + shift, rig.mount("", stamp))
                bag.camera_info(stamp + shift, rig.lenses[0].camera(image.shape[1], image.shape[0]))
                bag.image(stamp + shift, image)
                count += 1
            if not count:
                raise CrossviewError(f"{args.footage} holds no frame that can be read")
        if args.poses:
            write_tum(folder / "truth.tum", Trajectory(truth.stamps + shift, truth.poses))
    print(f"wrote {count} frames to {args.out}")
    if args.poses:
        print(f"wrote {len(truth.stamps)} poses to {args.out / 'truth.tum'}")
