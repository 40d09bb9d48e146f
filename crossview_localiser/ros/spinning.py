"""Running a node to a clean end."""

import signal
import traceback
from collections.abc import Callable

import cv2
import rclpy
from rclpy.signals import SignalHandlerOptions

from crossview_localiser.errors import CrossviewError
from crossview_localiser.ros.node import CrossviewNode

CANNOT_RUN = 2
"""The exit status for a fault that a respawn would not mend."""


def spin(make: Callable[[], CrossviewNode]) -> int:
    """Run a node until a signal comes or it fails, and return the exit status."""
    for number in (signal.SIGINT, signal.SIGTERM):
        # An exception from here could land inside rclpy, and leave it half a node that nothing can destroy.
        signal.signal(number, lambda *_: setattr(CrossviewNode, "is_signalled", True))
    cv2.setNumThreads(0)  # its pool would spin on the cores that the networks need
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    executor = rclpy.get_global_executor()
    try:
        node = make()
        if node.parameters.inputs["autostart"]:
            node.start()
        while not node.is_signalled:
            for worker in node.role.workers if node.role else ():
                if worker.failure:
                    raise worker.failure
            executor.spin_once(timeout_sec=0.2)
    except KeyboardInterrupt:
        pass
    except CrossviewError as error:
        rclpy.logging.get_logger("crossview").error(str(error))
        return CANNOT_RUN
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        # Without this, Fast DDS leaves the node's shared memory behind, and its peers still count it for 20 s.
        for each in executor.get_nodes():
            each.destroy_node()
        rclpy.try_shutdown()
    return 0
