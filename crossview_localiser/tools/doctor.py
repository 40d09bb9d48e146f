"""Checks of an install, a bag and a map, each with what to change."""

import importlib.util
import platform
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import numpy as np

from crossview_localiser.errors import CrossviewError
from crossview_localiser.inference.onnx_runtime import available_providers
from crossview_localiser.inference.runtime import has_nvidia_device
from crossview_localiser.io.bags import Bag
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.measurement.landmarks.blobs import find_blobs
from crossview_localiser.measurement.landmarks.catalogue import build_catalogue
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.replay import views
from crossview_localiser.pipeline.session import STRAY, Session
from crossview_localiser.sensors.clocks import lead
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.owners import Owners
from crossview_localiser.sensors.recording import Recording
from crossview_localiser.sensors.topics import Topics, camera_topics
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings
from crossview_localiser.tools.calibrate import Steps
from crossview_localiser.tools.post_mortem import UNEXPLAINED, post_mortem

_FRAMES = 12  # views, a few steps apart, that are tried against the map
_MOST_FRAMES = 200  # while fewer than half of the last `_FRAMES` have tracked
_LEAD, _LAG = 0.1, 0.5  # seconds by which images' stamps may differ from others'; they take longer to arrive


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "FAULT"]
    subject: str
    text: str


def _either(good: bool, subject: str, text: str, advice: str) -> Finding:
    return Finding("ok", subject, text) if good else Finding("note", subject, f"{text}: {advice}")


