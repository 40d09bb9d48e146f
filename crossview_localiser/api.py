"""The localiser for a Python program: the session that the nodes and `replay` run, behind plain values."""

import os
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.io.images import check_size
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.pipeline.locate import Place
from crossview_localiser.pipeline.session import STRAY, Session
from crossview_localiser.pipeline.stills import Stills, located
from crossview_localiser.sensors.odometry import OdometryStream
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings, numbers_in, read_parameters

__all__ = ["Localiser", "Location", "Place", "Result"]

File = str | os.PathLike[str]
Numbers = Sequence[float] | Array
Pose = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Result:
    """What became of one image. Poses are the base's x, y and yaw on the map."""

    stamp: float
    state: str
    reason: str  # why there is no pose
    pose: Pose | None = None  # only where it is safe to drive on
    covariance: Array | None = None  # (3, 3), of the pose
    guess: Pose | None = None  # the best there is, believed or not


@dataclass(frozen=True)
class Location:
    """Where one image may have been taken."""

    places: list[Place]  # best first
    confirmed: bool  # whether the first is a fix

    @property
    def pose(self) -> Pose | None:
        """The first place, if it is a fix."""
        return (self.places[0].x, self.places[0].y, self.places[0].yaw) if self.confirmed else None


class Localiser:
    """Follows one camera over a map. Bad input raises a `CrossviewError`, and changes nothing."""

    def __init__(
        self,
        map: File,
        camera: File | None = None,
        settings: Mapping[str, Any] | File | None = None,
        *,
        map_rocks: File | None = None,
        dem: File | None = None,
        initial_pose: Numbers | None = None,
        initial_yaw: float | None = None,
    ) -> None:
        """`camera` is a calibration file. `settings` are values by their dotted names, or a parameter file."""
        values = settings or {}
        values = dict(values) if isinstance(values, Mapping) else read_parameters(Path(values))
        if camera:
            values["camera.calibration"] = camera
        plain = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in values.items()}
        self._factory = Factory(Settings().changed(plain))
        self._stills, self._odometry = Stills(self._factory), OdometryStream()
        self._session = Session(self._factory, _hint(initial_pose), _yaw(initial_yaw))
        self._site = self._factory.site(Path(map), *(Path(file) if file else None for file in (map_rocks, dem)))
        self._session.set_map(self._site)
        self._is_closed = False

    def step(
        self, stamp: float, rgb: Array, odometry: Numbers | None = None, attitude: Numbers | None = None
    ) -> Result:
        """Take the next image, whose `stamp` is in seconds.

        `odometry` is the base's x, y and yaw at that instant in any fixed frame, and `attitude` its roll and pitch.
        """
        stamp = _numbers([stamp], (1,), "a stamp is a number of seconds")[0] + self._factory.settings.camera.time_offset
        view = self._view(stamp, rgb, attitude)
        if odometry is not None:
            self._odometry.add(stamp, np.array(_numbers(odometry, (3,), "odometry is x, y and yaw")))
        estimate = self._session.step(view, None if odometry is None else self._odometry.at(stamp))
        if estimate is None:
            return Result(stamp, "waiting", STRAY)
        pose, guess = (None if each is None else _plain(each) for each in (estimate.pose, estimate.guess))
        covariance = estimate.pose.covariance.copy() if estimate.pose else None
        return Result(stamp, estimate.state, estimate.reason, pose, covariance, guess)

    def restart(self, hint: Numbers | None = None) -> None:
        """From the next image on, start from a hint of x, y and perhaps yaw, or search the whole map."""
        self._session.restart(_hint(hint))

    def locate(self, rgb: Array, attitude: Numbers | None = None, yaw: float | None = None) -> Location:
        """Search the whole map for one image, at the heading `yaw` if that is known. The drive is left as it is."""
        return Location(*located(self._factory, self._site, self._view(0.0, rgb, attitude), _yaw(yaw)))

    @property
    def findings(self) -> list[str]:
        """What the drive has shown to be wrong with the set-up, each with the setting that mends it."""
        return list(self._session.findings.values())

    def close(self) -> None:
        """End the drive. Leaving a `with` block does the same."""
        self._is_closed = True

    def __enter__(self) -> "Localiser":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _view(self, stamp: float, rgb: Array, attitude: Numbers | None) -> View:
        if self._is_closed:
            raise CrossviewError("the localiser is closed")
        pixels = np.array(rgb, order="C")  # a copy: keyframes are kept, and the caller may fill its buffer again
        if pixels.dtype not in (np.uint8, np.uint16) or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
            raise CrossviewError(
                f"an image is an array of uint8 or uint16, grey or RGB, not of {pixels.dtype} and shape {pixels.shape}"
            )
        check_size(pixels.shape[1], len(pixels), "the image")
        tilt = None if attitude is None else _numbers(attitude, (2,), "an attitude is roll and pitch")
        return self._stills.view(stamp, pixels, tilt)


def _plain(pose: Gaussian) -> Pose:
    x, y, yaw = pose.mean.tolist()
    return x, y, yaw


def _hint(pose: Numbers | None) -> list[float] | None:
    return None if pose is None else _numbers(pose, (2, 3), "a hint is x, y and perhaps yaw")


def _yaw(yaw: float | None) -> float | None:
    return None if yaw is None else _numbers([yaw], (1,), "a yaw is a number of radians")[0]


def _numbers(given: Numbers, counts: tuple[int, ...], advice: str) -> list[float]:
    try:
        return numbers_in(given, counts, advice)
    except ValueError as error:
        raise CrossviewError(f"{advice}, not {reprlib.repr(given)}") from error
