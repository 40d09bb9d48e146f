"""The managed node that each of the three is. What it does once it is configured is its `Role`."""

import gc
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, ClassVar, TypeVar

import rclpy
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.qos import DurabilityPolicy, QoSProfile

from crossview_localiser.errors import CrossviewError
from crossview_localiser.pipeline.factory import Factory
from crossview_localiser.ros.diagnostics import Diagnostics, Health
from crossview_localiser.ros.parameters import Parameters
from crossview_localiser.ros.worker import Worker
from crossview_localiser.settings import Settings

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_ENTITIES = {"timers": "timer", "subscriptions": "subscription", "publishers": "publisher", "services": "service"}
_T = TypeVar("_T")


class Role:
    """Made when its node is configured. Cleaning up drops it, with every topic, service and timer that it made."""

    def __init__(self, node: "CrossviewNode") -> None:
        self.node, self.factory, self.worker = node, Factory(node.settings, is_live=True), Worker()
        self.workers = [self.worker]  # they start once it is made, and a failure on any ends the node
        self.skipped, self.last_fault = 0, ""

    def health(self) -> Health:
        raise NotImplementedError

    def activate(self) -> None:
        """From now on it publishes."""

    def deactivate(self) -> None:
        """From now on it is silent."""

    def stop(self, patience: float | None = None) -> None:
        """End its threads, waiting at most so many seconds for each."""
        for worker in self.workers:
            worker.stop(patience)

    def retune(self, parameters: Parameters) -> None:
        """Take parameters that are set while it runs, or raise to refuse them."""

    def skip(self, error: CrossviewError) -> None:
        self.skipped, self.last_fault = self.skipped + 1, str(error)
        self.node.get_logger().warning(f"skipped a frame ({self.skipped} so far): {error}", throttle_duration_sec=5.0)


class CrossviewNode(LifecycleNode):
    is_signalled: ClassVar[bool] = False  # the process has been asked to end

    def __init__(self, name: str, make_role: Callable[["CrossviewNode"], Role]) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.role: Role | None = None
        rclpy.get_global_executor().add_node(self)  # at once, so that `spin` puts it away even if the rest fails
        logging.getLogger("crossview_localiser").addHandler(_RosHandler(self.get_logger()))
        logging.getLogger("crossview_localiser").setLevel(logging.INFO)
        self.parameters, self._make_role = Parameters.declare(self), make_role
        self.stage, self.failure = "unconfigured", Exception()
        self.on_changed: Callable[[list[Any]], None] = lambda _: None
        self._lasting: list[Any] = []
        self.add_on_set_parameters_callback(self._on_set)
        self.every(1.0, Diagnostics(self, self._health).publish)
        (change,) = [each for each in self.services if each.srv_type is ChangeState]
        change.callback = _refusing_impossible(change.callback)

    @property
    def settings(self) -> Settings:
        return self.parameters.settings

    @property
    def is_active(self) -> bool:
        return self.stage == "active"

    def start(self) -> None:
        """As a lifecycle manager would, but a fault is raised."""
        if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
            raise self.failure
        self.trigger_activate()

    def wait_for(self, slow_work: Callable[[], _T]) -> _T:
        """A signal ends the wait, as compiling kernels can outlast a launch's patience. The work must make no topic."""
        pool = ThreadPoolExecutor(1)
        work = pool.submit(slow_work)
        while not wait([work], 0.1).done:
            if self.is_signalled:
                raise KeyboardInterrupt
        pool.shutdown()
        return work.result()

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """A timer on the wall clock, which runs even while no bag publishes /clock."""
        self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def destroy_node(self) -> None:
        """A publisher in use, or the state machine that rclpy leaves, keeps the node and its shared memory alive."""
        if self.role:
            self.role.stop(patience=1.0)
        super().destroy_node()
        self._state_machine.destroy_when_not_in_use()

    def on_configure(self, _: Any) -> Any:
        self._lasting = [each for kind in _ENTITIES for each in getattr(self, kind)]
        try:
            self.role = self._make_role(self)
        except Exception as error:  # rclpy would swallow it
            self.failure = error
            if not self.parameters.inputs["autostart"]:
                self.get_logger().error(f"cannot configure: {error}")
            self._put_away()
            return TransitionCallbackReturn.FAILURE
        for worker in self.role.workers:
            worker.start()
        return self._enter("inactive")

    def on_activate(self, _: Any) -> Any:
        result = self._enter("active")
        if self.role:
            self.role.activate()
        return result

    def on_deactivate(self, _: Any) -> Any:
        result = self._enter("inactive")
        if self.role:
            self.role.deactivate()
        return result

    def on_cleanup(self, _: Any) -> Any:
        self._put_away()
        return self._enter("unconfigured")

    def on_shutdown(self, state: Any) -> Any:
        if self.is_active:
            self.on_deactivate(state)
        if self.role:
            self._put_away()
        return self._enter("finalized")

    on_error = on_cleanup

    def _enter(self, stage: str) -> Any:
        self.stage = stage
        return TransitionCallbackReturn.SUCCESS

    def _put_away(self) -> None:
        if self.role:
            self.role.stop()
        self.role = None
        for kind, one in _ENTITIES.items():
            for each in list(getattr(self, kind)):
                if each not in self._lasting and getattr(each, "topic", "") != "/clock":
                    getattr(self, f"destroy_{one}")(each)
        gc.collect()  # a role's callbacks refer to it, and it holds the map, the networks and their threads

    def _on_set(self, changes: list[Any]) -> Any:
        try:
            parameters = self.parameters.changed({each.name: each.value for each in changes})
            if self.role and parameters != self.parameters:
                self.role.retune(parameters)
        except CrossviewError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.parameters = parameters
        self.on_changed(changes)
        return SetParametersResult(successful=True)

    def _health(self) -> Health:
        if not (self.role and self.is_active):
            return Health(self.stage)
        health = self.role.health()
        health.figures.update({"skipped": self.role.skipped, "last fault": self.role.last_fault})
        return health


def _refusing_impossible(change_state: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Asked by its number for a transition that does not leave the present state, rclpy ends the process."""

    def callback(request: Any, response: Any) -> Any:
        try:
            return change_state(request, response)
        except RuntimeError:
            return ChangeState.Response(success=False)

    return callback


class _RosHandler(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line of code that logs.
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())
