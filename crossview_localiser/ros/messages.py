"""Between ROS messages and the core's types. Every number is made a Python float: rclpy checks nothing."""

import array
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseArray, PoseWithCovarianceStamped, Quaternion, TransformStamped
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import CompressedImage, Image, NavSatFix, NavSatStatus
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.io.geography import Geography
from crossview_localiser.io.image_messages import message_pixels
from crossview_localiser.io.images import encode, to_rgb
from crossview_localiser.io.rasters import COARSEST, FINEST
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap, RockMap, cells
from crossview_localiser.sensors.transforms import pose_values, to_planar

MAX_CELLS = 9_000_000  # a larger rock map is published coarsened
_DATUM_SIGMA = 50.0  # metres: a fix counts from the ellipsoid, and an elevation model may count from the geoid
_PLANAR = np.ix_((0, 1, 5), (0, 1, 5))


def from_image(header: Any, image: Array) -> Any:
    """A bool mask as mono8, float32 as 32FC1, or RGB."""
    image = image * np.uint8(255) if image.dtype == bool else image
    encoding = "rgb8" if image.ndim == 3 else "mono8" if image.dtype == np.uint8 else "32FC1"
    message = Image(header=header, height=len(image), width=image.shape[1], encoding=encoding, step=image[0].nbytes)
    message.data = array.array("B", image.tobytes())  # from any other type, rclpy checks each byte
    return message


def as_jpeg(header: Any, image: Array) -> Any:
    data = array.array("B", encode(image, ".jpg", 80))
    return CompressedImage(header=header, format="rgb8; jpeg compressed bgr8", data=data)


def from_rigid(rigid: Array) -> Any:
    pose = Pose()
    pose.position.x, pose.position.y, pose.position.z = rigid[:3, 3].tolist()
    turn = pose.orientation
    turn.x, turn.y, turn.z, turn.w = se3.to_quaternion(rigid[:3, :3]).tolist()
    return pose


def from_pose(pose: Array) -> Any:
    x, y, yaw = pose.tolist()
    return Pose(position=Point(x=x, y=y), orientation=Quaternion(z=float(np.sin(yaw / 2)), w=float(np.cos(yaw / 2))))


def to_pose(message: Any) -> Array:
    values = pose_values(message.position, message.orientation)
    if values is None:
        raise CrossviewError("a pose has a NaN in it or an empty quaternion")
    return to_planar(values)


def from_estimate(header: Any, pose: Gaussian, lift: se3.Lift) -> Any:
    covariance = np.diag([0, 0, *lift.variances, 0])
    covariance[_PLANAR] = pose.covariance
    message = PoseWithCovarianceStamped(header=header)
    message.pose.pose, message.pose.covariance = from_rigid(lift.rigid(pose.mean)), covariance.ravel()
    return message


def from_fix(header: Any, pose: Gaussian, lift: se3.Lift, geography: Geography) -> Any:
    """With no height known the altitude is 0 at a huge variance, as `navsat_transform` drops a fix with a NaN."""
    degrees, east_north = geography.east_north(pose.mean[:2])
    covariance = np.diag([0, 0, lift.variances[0] + _DATUM_SIGMA**2])
    covariance[:2, :2] = east_north @ pose.covariance[:2, :2] @ east_north.T
    fix = NavSatFix(
        header=header, position_covariance=covariance.ravel(), position_covariance_type=NavSatFix.COVARIANCE_TYPE_KNOWN
    )
    fix.status.status, (fix.latitude, fix.longitude) = NavSatStatus.STATUS_FIX, degrees.tolist()
    fix.altitude = float(lift.values[0])
    return fix


def to_hint(message: Any) -> Gaussian | list[float]:
    """With its covariance where it has a usable one."""
    mean, covariance = to_pose(message.pose.pose), np.array(message.pose.covariance).reshape(6, 6)[_PLANAR]
    if np.isfinite(covariance).all() and np.linalg.eigvalsh(covariance).min() > 0:
        return Gaussian(mean, (covariance + covariance.T) / 2 + np.diag([1e-4, 1e-4, 1e-4]))
    return list(mean.tolist())


def from_poses(header: Any, poses: Array) -> Any:
    return PoseArray(header=header, poses=[from_pose(pose) for pose in poses])


def from_transform(stamp: Any, parent: str, child: str, rigid: Array) -> Any:
    stamped = TransformStamped(header=Header(stamp=stamp, frame_id=parent), child_frame_id=child)
    shift, turn = stamped.transform.translation, stamped.transform.rotation
    shift.x, shift.y, shift.z = rigid[:3, 3].tolist()
    turn.x, turn.y, turn.z, turn.w = se3.to_quaternion(rigid[:3, :3]).tolist()
    return TFMessage(transforms=[stamped])


def from_rock_map(header: Any, rocks: RockMap) -> Any:
    frame, factor = rocks.frame, int(np.ceil(np.sqrt(rocks.frame.width * rocks.frame.height / MAX_CELLS)))
    if factor > 1:
        grid, frame = rocks.coarse_cells(factor * frame.resolution), frame.coarsened(factor * frame.resolution)
    else:
        grid = cells(rocks.rock(0, frame.height), rocks.unknown(0, frame.height) == 0)
    return from_cells(header, grid, frame)


def from_cells(header: Any, grid: Array, frame: MapFrame) -> Any:
    message = OccupancyGrid(header=header)
    info = message.info
    info.map_load_time, info.origin = header.stamp, from_pose(frame.pose)
    info.width, info.height, info.resolution = frame.width, frame.height, float(frame.resolution)
    message.data = array.array("b", grid[::-1].tobytes())  # a grid's rows run bottom-up
    return message


def to_rock_map(message: Any) -> RockMap:
    frame = _frame(message.info)
    if len(message.data) != frame.width * frame.height or not len(message.data):
        raise CrossviewError(f"the rock map has {len(message.data)} cells for a size of {frame.width}x{frame.height}")
    return RockMap.from_cells([np.frombuffer(message.data, np.int8).reshape(frame.height, frame.width)[::-1]], frame)


def to_aerial(image: Any, info: Any) -> AerialMap:
    pixels, frame = message_pixels(image), _frame(info)
    if pixels.shape[:2] != (frame.height, frame.width):
        height, width = pixels.shape[:2]
        raise CrossviewError(
            f"the aerial image is {width}x{height} px and its metadata say {frame.width}x{frame.height}"
        )
    rgb = to_rgb(pixels)
    has_alpha = pixels.ndim == 3 and pixels.shape[2] == 4
    return AerialMap.from_image(np.dstack([rgb, (pixels[..., 3] > 0) * np.uint8(255)]) if has_alpha else rgb, frame)


def _frame(info: Any) -> MapFrame:
    if not FINEST <= info.resolution <= COARSEST:
        raise CrossviewError(f"a map's resolution must be from {FINEST} to {COARSEST:g} m, not {info.resolution:g}")
    x, y, yaw = to_pose(info.origin).tolist()
    return MapFrame(info.width, info.height, float(f"{info.resolution:.7g}"), (x, y, yaw))  # it came as float32
