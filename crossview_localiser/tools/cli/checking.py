"""`doctor`, `calibrate` and `prepare`."""

import argparse
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.cli import options

_VIEWS = 60  # that `calibrate` uses, about a second apart


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "doctor", doctor)
    parser.add_argument("bag", type=Path, nargs="?")
    options.add_map(parser, required=False)
    options.add_topics(parser)
    options.add_settings(parser, camera=True)

    parser = options.command(commands, "calibrate", calibrate)
    parser.add_argument("bag", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a parameter file")
    options.add_map(parser)
    options.add_topics(parser)
    options.add_settings(parser, camera=True)

    parser = options.command(commands, "prepare", prepare)
    parser.add_argument("--map", type=Path, help="also find this map's rocks and embed it")
    options.add_settings(parser)


def doctor(args: argparse.Namespace) -> None:
    """Check the install and, if given, a bag and a map, and say what to change."""
    from crossview_localiser.maps.layers import SiteMap
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.tools import doctor as core

    factory, site = Factory(options.settings_of(args)), list[SiteMap]()

    def check_map() -> Iterator[core.Finding]:
        if args.map:
            site.append(factory.site(args.map, args.map_rocks, args.dem))
            yield from core.check_map(site[0])

    def check_bag() -> Iterator[core.Finding]:
        if args.bag:
            yield from core.check_drive(factory, args.bag, options.topics_of(args), next(iter(site), None), args.map)

    checks = {"install": lambda: core.check_install(factory), "map": check_map, "bag": check_bag}
    faults = 0
    for finding in chain.from_iterable(core.guarded(subject, check) for subject, check in checks.items()):
        print(f"{finding.level:5}  {finding.subject:13}  {finding.text}", flush=True)
        faults += finding.level == "FAULT"
    if faults:
        raise CrossviewError(f"{faults} of the checks found a fault")


def calibrate(args: argparse.Namespace) -> None:
    """Find each camera's mount, focal length and clock offset from a drive, and write them as a parameter file."""
    from crossview_localiser.io.bags import Bag
    from crossview_localiser.io.outputs import Outputs
    from crossview_localiser.maps.true_scale import at_true_scale
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.sensors.recording import Recording
    from crossview_localiser.tools import calibrate as core
    from crossview_localiser.tools.doctor import spaced_steps

    if args.out.suffix.lower() not in (".yaml", ".yml"):
        raise CrossviewError(f"--out names a parameter file, which ends in .yaml, and not {args.out.name}")
    outputs = Outputs("calibrate", [args.out], (args.map, args.camera, args.params))
    factory = Factory(settings := options.settings_of(args))
    site, values = at_true_scale(factory.site(args.map, args.map_rocks, args.dem)), dict[str, float]()
    with Bag(args.bag) as bag:
        recording = Recording(bag, settings, options.topics_of(args))
        cameras = list(enumerate(recording.rig.settings.cameras[: len(recording.topics.images)]))
        on_tf = [recording.has_mount_on_tf(source) for source, _ in cameras]
        standing = {f"{settings.camera_name(n)}.height": 1.0 for n, given in cameras if not (on_tf[n] or given.height)}
        for source, given in cameras:
            recording = Recording(bag, settings.changed(standing), options.topics_of(args))
            factory.georeference(recording.rig.gnss, site.frame, args.map, bool(args.gnss_topic))
            own = (step for step in spaced_steps(factory, recording) if step[0].source == source)
            if not (steps := list(islice(core.moving(own), _VIEWS))):
                raise CrossviewError(f"{recording.topics.images[source]} gives no view")
            known = (on_tf[source] or value is not None for value in (given.height, given.pitch_deg))
            found = core.calibrate(factory, site, steps, *known)
            print(f"{recording.topics.images[source]}: {found.tracked} of {len(steps)} views tracked")
            values |= {f"{settings.camera_name(source)}.{name}": value for name, value in found.over(given).items()}
    with outputs:
        outputs.add(args.out, settings.changed(values).to_yaml([*options.given_settings(args), *values]))
    print(*(f"{name}: {value:g}" for name, value in values.items()), sep="\n")
    print(f"wrote {args.out}, for --params or params_file:=")


def prepare(args: argparse.Namespace) -> None:
    """Build TensorRT engines, compile the kernels and prepare a map now, so that the nodes start quickly."""
    import logging

    from crossview_localiser.io.array_cache import keeping
    from crossview_localiser.pipeline.factory import Factory

    logging.getLogger("crossview_localiser").setLevel(logging.INFO)
    factory = Factory(options.settings_of(args))
    _ = factory.segmenter
    factory.warm_up()
    if args.map:
        with keeping():
            factory.prepare(args.map)
    print(f"ready, on the runtime {factory.runtime.name}")
