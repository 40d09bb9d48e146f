"""The last published pose, kept on disk so that a localiser that is started again has a hint."""

import hashlib
import math
import time
from typing import Literal

from pydantic import BaseModel, ValidationError

from crossview_localiser.io.files import cache_folder, write_cache
from crossview_localiser.maps.frame import MapFrame


class LastPose(BaseModel, frozen=True, allow_inf_nan=False):
    format_version: Literal[1] = 1
    pose: tuple[float, float, float]
    launch_id: str


class LastPoseFile:
    """One file for each node and map."""

    def __init__(self, node: str, frame: MapFrame | None = None) -> None:
        owner = f"{node} {frame}"
        self._path = cache_folder("poses") / f"{hashlib.sha256(owner.encode()).hexdigest()[:24]}.json"

    def read(self) -> LastPose | None:
        try:
            return LastPose.model_validate_json(self._path.read_bytes())
        except (OSError, ValidationError):
            return None

    def age(self) -> float:
        """Seconds since it was written. A clock that has gone back, as a Jetson's does at boot, says nothing."""
        try:
            age = time.time() - self._path.stat().st_mtime
        except OSError:
            return math.inf
        return max(age, 0.0) if age > -1 else math.inf

    def write(self, last: LastPose) -> None:
        write_cache(self._path, last.model_dump_json())
