"""`segment`."""

import argparse
from collections import Counter
from pathlib import Path

from crossview_localiser.cli import options
from crossview_localiser.errors import CrossviewError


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

    from crossview_localiser.assembly import Parts
    from crossview_localiser.evaluation.mask_scores import overlap, summarise
    from crossview_localiser.io.files import refuse_overwriting
    from crossview_localiser.io.images import list_images, read_mask, write_image
    from crossview_localiser.segmentation.files import segment_file

    parts = Parts(options.settings_of(args))
    paths = [path for given in args.images for path in (list_images(given) if given.is_dir() else [given])]
    stem, uses = Counter(path.stem for path in paths).most_common(1)[0]
    if uses > 1:
        raise CrossviewError(f"{uses} images would all be written to {stem}.png: segment them into different folders")
    truths = {path.stem: path for path in list_images(args.truth)} if args.truth else {}
    if missing := [path.name for path in paths if args.truth and path.stem not in truths]:
        raise CrossviewError(f"{args.truth} has no mask for {missing[0]}")
    refuse_overwriting((args.out / f"{path.stem}.png" for path in paths), [*paths, *truths.values()])
    overlaps = []
    for path in tqdm(paths, "segmenting", unit="image", delay=0.5, disable=None):
        mask = segment_file(path, parts.segmenter, parts.settings.camera, args.as_camera)
        write_image(args.out / f"{path.stem}.png", mask)
        if truths:
            overlaps.append(overlap(mask, read_mask(truths[path.stem]), path.name))
    if truths:
        options.show(summarise(overlaps), args.json)
