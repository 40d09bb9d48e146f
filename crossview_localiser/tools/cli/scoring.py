"""`evaluate`, `compare` and `retrieval`."""

import argparse
import os
from pathlib import Path

from crossview_localiser.tools.cli import options


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "evaluate", evaluate)
    parser.add_argument("estimate", type=Path)
    parser.add_argument("truth", type=Path, help="poses, positions, latitudes and longitudes, or a bag")
    options.add_truth_topic(parser)
    parser.add_argument("--map", type=Path, help="whose projection turns latitude and longitude into metres")
    options.add_settings(parser)
    parser.add_argument("--align", choices=("none", "se3", "sim3", "icp"), default="none")
    parser.add_argument("--json", action="store_true")

    parser = options.command(commands, "compare", compare)
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="a replay's folder, or a trajectory")
    parser.add_argument("--truth", type=Path, required=True, metavar="TUM")
    parser.add_argument("--out", type=Path, required=True, metavar="PNG")

    parser = options.command(commands, "retrieval", retrieval)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", choices=("train", "validation"), default="validation")
    parser.add_argument("--json", action="store_true")
    options.add_settings(parser)


def evaluate(args: argparse.Namespace) -> None:
    """Score a trajectory in TUM, KITTI or COLMAP text form against the truth."""
    from crossview_localiser.io.trajectories import read_trajectory
    from crossview_localiser.tools.evaluation.trajectory_errors import compare
    from crossview_localiser.tools.evaluation.truth import beside, read_truth

    settings, estimate = options.settings_of(args), read_trajectory(args.estimate)
    truth = beside(
        read_truth(args.truth, args.truth_topic, settings, args.map), estimate.positions[0, :2], settings.origin
    )
    options.show(compare(estimate, truth, args.align).summary(), args.json)


def compare(args: argparse.Namespace) -> None:
    """Plot the errors of several runs of one drive."""
    from crossview_localiser.io.outputs import Outputs
    from crossview_localiser.io.trajectories import read_trajectory
    from crossview_localiser.io.unsealed import is_comparison
    from crossview_localiser.tools.evaluation.comparison import plot_runs

    common = os.path.commonpath([run.resolve().parent for run in args.runs])
    runs = {
        str(run.resolve().relative_to(common)): read_trajectory(run / "poses.tum" if run.is_dir() else run)
        for run in args.runs
    }
    with Outputs("compare", [args.out], recognise=is_comparison) as outputs:
        outputs.add(args.out, plot_runs(runs, read_trajectory(args.truth), args.out))
    print(f"wrote {args.out}")


def retrieval(args: argparse.Namespace) -> None:
    """Score the model of --set embedding.model=... on the pairs of a data set."""
    from crossview_localiser.io.pairs import PairSet
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.tools.evaluation.retrieval import score_encoder

    encoder = Factory(options.settings_of(args).changed({"measurement": "embedding"})).encoder
    assert encoder
    options.show(
        score_encoder(encoder, PairSet(args.dataset, args.split, "rgb" if encoder.takes_rgb else "mask")), args.json
    )
