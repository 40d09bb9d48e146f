"""Timed frames from a video or from a folder of images."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.images import list_images, read_image
from crossview_localiser.io.stamps import stamps_in_names

_BARE_STREAMS = (".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg")  # FFmpeg makes up times for some
_Frames = Iterator[tuple[float, Callable[[], Array]]]  # each is decoded only if it is wanted


def read_footage(path: Path, rate: float, fps: float | None = None) -> Iterator[tuple[float, Array]]:
    """Seconds and RGB, at no more than `rate` frames a second.

    A video is timed from its start, by `fps` if that is given. Images are timed by their names where those are times,
    and else by `fps` or a second apart.
    """
    due = -np.inf
    for stamp, decode in _images(path, fps or 1.0) if path.is_dir() else _video(path, fps):
        if stamp >= due - 0.002:
            due = due + 1 / rate if stamp < due + 0.5 / rate else stamp + 1 / rate
            try:
                yield stamp, decode()
            except CrossviewError as error:
                logging.getLogger(__name__).warning("skipped a frame: %s", error)


def _images(folder: Path, fps: float) -> _Frames:
    files = list_images(folder)
    stamps = stamps_in_names([file.name for file in files])
    for n, file in enumerate(files):
        yield n / fps if stamps is None else float(stamps[n]), partial(read_image, file)


def _video(path: Path, fps: float | None) -> _Frames:
    video = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG) if path.is_file() else None
    if video is None or not video.isOpened():
        raise CrossviewError(f"{path} {'is not a video that can be read' if video else 'does not exist'}")
    video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # OpenCV 4.11 does not by default
    count, stamps = 0, set[float]()
    untimed = CrossviewError(f"the video {path} does not say when its frames were taken: give their rate with --fps")
    try:
        if not fps and path.suffix.lower() in _BARE_STREAMS:
            raise untimed
        while video.grab():
            stamps.add(stamp := count / fps if fps else video.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            count += 1
            yield stamp, lambda: cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB)
    finally:
        video.release()
    if len(stamps) <= count / 2 and count:
        raise untimed
