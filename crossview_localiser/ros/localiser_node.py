"""Images, rock masks, the map and the rover's other sensors in; its pose out."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rcl_interfaces.srv import SetParametersAtomically
from std_srvs.srv import Empty

from crossview_localiser.errors import CrossviewError
from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.filtering.workers import Threaded
from crossview_localiser.io.geography import Geography
from crossview_localiser.io.last_pose import LastPose, LastPoseFile
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.pipeline.findings import calibrations
from crossview_localiser.pipeline.session import STRAY, Hint, Session
from crossview_localiser.ros import amcl, messages
from crossview_localiser.ros.diagnostics import Health
from crossview_localiser.ros.inputs import Input
from crossview_localiser.ros.node import CrossviewNode, Role
from crossview_localiser.ros.outputs import Outputs
from crossview_localiser.ros.parameters import Parameters, is_live
from crossview_localiser.ros.sensor_input import Moment, SensorInput
from crossview_localiser.ros.site_input import SiteInput
from crossview_localiser.ros.watching import Watching
from crossview_localiser.settings import Settings

_ECHO = 3.0  # seconds within which the same hint again is only a repeat: Nav2 sends its own until a pose comes


def make_node() -> CrossviewNode:
    node = CrossviewNode("localiser", Localising)
    others = [
        node.create_client(SetParametersAtomically, f"{name}/set_parameters_atomically")
        for name in ("map", "segmentation")
    ]

    def pass_on(changes: list[Any]) -> None:
        live = [each.to_parameter_msg() for each in changes if is_live(each.name)]
        for client in others:
            if live and client.service_is_ready():
                client.call_async(SetParametersAtomically.Request(parameters=live))

    node.on_changed = pass_on
    if node.parameters.inputs["nav2"]:
        amcl.stand_in(node)
    return node


def _serve(job: Callable[[], None], _: Any, response: Any) -> Any:
    job()
    return response


class Localising(Role):
    def __init__(self, node: CrossviewNode) -> None:
        super().__init__(node)
        parameters, self._log = node.parameters, node.get_logger()
        hint = parameters.numbers("initial_pose")
        if fix := parameters.numbers("initial_fix"):
            if hint:
                raise CrossviewError("give initial_pose or initial_fix, and not both")
            hint = self.factory.hint_at(fix, parameters.path("map"))
        self._search = Threaded(lambda: self.worker.queue(self._review))
        self._session = Session(
            self.factory, hint or None, next(iter(parameters.numbers("initial_yaw")), None), self._search
        )
        self._site = SiteInput(self, self._use_map)
        self._log.info("preparing the networks and kernels")
        node.wait_for(self.factory.warm_up)

        self._figures: dict[str, object] = {}
        self._last_frame, self._saved, self._reported = 0.0, 0.0, set[str]()
        self._last_pose, self._last_hint = LastPoseFile(""), (None, -math.inf)
        self._is_searching, self._masked = False, set[int]()  # the cameras whose last weighed frame had a mask
        self._outputs, self._watching = Outputs(node), Watching(node, self._session)
        self._sensors = SensorInput(self, self._localise, self._wants_masks, self._session.needs_masks)
        Input(node, PoseWithCovarianceStamped, "/initialpose", self._on_initial_pose, 1)
        jobs: dict[str, Callable[[], None]] = {
            "reinitialize_global_localization": partial(self._break_off, partial(self._restart, None)),
            "request_nomotion_update": partial(self.worker.queue, self._request_update),
        }
        for name, job in jobs.items():
            for each in amcl.names(node, name, name):
                node.create_service(Empty, each, partial(_serve, job))
        node.every(0.25, self._watch)

    def activate(self) -> None:
        self.worker.queue(self._announce)

    def deactivate(self) -> None:
        self._break_off(self._interrupt)
        self._outputs.withdraw()

    def stop(self, patience: float | None = None) -> None:
        super().stop(patience)
        self._search.stop(wait=patience is None)

    def retune(self, parameters: Parameters) -> None:
        if parameters.inputs != self.node.parameters.inputs:
            self._site.replace(self.node.parameters, parameters)
        self.worker.queue(partial(self._use_settings, parameters.settings))

    def health(self) -> Health:
        state, reason, masks = self._outputs.state or "waiting", self._outputs.reason, self._sensors.masks
        figures = {"state": state, "reason": reason, "mask Hz": " ".join(f"{each.rate:.1f}" for each in masks)}
        figures["search"] = "running" if self._is_searching else "resting"
        silences = self._sensors.silences
        silent, is_live = f"camera silent: {'; '.join(silences)}", len(silences) < len(masks)
        if self._session.site is None:
            trouble = f"waiting for a map on {self._site}"
        elif not is_live:
            trouble = silent
        elif state == "waiting":
            trouble = self.last_fault or "waiting for a view"
        elif state != "tracking":
            trouble = f"{state}: {reason}"
        else:
            trouble = silent if silences else ""
        recent = self._figures if is_live else {}
        return Health(trouble, {**figures, **recent, **self._session.findings}, state == "lost")

    def _wants_masks(self, source: int) -> bool:
        is_shown = self._watching.shows_masks(source) and self.factory.needs_rocks
        return is_shown or self._session.wants_masks(source)

    def _break_off(self, job: Callable[[], None], fault: str = "") -> None:
        """Publish no estimate until the worker has done a job that outdates the one in hand."""

        def run() -> None:
            job()
            self._outputs.release()

        self._outputs.hold(fault)
        self.worker.queue(run)

    def _on_initial_pose(self, message: Any) -> None:
        frame, ours = message.header.frame_id.lstrip("/"), self.node.settings.global_frame_id
        (last, then), self._last_hint = self._last_hint, (message.pose.pose, time.monotonic())
        if last == message.pose.pose and time.monotonic() - then < _ECHO:
            return
        try:
            if frame not in ("", ours):
                raise CrossviewError(f"it is in the frame {frame!r}, not {ours!r}")
            self._break_off(partial(self._restart, messages.to_hint(message)))
        except CrossviewError as error:
            self._log.warning(f"ignored an initial pose: {error}")

    def _watch(self) -> None:
        """The worker may be busy, so the transform is withdrawn from here."""
        patience = max(self.node.settings.health.silent_after, *(3 * each.period for each in self._sensors.queues))
        if self._outputs.has_open_frame and self._now() - self._last_frame > patience:
            self._break_off(self._interrupt, "camera silent")

    def _now(self) -> float:
        return float(self.node.get_clock().now().nanoseconds * 1e-9)

    # The rest runs on the worker.

    def _announce(self) -> None:
        if self._session.site:
            self._outputs.set_state("waiting")
        elif not self._site.parameters.path("map"):
            self._outputs.withdraw()

    def _use_map(self, site: SiteMap, parameters: Parameters) -> None:
        is_first = self._session.site is None
        try:
            self._session.set_map(site)
        except CrossviewError as error:  # only a later map can fail here, and the one in use is still good
            self._log.warning(f"ignored a new map: {error}")
            return
        self._last_pose = LastPoseFile(self.node.get_fully_qualified_name(), site.frame)
        last = self._last_pose.read() if is_first else None
        # After a respawn, the launch's initial pose is the stale one.
        if last and (last.launch_id == str(parameters.inputs["launch_id"]) != "" or not self._session.has_hint):
            self._log.info(f"taking the last pose, {last.pose}, as a hint")
            self._session.restart(last.pose, self._last_pose.age())
        self._outputs.geography = Geography.of(parameters.path("map"), parameters.settings.origin)
        self.factory.georeference(
            self._sensors.rig.gnss, site.frame, parameters.path("map"), bool(parameters.gnss_topic)
        )
        self._watching.clear()
        self._outputs.set_state(self._session.state)

    def _use_settings(self, settings: Settings) -> None:
        self._sensors.rig.settings = settings
        self._session.reconfigure(settings)
        if self._session.site and not self._session.localiser:
            self._reported.clear()
            self._outputs.set_state("waiting")

    def _restart(self, hint: Hint) -> None:
        self._session.restart(hint)
        if self._session.site:
            self._outputs.set_state(self._session.state)

    def _request_update(self) -> None:
        if self._session.localiser:
            self._session.localiser.update_requested = True

    def _interrupt(self) -> None:
        if self._session.localiser:
            estimate = self._session.localiser.camera_fell_silent()
            self._outputs.set_state(estimate.state, estimate.reason)

    def _localise(self, moment: Moment) -> None:
        started, session = time.perf_counter(), self._session
        if session.site is None:
            return
        if not moment.view.is_glance:
            self._note_mask(moment)
        if (estimate := session.step(moment.view, moment.odometry)) is None:
            self.skip(CrossviewError(STRAY))
            return
        if estimate.state != "waiting":  # as is a useless frame while another camera works
            self._last_frame = self._now()
        self._outputs.publish(moment, estimate)
        self._is_searching = self._search.job is not None
        if not moment.view.is_glance:
            self._note_figures(estimate, time.perf_counter() - started)
            self._note(estimate)
            self._watching.publish(moment, estimate)

    def _review(self) -> None:
        if estimate := self._session.review():
            self._outputs.revise(estimate)
            self._note(estimate)
        self._is_searching = self._search.job is not None

    def _note_mask(self, moment: Moment) -> None:
        """The search works on keyframes alone, so even a parked rover needs a new one when masks begin to come."""
        source = moment.view.source
        if moment.has_mask and source not in self._masked and self._session.state != "tracking":
            self._request_update()
        (self._masked.add if moment.has_mask else self._masked.discard)(source)

    def _note_figures(self, estimate: Estimate, seconds: float) -> None:
        figures: dict[str, object] = {"localise ms": f"{1000 * seconds:.1f}", "motion": estimate.motion}
        if localiser := self._session.localiser:
            figures |= calibrations(localiser)
            figures |= {"fit": f"{fit.match.ratio:.1f}"} if (fit := localiser.belief.latest) else {}
        self._figures = figures

    def _note(self, estimate: Estimate) -> None:
        """For the log and the next start."""
        session = self._session
        for subject in session.findings.keys() - self._reported:
            self._reported.add(subject)
            self._log.warning(session.findings[subject])
        if estimate.pose and abs(estimate.stamp - self._saved) > 0.9:
            self._saved, launch = estimate.stamp, str(self.node.parameters.inputs["launch_id"])
            self._last_pose.write(LastPose(pose=estimate.pose.mean.tolist(), launch_id=launch))
