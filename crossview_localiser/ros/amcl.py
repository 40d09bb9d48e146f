"""The names under which Nav2 looks for AMCL and its map. They are in the rover's namespace: by default, the root."""

import rclpy

from crossview_localiser.ros.node import CrossviewNode


def names(node: CrossviewNode, ours: str, theirs: str) -> list[str]:
    """Our name for a topic or a service and, with `nav2`, Nav2's if that is another."""
    own, other = node.resolve_service_name(ours), f"{_namespace(node)}/{theirs}"
    return [ours, other] if node.parameters.inputs["nav2"] and other != own else [ours]


def stand_in(node: CrossviewNode) -> None:
    """A node called amcl, whose lifecycle services are the localiser's own."""
    amcl = rclpy.create_node(
        "amcl", namespace=_namespace(node), use_global_arguments=False, start_parameter_services=False
    )
    rclpy.get_global_executor().add_node(amcl)
    for service in node.services:
        if service.srv_type.__module__.startswith("lifecycle_msgs"):
            amcl.create_service(service.srv_type, f"~/{service.srv_name.rpartition('/')[2]}", service.callback)


def _namespace(node: CrossviewNode) -> str:
    return str(node.get_namespace().rstrip("/").removesuffix("/crossview"))
