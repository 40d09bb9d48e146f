"""Rock masks, the map and the rover's other sensors in; its pose out."""

import math
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image, Imu
from std_srvs.srv import Empty
from tf2_msgs.msg import TFMessage

from crossview_localiser.arrays import Array
from crossview_localiser.errors import CrossviewError
from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.geometry.resizing import resize, shrink
from crossview_localiser.io.image_messages import message_pixels
from crossview_localiser.io.last_pose import LastPose, LastPoseFile
from crossview_localiser.io.maps import read_map
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.pipeline.session import STRAY, Hint, Session
from crossview_localiser.ros import messages
from crossview_localiser.ros.inputs import ImageInput, Input, static_transforms
from crossview_localiser.ros.node import CrossviewNode
from crossview_localiser.ros.outputs import Outputs
from crossview_localiser.ros.site_input import SiteInput
from crossview_localiser.sensors.rig import Rig
from crossview_localiser.sensors.timeline import seconds

_WAIT = 0.2  # seconds that a mask waits for its image, and for the odometry of its time
_IMAGES = 200, 300e6  # at most so many frames and bytes wait for their masks


class LocaliserNode(CrossviewNode):
    def __init__(self) -> None:
        super().__init__("localiser")
        self._session = Session(self.factory, _numbers(self.inputs["initial_pose"]))
        self._rig, self._rig_changed = Rig(self.settings, self.resolve_topic_name("image")), threading.Condition()
        self._images: deque[Any] = deque(maxlen=_IMAGES[0])
        self._gaps: deque[float] = deque(maxlen=5)
        self._estimate: Estimate | None = None
        self._last_frame, self._milliseconds, self._saved, self._reported = 0.0, 0.0, 0.0, set[str]()
        self._last_pose = LastPoseFile("")
        self._to_ground = read_map(path).frame.to_ground if (path := self.path("map")) else None
        self._site = SiteInput(self, self._use_map)
        self.factory.warm_up()

        rig = self._rig
        self._masks = Input(self, Image, "rock_mask", lambda mask: self.worker.offer(lambda: self._localise(mask)), 1)
        self._camera = ImageInput(self, "image", self._feed(self._keep_image))
        Input(self, CameraInfo, "camera_info", self._feed(rig.add_camera_info), 5)
        Input(self, Odometry, "odom", self._feed(rig.add_odometry), 100, stream=True)
        Input(self, Imu, "imu", self._feed(rig.add_imu), 100, stream=True)
        Input(self, TFMessage, "/tf", self._feed(lambda tf: rig.add_transforms(tf, static=False)), 100, stream=True)
        Input(self, PoseWithCovarianceStamped, "/initialpose", self._on_initial_pose, 1)
        static_transforms(self, self._feed(lambda tf: rig.add_transforms(tf, static=True)))
        self.create_service(Empty, "reinitialize_global_localization", self._serve(lambda: self._restart(None)))
        self.create_service(Empty, "request_nomotion_update", self._serve(self._request_update))
        self._outputs = Outputs(self)
        self.every(0.25, self._watch)

    def health(self) -> tuple[str, dict[str, object]]:
        state, estimate = self._outputs.state, self._estimate
        figures: dict[str, object] = {"state": state, "mask Hz": f"{self._masks.rate:.1f}"}
        if estimate:
            figures |= {
                "localise ms": f"{self._milliseconds:.1f}",
                "motion": estimate.motion,
                "fit": f"{estimate.ratio:.1f}",
            }
        figures |= {"reason": self._outputs.reason, **self._session.findings}
        if self._session.site is None:
            return f"waiting for a map on {self._site}", figures
        if not self._masks.rate:
            return f"camera silent: no masks on {self._masks}", figures
        if state == "waiting":
            return self.last_fault or "waiting for a view", figures
        return "" if state == "tracking" else f"{state}: {self._outputs.reason}", figures

    def _feed(self, add: Callable[[Any], None]) -> Callable[[Any], None]:
        def callback(message: Any) -> None:
            with self._rig_changed:
                add(message)
                self._rig_changed.notify()

        return callback

    def _serve(self, job: Callable[[], None]) -> Callable[[Any, Any], Any]:
        def callback(_: Any, response: Any) -> Any:
            self.worker.queue(job)
            return response

        return callback

    def _on_initial_pose(self, message: Any) -> None:
        frame = message.header.frame_id.lstrip("/")
        try:
            if frame not in ("", self.settings.global_frame_id):
                raise CrossviewError(f"it is in the frame {frame!r}, not {self.settings.global_frame_id!r}")
            hint = messages.to_hint(message)
        except CrossviewError as error:
            self.get_logger().warning(f"ignored an initial pose: {error}")
        else:
            self.worker.queue(lambda: self._restart(hint))

    def _keep_image(self, image: Any) -> None:
        self._images.append(image)
        while len(self._images) > max(2, _IMAGES[1] / (len(image.data) + 1)):
            self._images.popleft()

    def _patience(self) -> float:
        """Seconds without a view after which the camera counts as silent. One long gap does not lengthen them."""
        return max(self.settings.health.silent_after, 3 * statistics.median_low(list(self._gaps) or [0.0]))

    def _watch(self) -> None:
        """The worker may be busy, so the transform is withdrawn from here."""
        if self._outputs.state == "tracking" and self._now() - self._last_frame > self._patience():
            self._outputs.set_state("lost", "camera silent")
            self.worker.queue(self._interrupt)

    # The rest runs on the worker.

    def _use_map(self, site: SiteMap) -> None:
        if self._session.site is None:
            self._last_pose = LastPoseFile(f"{self.get_fully_qualified_name()} {site.frame}")
            last, launch = self._last_pose.read(), str(self.inputs["launch_id"])
            # After a respawn, the launch's initial pose is the stale one.
            if last and (last.launch_id == launch != "" or not self._session.has_hint):
                self.get_logger().info(f"taking the last pose, {last.pose}, as a hint")
                self._session.restart(last.pose, self._last_pose.age())
        try:  # a grid's message cannot say how the file's projection stretches it
            self._session.set_map(replace(site, frame=replace(site.frame, to_ground=self._to_ground)))
        except CrossviewError as error:  # only a later map can fail here, and the one in use is still good
            self.get_logger().warning(f"ignored a new map: {error}")
        self._outputs.set_state(self._session.state)

    def _restart(self, hint: Hint) -> None:
        self._session.restart(hint)
        self._outputs.set_state(self._session.state)

    def _request_update(self) -> None:
        if self._session.localiser:
            self._session.localiser.update_requested = True

    def _interrupt(self) -> None:
        if self._session.localiser:
            estimate = self._session.localiser.camera_fell_silent()
            self._outputs.set_state(estimate.state, estimate.reason)

    def _localise(self, message: Any) -> None:
        header, rig = message.header, self._rig
        if not seconds(header.stamp):
            header.stamp = self.get_clock().now().to_msg()
        given, frame = header.stamp, header.frame_id.lstrip("/")
        header.stamp = (Time.from_msg(given) + Duration(seconds=self.settings.camera.time_offset)).to_msg()
        stamp = seconds(header.stamp)
        try:
            pixels = message_pixels(message)
            if pixels.ndim != 2:
                raise CrossviewError(f"a rock mask must be mono8, not {message.encoding}")
            with self._rig_changed:
                self._rig_changed.wait_for(lambda: not (rig.is_behind(stamp, frame) or self._awaits(given)), _WAIT)
                source = self._take_image(given)
            started = time.perf_counter()
            image = self._picture(source)
            mask = (
                shrink(pixels, self.settings.camera.working_size)
                if image is None
                else resize(pixels, *image.shape[1::-1])
            ) > 127
            with self._rig_changed:
                view, odometry, root = (
                    rig.view(stamp, frame, mask, image),
                    rig.odometry(stamp),
                    rig.motion.root(stamp),
                )
        except CrossviewError as error:
            self.skip(error)
            return
        if (estimate := self._session.step(view, odometry)) is None:
            self.skip(CrossviewError(STRAY))
            return
        self._gaps.extend([stamp - self._estimate.stamp] if self._estimate else [])
        self._estimate, self._last_frame = estimate, self._now()
        for subject in self._session.findings.keys() - self._reported:
            self._reported.add(subject)
            self.get_logger().warning(self._session.findings[subject])
        self._milliseconds = 1000 * (time.perf_counter() - started)
        self._outputs.publish(header, view, estimate, root, self._session)
        if estimate.pose and abs(stamp - self._saved) > 0.9:
            self._saved = stamp
            self._last_pose.write(LastPose(pose=estimate.pose.mean.tolist(), launch_id=str(self.inputs["launch_id"])))

    def _awaits(self, stamp: Any) -> bool:
        """Whether a mask has overtaken its image."""
        newest = seconds(self._images[-1].header.stamp) if self._images else -math.inf
        return self._camera.is_published and newest < seconds(stamp)

    def _take_image(self, stamp: Any) -> Any:
        """The image of a mask. Those before it are no longer needed."""
        index = next((n for n, image in enumerate(self._images) if image.header.stamp == stamp), -1)
        taken = [self._images.popleft() for _ in range(index + 1)]
        return taken[-1] if taken else None

    def _picture(self, source: Any) -> Array | None:
        with suppress(CrossviewError):  # the segmentation node reports bad images
            return None if source is None else self.factory.working_image(message_pixels(source))
        return None

    def _now(self) -> float:
        return float(self.get_clock().now().nanoseconds * 1e-9)


def _numbers(value: Any) -> list[float] | None:
    """The `initial_pose` parameter: "X Y YAW" or a list of three numbers."""
    try:
        numbers = [
            float(word) for word in (value.strip("[]").replace(",", " ").split() if isinstance(value, str) else value)
        ]
    except (TypeError, ValueError):
        numbers = [math.nan]
    if len(numbers) not in (0, 3) or not all(map(math.isfinite, numbers)):
        raise CrossviewError(f'initial_pose should be "X Y YAW" in metres and radians, not {value!r}')
    return numbers or None
