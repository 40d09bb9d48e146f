"""`evaluate`, `compare` and `retrieval`."""

import argparse
import os
from pathlib import Path

from crossview_localiser.tools.cli import options

_RUN = "a replay's folder, or a trajectory"


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "evaluate", evaluate)
    parser.add_argument("estimate", type=Path, help=_RUN)
    parser.add_argument("truth", type=Path, help="poses, positions, latitudes and longitudes, or a bag")
    options.add_truth_topic(parser)
    parser.add_argument("--map", type=Path, help="whose projection turns latitude and longitude into metres")
    options.add_settings(parser)
    parser.add_argument("--align", choices=("none", "se3", "sim3", "icp"), default="none")
    _add_poses(parser)
    parser.add_argument("--json", action="store_true")

    parser = options.command(commands, "compare", compare)
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help=_RUN)
    parser.add_argument("--truth", type=Path, required=True, metavar="TUM")
    parser.add_argument("--out", type=Path, required=True, metavar="PNG")
    _add_poses(parser)

    parser = options.command(commands, "retrieval", retrieval)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", choices=("train", "validation"), default="validation")
    parser.add_argument("--json", action="store_true")
    options.add_settings(parser)


def _add_poses(parser: argparse.ArgumentParser) -> None:
    text = "which of a replay's poses to score; guess is the filter's best at every frame, believed or not"
    parser.add_argument("--poses", choices=("published", "smoothed", "guess"), default="published", help=text)


def evaluate(args: argparse.Namespace) -> None:
    """Score a trajectory in TUM, KITTI or COLMAP text form against the truth."""
    from crossview_localiser.tools.evaluation.run_folder import read_run
    from crossview_localiser.tools.evaluation.trajectory_errors import compare
    from crossview_localiser.tools.evaluation.truth import beside, read_truth

    settings, estimate = options.settings_of(args), read_run(args.estimate, args.poses)
    truth = beside(
        read_truth(args.truth, args.truth_topic, settings, args.map), estimate.positions[0, :2], settings.origin
    )
    options.show(compare(estimate, truth, args.align).summary(), args.json)


def compare(args: argparse.Namespace) -> None:
    """Plot the errors of several runs of one drive."""
    from crossview_localiser.io.outputs import Outputs
    from crossview_localiser.io.trajectories import read_trajectory
    from crossview_localiser.tools.evaluation import trajectory_errors
    from crossview_localiser.tools.evaluation.comparison import plot_runs
    from crossview_localiser.tools.evaluation.run_folder import read_run

    common, truth = os.path.commonpath([run.resolve().parent for run in args.runs]), read_trajectory(args.truth)
    runs = {str(run.resolve().relative_to(common)): read_run(run, args.poses) for run in args.runs}
    errors = {name: trajectory_errors.compare(run, truth) for name, run in runs.items()}
    with Outputs("compare", [args.out]) as outputs:
        outputs.add(args.out, plot_runs(runs, errors, truth, args.out))
    for name, each in errors.items():
        print(f"{name}: {each}")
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
