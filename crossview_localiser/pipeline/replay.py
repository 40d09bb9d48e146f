"""A recorded drive through the same session that the nodes run."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.filtering.gate import PLACED, Estimate
from crossview_localiser.filtering.workers import Simulated
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.images import list_images, read_mask
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.session import STRAY, Session
from crossview_localiser.sensors.mounting import seen_upright
from crossview_localiser.sensors.odometry import Odometry, SlamOdometry
from crossview_localiser.sensors.recording import Frame, Recording
from crossview_localiser.sensors.view import View

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Result:
    """What became of one image."""

    estimate: Estimate
    camera: str  # its topic
    segment_ms: float = 0.0
    localise_ms: float = 0.0
    skipped: str = ""  # why, if it was
    odometry: Odometry | None = None


@dataclass(eq=False)
class _Segmenting:
    """A mask that is made only if it is asked for, and once for all the copies of its view."""

    make: Callable[[], Array]
    mask: Array | None = None
    span: tuple[float, float] = (0.0, 0.0)  # the times between which it was made

    def __call__(self) -> Array:
        if self.mask is None:
            started = time.perf_counter()
            self.mask, self.span = self.make(), (started, time.perf_counter())
        return self.mask


def replay(
    recording: Recording, factory: Factory, session: Session, masks: Path | None = None, slam: Trajectory | None = None
) -> Iterator[tuple[Result, View | None]]:
    outside, worker = None, session.worker
    assert isinstance(worker, Simulated)
    for frame, view in views(recording, factory, masks):
        if isinstance(view, View):
            if slam and not view.source:
                outside = outside or SlamOdometry(slam, view.mount)
            started = time.perf_counter()
            odometry = outside.at(view.stamp) if outside else recording.rig.odometry(view.stamp)
            if estimate := session.step(view, odometry):
                begun, made = view.rocks.span if isinstance(view.rocks, _Segmenting) else (0.0, 0.0)
                done, segment_ms = (
                    worker.ticked if worker.ticked > started else time.perf_counter(),
                    1000 * (made - begun),
                )
                localise_ms = 1000 * (done - started) - segment_ms * (made < done)
                yield Result(estimate, frame.record.topic, segment_ms, localise_ms, odometry=odometry), view
                continue
        # No pose is published for this image, so its row must not say `tracking`.
        state = "waiting" if session.state in PLACED else session.state
        reason = view if isinstance(view, str) else STRAY
        yield Result(Estimate(frame.stamp, state, reason), frame.record.topic, skipped=reason), None


def views(
    recording: Recording, factory: Factory, masks: Path | None = None, every: float = 0.0
) -> Iterator[tuple[Frame, View | str]]:
    """Each image, with its view or why it has none.

    Those within `every` seconds of their camera's last view are passed over. If no image makes a view, the usual reason
    is raised.
    """
    mask_files = list_images(masks) if masks else []
    if masks and len(mask_files) != len(recording):
        raise CrossviewError(f"{masks} holds {len(mask_files)} masks for the bag's {len(recording)} images")
    if factory.needs_rocks and not masks:
        _ = factory.segmenter  # a missing model is no fault of the first frame
    reasons, last = Counter[str](), dict[int, float]()
    for index, frame in enumerate(recording.frames(decode_ahead=not every and factory.settings.threads > 1)):
        if abs(frame.stamp - last.get(frame.source, -math.inf)) < every:
            continue
        try:
            view = _view(frame, recording, factory, mask_files[index] if masks else None)
        except CrossviewError as error:
            reason = f"{frame.record.topic}: {error}" if len(recording.topics.images) > 1 else str(error)
            reasons[reason] += 1
            yield frame, reason
        else:
            last[frame.source] = frame.stamp
            yield frame, view
    if not last:
        raise CrossviewError(reasons.most_common(1)[0][0] if reasons else "none of the bag's images can be read")
    for reason, count in reasons.most_common(5):
        _log.warning("skipped %d of %d frames: %s", count, len(recording), reason)


def _view(frame: Frame, recording: Recording, factory: Factory, mask_file: Path | None) -> View:
    image = factory.working_image(frame.pixels(), frame.source)
    mount = recording.rig.mount(frame.frame_id, frame.stamp, frame.source)
    segmenting = _Segmenting(lambda: seen_upright(factory.mask, image, mount))
    rocks = resize(read_mask(mask_file), image.shape[1], len(image)) if mask_file else segmenting
    return recording.rig.view(frame.stamp, frame.frame_id, rocks, image, frame.source)
