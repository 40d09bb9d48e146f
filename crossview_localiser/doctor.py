"""Checks of an install, a bag and a map, each with what to change."""

import importlib.util
import platform
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from crossview_localiser.assembly import Parts
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.maps import SiteMap
from crossview_localiser.inference.onnx_runtime import available_providers
from crossview_localiser.inference.runtime import has_nvidia_device
from crossview_localiser.io.bags import Bag
from crossview_localiser.measurement.landmarks.blobs import find_blobs
from crossview_localiser.measurement.landmarks.catalogue import build_catalogue
from crossview_localiser.motion.odometry import Odometry
from crossview_localiser.replay import views
from crossview_localiser.sensors.recording import Recording
from crossview_localiser.sensors.topics import Topics
from crossview_localiser.session import Session
from crossview_localiser.view import View

_FRAMES = 12  # views, a few steps apart, that are tried against the map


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


def check_install(parts: Parts) -> Iterator[Finding]:
    yield Finding("ok", "python", f"{platform.python_version()} at {sys.executable}, NumPy {np.__version__}")
    for module, purpose, remedy in (
        ("rclpy", "the nodes", "source your ROS install"),
        ("torch", "runtime=torch", "pip install '.[torch]'"),
        ("transformers", "the foundation segmenters", "pip install '.[foundation]'"),
    ):
        found = importlib.util.find_spec(module) is not None
        yield _either(found, module, "found" if found else f"missing, and needed only for {purpose}", remedy)
    yield Finding("ok", "onnxruntime", ", ".join(available_providers()))
    yield Finding("ok", "segmenter", parts.segmenter.fingerprint[:60])
    if parts.encoder:
        yield Finding("ok", "encoder", f"{'RGB' if parts.encoder.takes_rgb else 'masks'}, {parts.encoder.geometry}")
    idle_gpu = parts.runtime.name == "cpu" and parts.settings.runtime == "auto" and has_nvidia_device()
    gpu = "an NVIDIA GPU is present" if has_nvidia_device() else "there is no NVIDIA GPU"
    yield _either(
        not idle_gpu, "runtime", f"{parts.runtime.name}; {gpu}", "install onnxruntime-gpu or a CUDA build of torch"
    )


def check_map(site: SiteMap) -> Iterator[Finding]:
    frame = site.frame
    where = "lower left at x {:.2f}, y {:.2f}, yaw {:.3f}".format(*frame.origin)
    yield Finding(
        "ok", "map", f"{frame.size[0]:.1f} x {frame.size[1]:.1f} m at {frame.resolution:.4g} m a pixel, {where}"
    )


def check_drive(parts: Parts, path: Path, topics: Topics, site: SiteMap | None) -> Iterator[Finding]:
    with Bag(path) as bag:
        recording = Recording(bag, parts.settings, topics)
        found = recording.topics
        yield Finding(
            "ok",
            "topics",
            f"{len(recording)} images on {found.image}; calibration on {found.camera_info or 'no topic'}",
        )
        steps, last = list[tuple[View, Odometry | None]](), -np.inf
        for stamp, view, _ in islice(views(recording, parts), 30 * _FRAMES):
            if isinstance(view, View) and stamp - last > 0.9 and len(steps) < _FRAMES:
                steps.append((view, recording.rig.odometry(last := stamp)))
            if len(steps) == _FRAMES:
                break
    if not steps:
        raise CrossviewError(f"none of the first images makes a view: {view}")
    first = steps[0][0]
    has_odometry, has_imu = any(odometry for _, odometry in steps), any(view.attitude for view, _ in steps)
    yield _either(
        has_odometry, "odometry", found.odom or ("on /tf" if has_odometry else "none"), "visual odometry stands in"
    )
    yield _either(has_imu, "imu", found.imu if has_imu else "no attitude", "optional; it helps on slopes")
    field_of_view = np.degrees(2 * np.arctan(first.camera.width / 2 / first.camera.fx))
    yield _either(
        field_of_view > 50,
        "camera",
        f"{first.camera.model}, about {field_of_view:.0f}° wide",
        "a wider lens sees more rocks",
    )
    yield _either(0 <= first.mount.pitch < 0.7, "mount", str(first.mount), "a pitch of 10° to 25° down works best")
    if parts.needs_rocks:
        seen = float(np.median([len(find_blobs(view).drop) for view, _ in steps]))
        advice = "too few for a quick fix; try 'crossview adapt' if rocks are being missed, or measurement=birdseye"
        yield _either(seen >= 4, "rocks in view", f"{seen:.0f} usable in a typical frame", advice)
    if site:
        yield from _check_together(parts, site, steps)


def _check_together(parts: Parts, site: SiteMap, steps: list[tuple[View, Odometry | None]]) -> Iterator[Finding]:
    height = steps[0][0].mount.height
    if site.rocks:
        pixels = height / site.frame.resolution
        yield _either(
            pixels >= 15, "scale", f"the camera is {pixels:.0f} map pixels high", "small rocks need 15 or more"
        )
        count = len(build_catalogue(site.rocks, height).radius)
        in_reach = count / site.frame.size.prod() * np.pi / 4 * (10 * height) ** 2
        advice = "look at 'crossview map rocks', or use measurement=birdseye"
        yield _either(in_reach >= 4, "rock density", f"{count} rocks, {in_reach:.0f} in a typical view", advice)
    session = Session(parts)
    session.set_map(site)
    fixed = [estimate for step in steps if (estimate := session.step(*step)) and estimate.pose]
    advice = "check that the map is of this site, its resolution, and the camera's height"
    yield _either(bool(fixed), "trial", f"{len(fixed)} of the first {len(steps)} views tracked", advice)
    if tilts := [estimate.tilt for estimate in fixed if estimate.tilt]:
        roll, pitch = np.degrees(np.median(tilts, axis=0))
        text = f"the ground lies {pitch:+.1f}° in pitch and {roll:+.1f}° in roll from where the mount puts it"
        yield _either(max(abs(roll), abs(pitch)) < 2.5, "tilt", text, "if the site is level, add these to the mount")
