"""Where the camera sits on the rover."""

from dataclasses import dataclass, replace

import numpy as np

from crossview_localiser.arrays import Array
from crossview_localiser.geometry import se3


@dataclass(frozen=True)
class Mount:
    """The camera in the base frame, whose origin is on the ground: Rz(yaw) Ry(pitch) Rx(roll)."""

    height: float
    pitch: float = 0.0
    roll: float = 0.0
    yaw: float = 0.0
    x: float = 0.0
    y: float = 0.0

    @classmethod
    def from_transform(cls, base_from_optical: Array) -> "Mount":
        roll, pitch, yaw = se3.angles(base_from_optical[:3, :3] @ se3.BODY_FROM_OPTICAL.T).tolist()
        x, y, height = base_from_optical[:3, 3].tolist()
        return cls(height, pitch, roll, yaw, x, y)

    @property
    def base_from_optical(self) -> Array:
        turn = se3.rotation(self.roll, self.pitch, self.yaw) @ se3.BODY_FROM_OPTICAL
        return se3.transform(turn, np.array([self.x, self.y, self.height]))

    @property
    def heading_from_optical(self) -> Array:
        """The camera's turn without its yaw."""
        return np.asarray(se3.rotation(self.roll, self.pitch, 0.0) @ se3.BODY_FROM_OPTICAL)

    @property
    def planar(self) -> Array:
        """The pose, in the base frame, of the point below the camera, facing where it faces."""
        return np.array([self.x, self.y, self.yaw])

    @property
    def is_steep(self) -> bool:
        """Whether it looks down as from the air. Yaw and roll then turn about nearly the same axis."""
        return bool(np.sin(self.pitch) > 0.9)

    def tilted(self, pitch: float, roll: float) -> "Mount":
        """Turned about two axes that are about level."""
        if not (self.is_steep and (pitch or roll)):
            return replace(self, pitch=self.pitch + pitch, roll=self.roll + roll)
        turn = se3.rotation(self.roll, self.pitch, self.yaw) @ se3.rotation(0.0, pitch, roll)
        roll, pitch, yaw = se3.angles(turn).tolist()
        return replace(self, pitch=pitch, roll=roll, yaw=yaw)

    def __str__(self) -> str:
        pitch, roll, yaw = np.degrees([self.pitch, self.roll, self.yaw])
        return f"height {self.height:.3f} m, pitch {pitch:.1f}°, roll {roll:.1f}°, yaw {yaw:.1f}°"
