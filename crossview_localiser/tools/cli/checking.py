"""`doctor` and `prepare`."""

import argparse
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.cli import options


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "doctor", doctor)
    parser.add_argument("bag", type=Path, nargs="?")
    options.add_map(parser, required=False)
    options.add_topics(parser)
    options.add_settings(parser, camera=True)

    parser = options.command(commands, "prepare", prepare)
    parser.add_argument("--map", type=Path, help="also find this map's rocks")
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
            yield from core.check_drive(factory, args.bag, options.topics_of(args), next(iter(site), None))

    checks = {"install": lambda: core.check_install(factory), "map": check_map, "bag": check_bag}
    faults = 0
    for finding in chain.from_iterable(core.guarded(subject, check) for subject, check in checks.items()):
        print(f"{finding.level:5}  {finding.subject:13}  {finding.text}", flush=True)
        faults += finding.level == "FAULT"
    if faults:
        raise CrossviewError(f"{faults} of the checks found a fault")


def prepare(args: argparse.Namespace) -> None:
    """Build TensorRT engines, compile the kernels and segment a map now, so that the nodes start quickly."""
    import logging

    from crossview_localiser.pipeline.factory import Factory

    logging.getLogger("crossview_localiser").setLevel(logging.INFO)
    factory = Factory(options.settings_of(args))
    _ = factory.segmenter
    factory.warm_up()
    if args.map:
        factory.site(args.map)
    print(f"ready, on the runtime {factory.runtime.name}")
