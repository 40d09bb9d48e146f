"""`segment`."""

import argparse
from collections import Counter
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.tools.cli import options


def add_commands(commands: options.Commands) -> None:
    parser = options.command(commands, "segment", segment)
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="files, or folders of them")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--as-camera", action="store_true", help="shrink to camera.working_size first, as the node does"
    )
    parser.add_argument("--truth", type=Path, metavar="DIR", help="score against the masks of the same names")
    parser.add_argument("--json", action="store_true")
    options.add_settings(parser)


def segment(args: argparse.Namespace) -> None:
    """Write a rock mask for each image, ground or aerial, of any size."""
    from tqdm import tqdm

    from crossview_localiser.io.images import encode, list_images, read_mask
    from crossview_localiser.io.outputs import Outputs
    from crossview_localiser.pipeline.factory import Factory
    from crossview_localiser.segmentation.files import segment_file
    from crossview_localiser.tools.evaluation.mask_scores import overlap, summarise

    factory = Factory(options.settings_of(args))
    paths = [path for given in args.images for path in (list_images(given) if given.is_dir() else [given])]
    stem, uses = Counter(path.stem for path in paths).most_common(1)[0]
    if uses > 1:
        raise CrossviewError(f"{uses} images would all be written to {stem}.png: segment them into different folders")
    truths = {path.stem: path for path in list_images(args.truth)} if args.truth else {}
    if missing := [path.name for path in paths if args.truth and path.stem not in truths]:
        raise CrossviewError(f"{args.truth} has no mask for {missing[0]}")
    sources, overlaps = {args.out / f"{path.stem}.png": path for path in paths}, []

    with Outputs("segment", sources, [*paths, *truths.values()]) as outputs:
        for out in tqdm(sources, "segmenting", unit="image", delay=0.5, disable=None):
            mask = segment_file(sources[out], factory.segmenter, factory.settings.camera, args.as_camera)
            outputs.add(out, encode(mask))
            if truths:
                overlaps.append(overlap(mask, read_mask(truths[out.stem]), sources[out].name))
    if truths:
        options.show(summarise(overlaps), args.json)
