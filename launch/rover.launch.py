"""Starts the segmentation, map and localiser nodes. `ros2 launch ... --show-args` lists the arguments."""

import os
import uuid

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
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
    "map": ("", "A GeoTIFF, an image with a world file, or a YAML. Empty: wait for the aerial topics"),
    "map_rocks": ("", "A corrected rock map, in place of segmenting the map"),
    "dem": ("", "An elevation model"),
    "initial_pose": ("", 'A hint, "X Y YAW" in metres and radians. Empty: search the whole map'),
    "image_topic": ("/camera/image_raw", "Raw, or its /compressed twin, whichever is published"),
    "camera_info_topic": ("", "Empty: camera_info beside the image topic"),
    "odom_topic": ("/odom", "nav_msgs/Odometry, optional"),
    "imu_topic": ("/imu/data", "sensor_msgs/Imu with an orientation, optional"),
    "aerial_image_topic": ("/aerial/image", "sensor_msgs/Image of the site from above"),
    "aerial_info_topic": ("/aerial/info", "nav_msgs/MapMetaData for that image"),
    "initial_pose_topic": ("/initialpose", "Hints while running, as RViz sends them"),
    "params_file": (os.path.join(CONFIG, "params.yaml"), "The settings"),
    "use_sim_time": ("false", "Follow /clock, as when a bag plays"),
    "namespace": ("crossview", "Of the nodes and all that they publish"),
    "nodes": (" ".join(NODES), "Which of them to start on this machine"),
    "rviz": ("false", "Start RViz with the shipped layout"),
}


def stop_if_unmendable(event: ProcessExited, _: LaunchContext) -> list[Shutdown]:
    return [Shutdown(reason=f"{event.process_name} cannot run")] if event.returncode == CANNOT_RUN else []


def start_nodes(context: LaunchContext) -> list[Node]:
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    params_file, names = os.path.expanduser(given["params_file"]), given["nodes"].replace(",", " ").split()
    if not os.path.isfile(params_file):
        raise RuntimeError(f"the params_file {params_file} does not exist")
    if not set(names) <= set(NODES):
        raise RuntimeError(f"nodes:= takes some of {' '.join(NODES)}, not {given['nodes']!r}")

    camera = given["image_topic"].removesuffix("/compressed").rpartition("/")
    given["camera_info_topic"] = given["camera_info_topic"] or f"{camera[0]}{camera[1]}camera_info"
    topics = ("image", "camera_info", "odom", "imu", "aerial_image", "aerial_info")
    remappings = [(topic, given[f"{topic}_topic"]) for topic in topics] + [
        ("/initialpose", given["initial_pose_topic"])
    ]
    # An argument that was left empty must not hide the parameter file's value.
    inputs = {name: given[name] for name in ("map", "map_rocks", "dem", "initial_pose") if given[name]}
    inputs["launch_id"] = uuid.uuid4().hex
    clock = {"use_sim_time": given["use_sim_time"].lower() in ("true", "1")}
    parameters = [params_file, clock, {name: ParameterValue(text, value_type=str) for name, text in inputs.items()}]
    actions = [
        Node(
            package=PACKAGE,
            executable=f"{name}_node",
            namespace=given["namespace"],
            parameters=parameters,
            remappings=remappings,
            output="screen",
            respawn=True,
            respawn_delay=1.0,
            on_exit=stop_if_unmendable,
        )
        for name in names
    ]
    if given["rviz"].lower() in ("true", "1"):
        layout = ["-d", os.path.join(CONFIG, "crossview.rviz")]
        hints = [("/initialpose", given["initial_pose_topic"])]
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=given["namespace"],
                arguments=layout,
                parameters=[clock],
                remappings=hints,
            )
        )
    return actions


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start_nodes)])
