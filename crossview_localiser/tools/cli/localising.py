"""`demo`, `replay` and `locate`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.cli import options


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "demo", demo)
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR")
    options.add_settings(parser)

    parser = options.command(commands, "replay", replay)
    parser.add_argument("bag", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    options.add_map(parser)
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--initial-pose", type=options.finite, nargs=3, metavar=("X", "Y", "YAW"), help="a hint")
    start.add_argument("--initial-yaw", type=options.finite, metavar="YAW", help="search the map at this heading")
    start.add_argument(
        "--initial-fix", type=options.finite, nargs="+", metavar="DEGREES", help="LATITUDE LONGITUDE [YAW]"
    )
    parser.add_argument(
        "--truth", type=Path, help="to score against: a trajectory, positions, a bag, or a topic of this one"
    )
    options.add_truth_topic(parser)
    parser.add_argument("--masks", type=Path, metavar="DIR", help="one rock mask an image, in place of segmenting")
    parser.add_argument("--odometry", type=Path, metavar="FILE", help="a SLAM trajectory, at any scale, as odometry")
    options.add_topics(parser)
    options.add_settings(parser, camera=True)

    parser = options.command(commands, "locate", locate)
    parser.add_argument("image", type=Path)
    options.add_map(parser)
    parser.add_argument("--mask", action="store_true", help="IMAGE is a rock mask already")
    parser.add_argument("--initial-yaw", type=options.finite, metavar="YAW")
    parser.add_argument(
        "--attitude",
        type=options.finite,
        nargs=2,
        metavar=("ROLL", "PITCH"),
        help="the base against gravity, in radians",
    )
    parser.add_argument("--picture", type=Path, metavar="PNG", help="where to draw the answer")
    parser.add_argument("--json", action="store_true")
    options.add_settings(parser, camera=True)


def demo(args: argparse.Namespace) -> None:
    """Simulate a short drive, localise it with no initial pose, and score it."""
    from crossview_localiser.io.outputs import new_folder
    from crossview_localiser.tools.cli.main import build_parser
    from crossview_localiser.tools.simulation.plan import SitePlan
    from crossview_localiser.tools.simulation.scenario import Scenario

    options.settings_of(args)  # a mistake in them should not wait for the rendering
    drive = args.out / "drive"
    if not drive.exists():
        plan = SitePlan("mars", 1.0, (26, 20), 1.0, (0.05, 0.55), 1.7, 0.03, walled=False)
        with new_folder(drive) as folder:
            Scenario.random("mars", 4, 30, plan).without_repeats().write(folder)
    inputs = [f"--map={drive / 'map.yaml'}", f"--truth={drive / 'truth' / 'poses.tum'}", f"--out={args.out}"]
    replayed = build_parser().parse_args(["replay", *inputs, "--", str(drive / "bag")])
    replayed.params, replayed.set = args.params, args.set
    replay(replayed)


def replay(args: argparse.Namespace) -> None:
    """Localise a recorded drive, without ROS."""
    from tqdm import tqdm

    from crossview_localiser.io.bags import Bag
    from crossview_localiser.io.geography import Geography
    from crossview_localiser.io.trajectories import read_trajectory
    from crossview_localiser.pipeline import replay as core
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.pipeline.session import Session
    from crossview_localiser.sensors.recording import Recording
    from crossview_localiser.tools.evaluation.drive import Drive
    from crossview_localiser.tools.evaluation.record import Record
    from crossview_localiser.tools.evaluation.run_folder import REPORT, RunFolder
    from crossview_localiser.tools.evaluation.truth import beside, read_truth
    from crossview_localiser.tools.post_mortem import Suspects

    factory = Factory(settings := options.settings_of(args))
    inputs = args.truth, args.odometry, args.camera, args.map
    folder = RunFolder(args.out, inputs, args.params, is_unchanged=not args.set)
    source, slam = args.truth or (args.truth_topic and args.bag), args.odometry and read_trajectory(args.odometry)
    truth = read_truth(source, args.truth_topic, settings, args.map, args.bag) if source else None
    if args.initial_fix and len(args.initial_fix) not in (2, 3):
        raise CrossviewError("--initial-fix takes a latitude and a longitude in degrees, and perhaps a yaw in radians")
    hint = factory.hint_at(args.initial_fix, args.map) if args.initial_fix else args.initial_pose
    session, suspects, causes = Session(factory, hint, args.initial_yaw), Suspects(), list[str]()
    with Bag(args.bag) as bag:
        recording = Recording(bag, settings, options.topics_of(args))
        if settings.motion == "odometry" and not (slam or recording.topics.odom or recording.topics.transforms):
            raise CrossviewError(f"motion=odometry, but the bag {args.bag} has no odometry")
        session.set_map(site := factory.site(args.map, args.map_rocks, args.dem, lazily=True))
        factory.georeference(recording.rig.gnss, site.frame, args.map, bool(args.gnss_topic))
        record = Record(len(recording), session, truth and beside(truth, site.frame.pose[:2], settings.origin))
        geography = Geography.of(args.map, settings.origin)
        try:
            steps = core.replay(recording, factory, session, args.masks, slam)
            for result, view in tqdm(steps, "localising", len(recording), unit="frame", delay=0.2, disable=None):
                record.add(result, view)
                suspects.add(result, view)
            causes = suspects.causes(factory, site)
        finally:  # an interrupted replay keeps what it has
            if record.first_views:
                findings = [*causes, *session.findings.values()]
                folder.write(drive := Drive(str(args.bag), str(args.map), settings, record, site, geography, findings))
                print(*drive.summary(), f"report: {args.out / REPORT}", sep="\n")


def locate(args: argparse.Namespace) -> None:
    """Find where one image was taken. The mount comes from --set camera.height=... and its siblings."""
    import numpy as np

    from crossview_localiser.io.images import encode, read_mask, read_pixels
    from crossview_localiser.io.outputs import Outputs
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.pipeline.pictures import answer
    from crossview_localiser.pipeline.stills import Stills, located

    stills = Stills(factory := Factory(settings := options.settings_of(args)))
    if args.mask and factory.needs_pictures and settings.measurement != "auto":
        raise CrossviewError(f"measurement={settings.measurement} needs the image itself, not --mask")
    if args.picture and args.picture.suffix.lower() != ".png":
        raise CrossviewError(f"--picture names a .png file, and not {args.picture.name}")
    outputs = Outputs("locate", [args.picture] if args.picture else [], (args.image, args.map, args.map_rocks))
    view = stills.view(0.0, read_mask(args.image) if args.mask else read_pixels(args.image), args.attitude)
    site = factory.site(args.map, args.map_rocks, args.dem)
    places, decisive = located(factory, site, view, args.initial_yaw)
    if args.picture:
        with outputs:
            outputs.add(args.picture, encode(answer(site, view, [np.array([p.x, p.y, p.yaw]) for p in places])))
    if args.json:
        options.show({"poses": [asdict(place) for place in places], "confirmed": decisive}, as_json=True)
        return
    for place in places:
        print(f"x {place.x:.3f}  y {place.y:.3f}  yaw {place.yaw:.4f}  score {place.score:.1f}")
    print("The first is a fix." if decisive else "No fix: this view alone does not decide where the rover is.")
