"""Unlabelled pictures of a site, from folders, files and bags."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.bags import Bag
from crossview_localiser.io.images import SUFFIXES, list_images, read_pixels
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.sensors.recording import Recording
from crossview_localiser.sensors.topics import Topics


def photographs(source: Path, most: int, factory: Factory, image_topic: str = "") -> Iterator[Array]:
    """Up to `most` working images, spread evenly through a source."""
    if source.suffix.lower() in SUFFIXES:
        yield factory.working_image(read_pixels(source))
    elif source.is_dir() and any(path.suffix.lower() in SUFFIXES for path in source.iterdir()):
        files = list_images(source)
        yield from (factory.working_image(read_pixels(files[index])) for index in sorted(_spread(len(files), most)))
    else:
        with Bag(source) as bag:
            recording = Recording(bag, factory.settings, Topics((image_topic,)))
            wanted = _spread(len(recording), most)
            for index, frame in enumerate(recording.frames()):
                try:
                    if index in wanted:
                        yield factory.working_image(frame.pixels())
                except CrossviewError:
                    wanted.add(index + 1)


def _spread(count: int, most: int) -> set[int]:
    return set(np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist())
