"""A recorded drive through the same session that the nodes run."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from crossview_localiser.errors import CrossviewError
from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.images import list_images, read_mask
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.session import STRAY, Session
from crossview_localiser.sensors.mounting import seen_upright
from crossview_localiser.sensors.odometry import SlamOdometry
from crossview_localiser.sensors.recording import Frame, Recording
from crossview_localiser.sensors.view import View

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Result:
    """What became of one image."""

    estimate: Estimate
    segment_ms: float = 0.0
    localise_ms: float = 0.0
    skipped: str = ""  # why, if it was


def replay(
    recording: Recording, factory: Factory, session: Session, masks: Path | None = None, slam: Trajectory | None = None
) -> Iterator[tuple[Result, View | None]]:
    outside = None
    for stamp, view, segment_ms in views(recording, factory, masks):
        if isinstance(view, View):
            outside = outside or (slam and SlamOdometry(slam, view.mount))
            started = time.perf_counter()
            if estimate := session.step(view, outside.at(stamp) if outside else recording.rig.odometry(stamp)):
                yield Result(estimate, segment_ms, 1000 * (time.perf_counter() - started)), view
                continue
        # No pose is published for this image, so its row must not say `tracking`.
        state = "waiting" if session.state == "tracking" else session.state
        reason = view if isinstance(view, str) else STRAY
        yield Result(Estimate(stamp, state, reason), skipped=reason), None


def views(
    recording: Recording, factory: Factory, masks: Path | None = None, every: float = 0.0
) -> Iterator[tuple[float, View | str, float]]:
    """Each image's stamp, its view or why it has none, and the milliseconds of segmenting.

    Images within `every` seconds of the last view are passed over. If none makes a view, the usual reason is raised.
    """
    mask_files = list_images(masks) if masks else []
    if masks and len(mask_files) != len(recording):
        raise CrossviewError(f"{masks} holds {len(mask_files)} masks for the bag's {len(recording)} images")
    if factory.needs_rocks and not masks:
        _ = factory.segmenter  # a missing model is no fault of the first frame
    reasons, used, last = Counter[str](), 0, -math.inf
    for index, frame in enumerate(recording.frames()):
        if abs(frame.stamp - last) < every:
            continue
        try:
            view, segment_ms = _view(frame, recording, factory, mask_files[index] if masks else None)
        except CrossviewError as error:
            reasons[str(error)] += 1
            yield frame.stamp, str(error), 0.0
        else:
            used, last = used + 1, frame.stamp
            yield frame.stamp, view, segment_ms
    if not used:
        raise CrossviewError(reasons.most_common(1)[0][0] if reasons else "none of the bag's images can be read")
    for reason, count in reasons.most_common(5):
        _log.warning("skipped %d of %d frames: %s", count, len(recording), reason)


def _view(frame: Frame, recording: Recording, factory: Factory, mask_file: Path | None) -> tuple[View, float]:
    rig, image = recording.rig, factory.working_image(frame.pixels())
    height, width = image.shape[:2]
    # A missing calibration or mount fails before the time of segmenting is spent.
    rig.camera(width, height, frame.frame_id)
    mount = rig.mount(frame.frame_id, frame.stamp)
    started = time.perf_counter()
    mask = resize(read_mask(mask_file), width, height) if mask_file else seen_upright(factory.mask, image, mount)
    return rig.view(frame.stamp, frame.frame_id, mask, image), 1000 * (time.perf_counter() - started)
