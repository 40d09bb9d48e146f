"""Each segmenter's accuracy and time on rendered 640 x 360 frames, against SAM 2 alone in the same run."""

from typing import Any

from crossview_localiser.errors import CrossviewError, needs_extra
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.settings import Settings
from crossview_localiser.tools.benchmarks.timing import Stopwatch
from crossview_localiser.tools.evaluation.mask_scores import overlap, summarise
from crossview_localiser.tools.simulation.plan import KINDS
from crossview_localiser.tools.simulation.scenario import Scenario


def run(settings: Settings, names: list[str], frames: int) -> dict[str, Any]:
    with needs_extra("foundation", "the comparison with SAM 2"):
        import torch

        from crossview_localiser.segmentation.sam2 import Sam2
    torch.set_num_threads(settings.threads)
    pictures = [next(Scenario.random(KINDS[n % len(KINDS)], 900_000 + n, 1).pictures())[1] for n in range(frames)]
    sam, alone = Sam2(settings.sam2.model), Stopwatch()
    for picture in pictures[:3]:
        alone(lambda image: sam.decode(sam.embed(image), "boxes", torch.tensor([[0.4, 0.4, 0.6, 0.6]])), picture.image)
    results: dict[str, Any] = {"sam2_alone_one_box": alone.summary()}
    for name in names:
        try:
            segmenter, watch = Factory(settings.changed({"segmenter": name})).segmenter, Stopwatch()
        except CrossviewError as error:
            results[name] = f"not run: {error}"
            continue
        scores = summarise([overlap(watch(segmenter.chances, each.image) > 0.5, each.mask, name) for each in pictures])
        results[name] = {
            **scores,
            "median_ms": 1000 * watch.median,
            "times_faster_than_sam2": alone.median / watch.median,
        }
    return results
