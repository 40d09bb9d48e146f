"""The entry point. Each module here adds its commands, and imports what they need only when one runs."""

import argparse
import logging
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from crossview_localiser import __version__
from crossview_localiser.environment import calm_the_collector
from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.cli import (
    benchmarking,
    checking,
    datasets,
    importing,
    localising,
    mapping,
    scoring,
    segmenting,
    simulating,
    training,
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="crossview", description="Localise a rover in an aerial map from one camera.")
    parser.add_argument("--version", action="version", version=f"crossview {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    using = localising, checking, segmenting, mapping, scoring
    for module in (*using, simulating, importing, datasets, training, benchmarking):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    calm_the_collector()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # Before Python 3.14, argparse takes a number such as -1e-05 for an option.
    args = build_parser().parse_args([f" {a}" if re.fullmatch(r"-[\d.]+e[-+]?\d+", a) else a for a in arguments])
    args.arguments = arguments
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rasterio").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "Unable to import Axes3D")  # pip's matplotlib beside apt's; no plot is 3D
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args.run(args)
    except (CrossviewError, OSError) as error:
        print(f"crossview: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("crossview: interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0