def guarded(subject: str, check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except CrossviewError as error:
        yield Finding("FAULT", subject, str(error))


def check_install(factory: Factory) -> Iterator[Finding]:
    yield Finding("ok", "python", f"{platform.python_version()} at {sys.executable}, NumPy {np.__version__}")
    for module, purpose, remedy in (
        ("rclpy", "the nodes", "source your ROS install"),
        ("torch", "runtime=torch", "pip install '.[torch]'"),
        ("transformers", "the foundation segmenters", "pip install '.[foundation]'"),
    ):
        found = importlib.util.find_spec(module) is not None
        yield _either(found, module, "found" if found else f"missing, and needed only for {purpose}", remedy)
    providers = ", ".join(available_providers())
    yield _either(bool(providers), "onnxruntime", providers or "missing", "only runtime=torch can run")
    yield Finding("ok", "segmenter", factory.segmenter.fingerprint[:60])
    if "birdseye" in factory.settings.measurements and factory.embedder:
        yield Finding("ok", "birdseye", factory.embedder.fingerprint[:60])
    if factory.encoder:
        yield Finding("ok", "encoder", f"{'RGB' if factory.encoder.takes_rgb else 'masks'}, {factory.encoder.geometry}")
    idle_gpu = factory.runtime.name == "cpu" and factory.settings.runtime == "auto" and has_nvidia_device()
    gpu = "an NVIDIA GPU is present" if has_nvidia_device() else "there is no NVIDIA GPU"
    yield _either(
        not idle_gpu, "runtime", f"{factory.runtime.name}; {gpu}", "install onnxruntime-gpu or a CUDA build of torch"
    )


def check_map(site: SiteMap) -> Iterator[Finding]:
    frame = site.frame
    where = "lower left at x {:.2f}, y {:.2f}, yaw {:.3f}".format(*frame.origin)
    yield Finding(
        "ok", "map", f"{frame.size[0]:.1f} x {frame.size[1]:.1f} m at {frame.resolution:.4g} m a pixel, {where}"
    )
    if site.aerial and not (site.rocks or site.aerial.is_photograph):
        yield Finding("FAULT", "map", "it has at most three grey levels, so it is no aerial photograph")
    if frame.to_ground and (error := np.abs(np.linalg.svd(frame.to_ground.matrix)[1] - 1).max()) > 0.05:
        advice = "poses allow for that and a planner's distances do not, so for Nav2 project it to UTM with gdalwarp"
        yield Finding("note", "projection", f"a unit of the map is {error:.0%} off a metre of ground: {advice}")
    if site.elevation:
        low, high = np.quantile(site.elevation.heights, [0.01, 0.99])
        yield Finding(
            "ok", "elevation", f"{low:.1f} to {high:.1f} m, in cells of {site.elevation.frame.resolution:.3g} m"
        )
    if np.abs(frame.origin[:2]).max() > 1e4:
        advice = f'RViz and Nav2 lose precision there, so set datum="{frame.origin[0]:.0f} {frame.origin[1]:.0f}"'
        yield Finding("note", "datum", f"the coordinates are large: {advice}")


def check_drive(
    factory: Factory, path: Path, topics: Topics, site: SiteMap | None, map_path: Path | None
) -> Iterator[Finding]:
    with Bag(path) as bag:
        recording = Recording(bag, factory.settings, topics)
        found = recording.topics
        for image, info in zip(found.images, found.camera_infos, strict=True):
            text = f"{bag.topics[image].count} images on {image}; calibration on {info or 'no topic'}"
            yield Finding("ok", "topics", text)
            yield from _check_clocks(bag, image, found)
        yield from _check_unused(bag, found, factory.settings)
        if site:
            factory.georeference(recording.rig.gnss, site.frame, map_path, bool(found.gnss))
        drive = spaced_steps(factory, recording)
        steps = list(islice(drive, _FRAMES * len(found.images)))
        yield from _check_motion(recording, steps)
        for source, image in enumerate(found.images):
            if own := [view for view, _ in steps if view.source == source]:
                named = f"{image}: " * (len(found.images) > 1)
                yield from (replace(each, text=named + each.text) for each in _check_camera(factory, own))
            else:
                yield Finding("FAULT", "camera", f"{image} gives no view early in the drive: try it alone to see why")
        if site:
            yield from _check_map_for(factory, site, steps[0][0].mount.height)
            yield from _trial(factory, site, found.images, steps, drive)


def spaced_steps(factory: Factory, recording: Recording) -> Iterator[tuple[View, Odometry | None]]:
    """About one view a second from each camera."""
    failures = 0
    for _, view in views(recording, factory, every=0.9):
        failures = 0 if isinstance(view, View) else failures + 1
        if failures == 30 * _FRAMES:
            raise CrossviewError(f"{failures} images in a row make no view: {view}")
        if isinstance(view, View):
            yield view, recording.rig.odometry(view.stamp)


def _check_clocks(bag: Bag, image: str, topics: Topics) -> Iterator[Finding]:
    camera, moving = lead(bag, image), [topic for topic in topics.transforms if not topic.endswith("_static")]
    for topic in filter(None, (topics.odom or next(iter(moving), ""), topics.imu)):
        if camera is not None and (other := lead(bag, topic)) is not None and not -_LAG < camera - other < _LEAD:
            yield Finding(
                "FAULT" if abs(camera - other) > 1 else "note",
                "clocks",
                f"for messages recorded together, the stamps of {image} are {abs(camera - other):.1f} s "
                f"{'ahead of' if camera > other else 'behind'} those of {topic}: "
                "unless one arrives that late, stamp both by one clock",
            )


def _check_unused(bag: Bag, used: Topics, settings: Settings) -> Iterator[Finding]:
    """This rover's topics that could help."""
    is_ours = Owners(bag, used.images[0], used.tf_namespace).is_ours
    receivers = [topic for topic in bag.of_kind("NavSatFix") if is_ours(topic) and not topic.endswith("/crossview/fix")]
    if receivers and not used.gnss:
        advice = "unless that is your truth, give --gnss-topic (gnss_topic:=), on a map with a coordinate system"
        yield Finding("note", "unused", f"{', '.join(receivers)} could narrow the search and break ties: {advice}")
    if used.imu and not settings.imu.absolute_heading and _gives_yaw(bag, used.imu):
        advice = "if a compass or a sun sensor holds it to east, set imu.absolute_heading=true"
        yield Finding("note", "unused", f"{used.imu} gives a yaw: {advice}")
    taken = {topic.removesuffix("/compressed") for topic in used.images}
    if others := [it for it in camera_topics(bag) if is_ours(it) and it.removesuffix("/compressed") not in taken]:
        advice = "give --image-topic once for each camera that sees other ground"
        yield Finding("note", "unused", f"there are also images on {', '.join(others)}: {advice}")


def _gives_yaw(bag: Bag, imu: str) -> bool:
    """Whether its orientation has one that is not zero, and that its covariance does not disown."""
    for message in filter(None, (record.message for record in islice(bag.read([imu]), 200))):
        turn, variances = message.orientation, message.orientation_covariance
        if variances[0] >= 0 and variances[8] < 1 and abs(turn.w * turn.z + turn.x * turn.y) > 0.001:
            return True
    return False


def _check_motion(recording: Recording, steps: Steps) -> Iterator[Finding]:
    found = recording.topics
    has_odometry, has_imu = any(odometry for _, odometry in steps), any(view.attitude for view, _ in steps)
    yield _either(
        has_odometry,
        "odometry",
        found.odom or ("on /tf" if has_odometry else "none"),
        recording.rig.motion.fault or "visual odometry stands in",
    )
    yield _either(has_imu, "imu", found.imu if has_imu else "no attitude", "optional; it helps on slopes")


def _check_camera(factory: Factory, seen: list[View]) -> Iterator[Finding]:
    first = seen[0]
    field_of_view = np.degrees(2 * np.arctan(first.camera.width / 2 / first.camera.fx))
    yield _either(
        field_of_view > 50,
        "camera",
        f"{first.camera.model}, about {field_of_view:.0f}° wide",
        "a wider lens sees more ground",
    )
    across, down = (first.camera.cx + 0.5) / first.camera.width, (first.camera.cy + 0.5) / first.camera.height
    yield _either(
        max(abs(across - 0.5), abs(down - 0.5)) < 0.08,
        "centre",
        f"the principal point is {across:.0%} across the image and {down:.0%} down",
        "unless the image is a crop, the calibration is for another size",
    )
    yield _either(0 <= first.mount.pitch < 0.7, "mount", str(first.mount), "a pitch of 10° to 25° down works best")
    if factory.needs_rocks:
        rocks = float(np.median([len(find_blobs(view).drop) for view in seen]))
        advice = "too few for a quick fix; try 'crossview adapt' if rocks are being missed, or measurement=auto"
        yield _either(
            rocks >= 4 or factory.needs_pictures, "rocks in view", f"{rocks:.0f} usable in a typical frame", advice
        )


def _check_map_for(factory: Factory, site: SiteMap, height: float) -> Iterator[Finding]:
    if site.rocks and not factory.needs_pictures:
        pixels = height / site.frame.resolution
        yield _either(
            pixels >= 15, "scale", f"the camera is {pixels:.0f} map pixels high", "small rocks need 15 or more"
        )
        count = len(build_catalogue(site.rocks, height).radius)
        in_reach = count / site.frame.size.prod() * np.pi / 4 * (10 * height) ** 2
        advice = "look at 'crossview map rocks', or use measurement=auto"
        yield _either(in_reach >= 4, "rock density", f"{count} rocks, {in_reach:.0f} in a typical view", advice)


def _trial(
    factory: Factory,
    site: SiteMap,
    cameras: tuple[str, ...],
    first: Steps,
    rest: Iterator[tuple[View, Odometry | None]],
) -> Iterator[Finding]:
    session = Session(factory)
    session.set_map(site)
    reasons = [Counter[str]() for _ in cameras]
    recent = [deque[bool](maxlen=_FRAMES) for _ in cameras]
    for view, odometry in islice(chain(first, rest), _MOST_FRAMES * len(cameras)):
        estimate = session.step(view, odometry)
        recent[view.source].append(bool(estimate and estimate.pose))
        reasons[view.source][estimate.cause if estimate else STRAY] += 1
        if all(len(each) == _FRAMES <= 2 * sum(each) for each in recent):
            break
    for source, (counts, last) in enumerate(zip(reasons, recent, strict=True)):
        tried, fixed = counts.total(), counts.pop("", 0)
        text = f"{cameras[source]}: " * (len(cameras) > 1) + f"{fixed} of the first {tried} views tracked"
        advice = max(counts, key=counts.__getitem__, default="")
        if 2 * sum(last) >= len(last) or 4 * fixed >= tried:
            yield _either(2 * fixed >= tried, "trial", text, advice)
            continue
        if advice in UNEXPLAINED and (own := [step for step in first if step[0].source == source]):
            advice = "; ".join([advice, *post_mortem(factory, site, own)])
        yield Finding("FAULT", "trial", f"{text}: {advice}")
    yield from (Finding("note", subject, text) for subject, text in session.findings.items())
