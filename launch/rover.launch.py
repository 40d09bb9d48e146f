"""Starts the segmentation, map and localiser nodes. `ros2 launch ... --show-args` lists the arguments."""

import os
import posixpath
import re
import uuid

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.events.process import ProcessExited
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

PACKAGE = "crossview_localiser"
CONFIG = os.path.join(get_package_share_directory(PACKAGE), "config")
NODES = ("segmentation", "map", "localiser")
CANNOT_RUN = 2  # a node's exit status for a fault that a respawn would not mend

ARGUMENTS = {
    "map": ("", "A GeoTIFF, a map YAML or an OpenDroneMap project. Empty: wait for the aerial topics"),
    "map_rocks": ("", "A corrected rock map, in place of segmenting the map"),
    "dem": ("", "An elevation model"),
    "initial_pose": ("", 'A hint, "X Y YAW" in metres and radians. Empty: search the whole map'),
    "initial_fix": ("", 'A hint, "LATITUDE LONGITUDE" in degrees, and optionally the yaw in radians'),
    "initial_yaw": ("", "A heading to start with, in radians, where the place is not known"),
    "datum": ("", '"X Y" in the map\'s coordinates, which becomes the origin of the published frame'),
    "two_d_mode": ("", "false: poses carry height, roll and pitch"),
    "image_topic": ("/camera/image_raw", 'Raw, or its /compressed twin, whichever is published. "A B" for two cameras'),
    "camera_info_topic": ("", "One for each image topic. Empty: camera_info beside it"),
    "odom_topic": ("/odom", "nav_msgs/Odometry, optional"),
    "imu_topic": ("/imu/data", "sensor_msgs/Imu with an orientation, optional"),
    "gnss_topic": ("", "sensor_msgs/NavSatFix, to narrow the search with. Empty: none"),
    "aerial_image_topic": ("/aerial/image", "sensor_msgs/Image of the site from above"),
    "aerial_info_topic": ("/aerial/info", "nav_msgs/MapMetaData for that image"),
    "initial_pose_topic": ("initialpose", "Hints while running, as RViz sends them"),
    "tf_topic": ("tf", "The static transforms are on this name with _static added"),
    "nav2_map_topic": ("map", "With nav2:=true, where the costmaps get the obstacles"),
    "params_file": (os.path.join(CONFIG, "params.yaml"), "The settings"),
    "use_sim_time": ("false", "Follow /clock, as when a bag plays"),
    "namespace": ("crossview", "Of the nodes. Less a last /crossview, it is also the rover's, as for Nav2"),
    "nodes": (" ".join(NODES), "Which of them to start on this machine"),
    "autostart": ("", "false: wait for a lifecycle manager"),
    "nav2": ("", "true: answer to AMCL's node, topic and service names too"),
    "rviz": ("false", "Start RViz with the shipped layout"),
}


TEXTS = ("map", "map_rocks", "dem", "initial_pose", "initial_fix", "initial_yaw", "gnss_topic", "datum")
SWITCHES = ("two_d_mode", "autostart", "nav2", "use_sim_time")


def stop_if_unmendable(event: ProcessExited, _: LaunchContext) -> None:
    """Only an exception makes a launch end with a status other than 0."""
    if event.returncode == CANNOT_RUN:
        raise RuntimeError(f"{event.process_name} cannot run")


def is_on(given: dict[str, str], name: str) -> bool:
    if given[name].lower() not in ("true", "1", "false", "0"):
        raise RuntimeError(f"{name}:= takes true or false, not {given[name]!r}")
    return given[name].lower() in ("true", "1")


def camera_remappings(given: dict[str, str]) -> list[tuple[str, str]]:
    """Two for each camera."""
    images, infos = (given[name].replace(",", " ").split() for name in ("image_topic", "camera_info_topic"))
    infos = infos or [re.sub(r"[^/]*$", "camera_info", image.removesuffix("/compressed"), count=1) for image in images]
    if not images or len(infos) != len(images):
        raise RuntimeError("give at least one image_topic, and as many camera_info_topic as those or none")
    return [
        (f"{name}{n + 1 if n else ''}", topic)
        for n, pair in enumerate(zip(images, infos, strict=True))
        for name, topic in zip(("image", "camera_info"), pair, strict=True)
    ]


def rover_remappings(given: dict[str, str], pushed: str) -> list[tuple[str, str]]:
    """The topics that are shared with Nav2 lie in the rover's namespace, unless they are named with a leading slash.

    `pushed` is the namespace of a launch file that includes this one.
    """
    rover = posixpath.join("/", pushed, given["namespace"]).rstrip("/").removesuffix("/crossview")
    targets = {
        "/tf": given["tf_topic"],
        "/tf_static": f"{given['tf_topic']}_static",
        "/initialpose": given["initial_pose_topic"],
        "/goal_pose": "goal_pose",
        f"{rover}/map": given["nav2_map_topic"],
    }
    return [(name, posixpath.join(f"{rover}/", target)) for name, target in targets.items()]


def start_nodes(context: LaunchContext) -> list[Node]:
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    params_file, names = os.path.expanduser(given["params_file"]), given["nodes"].replace(",", " ").split()
    if not os.path.isfile(params_file):
        raise RuntimeError(f"the params_file {params_file} does not exist")
    if not set(names) <= set(NODES):
        raise RuntimeError(f"nodes:= takes some of {' '.join(NODES)}, not {given['nodes']!r}")

    cameras = camera_remappings(given)
    shared = rover_remappings(given, context.launch_configurations.get("ros_namespace") or "")
    others = [(topic, given[f"{topic}_topic"]) for topic in ("odom", "imu", "aerial_image", "aerial_info")]
    # An argument that was left empty must not hide the parameter file's value.
    texts = {name: given[name] for name in TEXTS if given[name]} | {"launch_id": uuid.uuid4().hex}
    parameters = [
        params_file,
        {name: is_on(given, name) for name in SWITCHES if given[name]},
        {name: ParameterValue(text, value_type=str) for name, text in texts.items()},
        {"cameras": len(cameras) // 2},
    ]
    actions = [
        Node(
            package=PACKAGE,
            executable=f"{name}_node",
            namespace=given["namespace"],
            parameters=parameters,
            remappings=cameras + others + shared,
            output="screen",
            respawn=True,
            respawn_delay=1.0,
            on_exit=stop_if_unmendable,
        )
        for name in names
    ]
    if is_on(given, "rviz"):
        layout = ["-d", os.path.join(CONFIG, "crossview.rviz")]
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=given["namespace"],
                arguments=layout,
                parameters=[{"use_sim_time": is_on(given, "use_sim_time")}],
                remappings=shared,
            )
        )
    return actions


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start_nodes)])
