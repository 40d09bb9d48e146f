"""`train`, `adapt` and `export`."""

import argparse
import shlex
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from crossview_localiser.errors import CrossviewError, needs_extra
from crossview_localiser.tools.cli import options

if TYPE_CHECKING:
    from crossview_localiser.arrays import Array
    from crossview_localiser.tools.training.loop import Schedule


def add_commands(commands: options.Commands) -> None:
    networks = commands.add_parser("train", help="Train a network.").add_subparsers(required=True, metavar="NETWORK")
    parser = _training_command(networks, "encoder", train_encoder)
    parser.add_argument("--architecture", choices=("small", "transgeo"), help="default: that of --init, or small")
    parser.add_argument("--input", choices=("mask", "rgb"), help="default: that of --init, or mask")
    parser.add_argument("--data", type=Path, metavar="DIR", help="a data set; default: masks sketched on the fly")
    parser.add_argument("--init", type=Path, metavar="MODEL", help="a model folder to fine-tune")
    parser.add_argument(
        "--pretrained", metavar="NAME_OR_FILE", help="for transgeo: a timm name, a .safetensors file, or none"
    )
    parser.add_argument("--loss", choices=("triplet", "contrastive"), help="default: contrastive for small")
    parser.add_argument("--rho", type=options.finite, help="ASAM's radius; default: 2.5 for transgeo, 0 for small")

    parser = _training_command(networks, "birdseye", train_birdseye)
    parser.add_argument("--textures", type=Path, metavar="DIR", help="photographs of ground, to lay on the terrain")
    parser.add_argument("--pairs", type=options.count, default=14_000, help="to render")
    parser.add_argument("--init", type=Path, metavar="MODEL", help="a model folder to fine-tune")

    parser = _training_command(networks, "head", train_head)
    parser.add_argument("--photos", type=Path, nargs="+", default=[], help="folders, images or bags, unlabelled")
    _add_distillation(parser, renders=450)

    parser = _training_command(networks, "segmenter", train_segmenter)
    parser.add_argument("--photos", type=Path, nargs="+", default=[], help="folders, images or bags, unlabelled")
    parser.add_argument("--init", type=Path, metavar="MODEL", help="a model folder to fine-tune")
    _add_distillation(parser, renders=5400)

    parser = _training_command(commands, "adapt", adapt)
    parser.add_argument("photos", type=Path, nargs="+", metavar="BAG_OR_FOLDER")
    _add_distillation(parser, renders=600)

    parser = options.command(commands, "export", export)
    parser.add_argument("trained", type=Path, metavar="RUN", help="the --out of a training")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL")


def _training_command(commands: options.Commands, name: str, run: options.Run) -> argparse.ArgumentParser:
    parser = options.command(commands, name, run)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the same command again resumes")
    parser.add_argument("--steps", type=options.count)
    parser.add_argument("--batch", type=options.count, help="a process")
    parser.add_argument("--learning-rate", type=options.positive)
    parser.add_argument("--seed", type=options.natural, default=0)
    options.add_settings(parser)
    return parser


def _add_distillation(parser: argparse.ArgumentParser, renders: int) -> None:
    parser.add_argument("--teacher", choices=("dinov2", "llmdet_sam2", "sam2_grid"), default="dinov2")
    parser.add_argument("--most", type=options.count, default=60, help="photographs from each source")
    parser.add_argument("--renders", type=options.count, default=renders)
    parser.add_argument("--image-topic", default="", metavar="TOPIC", help="where a bag has several")


def _schedule(args: argparse.Namespace, steps: int, rate: float, **rest: float) -> "Schedule":
    with needs_extra("train", "training"):
        import torch

        from crossview_localiser.tools.training.checkpoints import claim
        from crossview_localiser.tools.training.loop import Schedule
    claim(args.out)
    torch.manual_seed(args.seed)
    return Schedule(args.steps or steps, args.learning_rate or rate, args.seed, **rest)


def _command(args: argparse.Namespace) -> str:
    return shlex.join(["crossview", *args.arguments])


