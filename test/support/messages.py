"""Plain stand-ins for the fields of ROS messages, as bags give them, and a rig that has heard some."""

from types import SimpleNamespace as Message

import numpy as np

from crossview_localiser.geometry import se3
from crossview_localiser.sensors.rig import Rig
from crossview_localiser.settings import Settings

MASK = np.zeros((36, 64), bool)
OPTICAL = se3.transform(se3.BODY_FROM_OPTICAL, np.zeros(3))


def header(stamp, frame):
    return Message(stamp=Message(sec=int(stamp), nanosec=round(stamp % 1 * 1e9)), frame_id=frame)


def fields(values):
    return Message(**dict(zip("xyzw", values, strict=False)))


def tf(parent, child, rigid, stamp=0):
    transform = Message(translation=fields(rigid[:3, 3]), rotation=fields(se3.to_quaternion(rigid[:3, :3])))
    return Message(transforms=[Message(header=header(stamp, parent), child_frame_id=child, transform=transform)])


def info(focal, frame="", **changes):
    region = Message(width=0, height=0)
    k = [focal, 0, 319.5, 0, focal, 179.5, 0, 0, 1]
    lens = {"k": k, "d": [], "p": [0] * 12, "distortion_model": "", "header": header(0, frame)} | changes
    return Message(width=640, height=360, roi=region, binning_x=0, binning_y=0, **lens)


def rig_with(*transforms, camera_info=None, **settings):
    rig = Rig(Settings().changed({name.replace("__", "."): value for name, value in settings.items()}))
    rig.lenses[0].add_info(camera_info or info(320))
    for transform in transforms:
        rig.add_transforms(tf(*transform), static=True)
    return rig
