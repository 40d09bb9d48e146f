"""Timed frames from a video or from a folder of images."""

import logging
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.images import list_images, read_image
from crossview_localiser.io.trajectories import stamps_in_names


def read_footage(path: Path, rate: float, folder_rate: float) -> Iterator[tuple[float, Array]]:
    """Seconds and RGB, at no more than `rate` frames a second.

    A video is timed from its start. Images are timed by their names where those are times, else at `folder_rate`.
    """
    due = -np.inf

    def is_due(stamp: float) -> bool:
        nonlocal due
        if stamp < due - 0.002:
            return False
        due = due + 1 / rate if stamp < due + 0.5 / rate else stamp + 1 / rate
        return True

    if path.is_dir():
        files = list_images(path)
        stamps = stamps_in_names([file.name for file in files])
        for stamp, file in zip(np.arange(len(files)) / folder_rate if stamps is None else stamps, files, strict=True):
            try:
                if is_due(stamp):
                    yield float(stamp), read_image(file)
            except CrossviewError as error:
                logging.getLogger(__name__).warning("skipped a frame: %s", error)
        return
    video = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG) if path.is_file() else None
    if video is None or not video.isOpened():
        raise CrossviewError(f"{path} {'is not a video that can be read' if video else 'does not exist'}")
    video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # OpenCV 4.11 does not by default
    try:
        while video.grab():
            if is_due(stamp := video.get(cv2.CAP_PROP_POS_MSEC) / 1000):
                yield stamp, cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB)
    finally:
        video.release()