def _finish(losses: list[float], out: Path) -> None:
    tenth = max(1, len(losses) // 10)
    if losses:
        print(f"loss: {sum(losses[:tenth]) / tenth:.4f} at first, {sum(losses[-tenth:]) / tenth:.4f} at last")
    print(f"trained: {out}")


def train_encoder(args: argparse.Namespace) -> None:
    """Train a dual encoder: the small one, or the paper's transformers."""
    from crossview_localiser.geometry.patch_geometry import PatchGeometry
    from crossview_localiser.inference.model_folder import ModelCard, ModelFolder
    from crossview_localiser.io.pairs import PairSet

    start = args.init and ModelFolder.open(args.init, "small", "transgeo")
    architecture = args.architecture or (start.card.architecture if start else "small")
    kind, small = args.input or (start.card.input if start else "mask"), architecture == "small"
    if start and (architecture, kind) != (start.card.architecture, start.card.input):
        raise CrossviewError(f"{args.init} is a {start.card.architecture} model of {start.card.input} input")
    if kind == "rgb" and not args.data:
        raise CrossviewError("--input rgb needs --data: make a set with 'crossview dataset'")
    pairs = args.data and PairSet(args.data, "train", kind)
    batch = args.batch or (128 if small else 32)
    if batch < 2:
        raise CrossviewError("--batch must be at least 2: a pair is learnt against the others of its batch")
    steps = max(1, (60 if small else 500) * len(pairs) // min(batch, len(pairs))) if pairs else 12_000
    rho = (0.0 if small else 2.5) if args.rho is None else args.rho
    schedule = _schedule(args, steps, (1e-3 if start else 3e-3) if small else 1e-5, sharpness_radius=rho)

    from crossview_localiser.inference.networks.store import build, load_networks
    from crossview_localiser.inference.networks.transgeo import BACKBONE
    from crossview_localiser.tools.training import encoder
    from crossview_localiser.tools.training.sketched_pairs import sketched_batches

    geometry = PatchGeometry.of(start.card.patch) if start else PatchGeometry(64 if small else 256)
    card = ModelCard(architecture=architecture, input=kind, patch=asdict(geometry), command=_command(args))
    networks = (
        load_networks(start)
        if start
        else build(card, None if args.pretrained == "none" else args.pretrained or BACKBONE)
    )
    batches = (
        partial(encoder.stored_batches, pairs, geometry, batch) if pairs else partial(sketched_batches, geometry, batch)
    )
    loss = args.loss or ("contrastive" if small else "triplet")
    _finish(encoder.train_encoder(networks, card, batches, loss, schedule, args.out), args.out)


def train_birdseye(args: argparse.Namespace) -> None:
    """Train the embedding per pixel, on rendered views and maps under different suns."""
    schedule = _schedule(args, 12_000, 5e-3)

    from crossview_localiser.inference.model_folder import ModelCard, ModelFolder
    from crossview_localiser.inference.networks.store import build, load_networks
    from crossview_localiser.tools.simulation.textures import read_textures
    from crossview_localiser.tools.training.dense import train_dense
    from crossview_localiser.tools.training.overhead_pairs import overhead_pairs

    card = ModelCard(architecture="dense", command=_command(args))
    networks = load_networks(ModelFolder.open(args.init, "dense")) if args.init else build(card)
    pairs = overhead_pairs(args.pairs, args.seed, read_textures(args.textures) if args.textures else [])
    _finish(train_dense(networks, card, pairs, args.batch or 12, schedule, args.out), args.out)


def train_head(args: argparse.Namespace) -> None:
    """Train the head of the dinov2 segmenter on renders, and on photographs that the present one labels."""
    schedule = _schedule(args, 600, 5e-3, weight_decay=0.0)

    from crossview_localiser.inference.model_folder import ModelCard
    from crossview_localiser.tools.training import head
    from crossview_localiser.tools.training.renders import rendered_set

    card, backbone = (
        ModelCard(architecture="dinov2_head", command=_command(args)),
        options.settings_of(args).dinov2.backbone,
    )
    renders = rendered_set(3 * args.renders, args.seed)[::3]  # of more sites
    _finish(head.train_head(backbone, renders, _labelled(args), card, schedule, args.out), args.out)


def train_segmenter(args: argparse.Namespace) -> None:
    """Train the compact segmenter on renders, and on photographs that a foundation model labels."""
    _distil(args, args.init, _schedule(args, 8000, 2e-3))


def adapt(args: argparse.Namespace) -> None:
    """Adapt the compact segmenter to a new site's pictures, with no labelling."""
    from crossview_localiser.inference.model_folder import SHIPPED

    _distil(args, Path(options.settings_of(args).compact.model or SHIPPED / "compact"), _schedule(args, 400, 3e-4))
    export(argparse.Namespace(trained=args.out, out=args.out))
    print(f"use it with --set compact.model={shlex.quote(str(args.out))}")


def _labelled(args: argparse.Namespace) -> "list[Array]":
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.tools.training.distil import label
    from crossview_localiser.tools.training.photographs import photographs

    teacher = Factory(options.settings_of(args).changed({"segmenter": args.teacher}))
    pictures = [each for source in args.photos for each in photographs(source, args.most, teacher, args.image_topic)]
    if args.photos and not pictures:
        raise CrossviewError(f"none of the images of {args.photos[0]} can be read")
    return label(pictures, teacher.segmenter) if pictures else []


def _distil(args: argparse.Namespace, init: Path | None, schedule: "Schedule") -> None:
    from crossview_localiser.inference.model_folder import ModelCard, ModelFolder
    from crossview_localiser.inference.networks.store import build, load_networks
    from crossview_localiser.tools.training.distil import distil
    from crossview_localiser.tools.training.renders import rendered_set

    card = ModelCard(architecture="compact", command=_command(args), sure=0.9)
    networks = load_networks(ModelFolder.open(init, "compact")) if init else build(card, "imagenet")
    labelled, renders = _labelled(args), rendered_set(args.renders, args.seed)
    _finish(distil(networks, card, renders, labelled, args.batch or 12, schedule, args.out), args.out)


def export(args: argparse.Namespace) -> None:
    """Write a trained network as a model folder, checking ONNX against torch."""
    with needs_extra("train", "export"):
        from crossview_localiser.tools.training import export as core
    print(f"exported {args.out}; ONNX and torch differ by {core.export(args.trained, args.out):.1e} at most")
