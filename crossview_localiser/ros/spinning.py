"""Running a node to a clean end."""

import signal
import threading
import traceback
from collections.abc import Callable

import cv2
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from crossview_localiser.errors import CrossviewError
from crossview_localiser.ros.node import CrossviewNode

CANNOT_RUN = 2
"""The exit status for a fault that a respawn would not mend."""


def spin(make: Callable[[], CrossviewNode]) -> int:
    """Run a node until a signal comes or it fails, and return the exit status."""
    stop = threading.Event()
    cv2.setNumThreads(0)  # its pool would spin on the cores that the networks need
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node, executor = make(), SingleThreadedExecutor()
        executor.add_node(node)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        node.worker.start()
        while not stop.is_set() and node.worker.failure is None:
            executor.spin_once(timeout_sec=0.2)
        if node.worker.failure and not stop.is_set():
            raise node.worker.failure
    except CrossviewError as error:
        rclpy.logging.get_logger("crossview").error(str(error))
        return CANNOT_RUN
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        rclpy.try_shutdown()
    return 0
