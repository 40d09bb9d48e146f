"""The nodes' entry points. They import nothing heavy until signals and import errors can be handled."""

import importlib
import os
import signal
import sys
from typing import NoReturn

from crossview_localiser.environment import calm_the_collector


def run(module: str) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))  # while starting, there is nothing to put away
    calm_the_collector()
    try:
        make = importlib.import_module(f"crossview_localiser.ros.{module}").make_node
        from crossview_localiser.ros.spinning import spin
    except ImportError as error:
        print(
            f"{sys.executable} cannot import {error.name or error}: source ROS, activate the virtual environment "
            "and build with 'python -m colcon build', so that the nodes run in it",
            file=sys.stderr,
        )
        sys.exit(2)
    status = spin(make)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # the worker may be deep in a network, which cannot be interrupted


def segmentation() -> NoReturn:
    run("segmentation_node")


def rock_map() -> NoReturn:
    run("map_node")


def localiser() -> NoReturn:
    run("localiser_node")
