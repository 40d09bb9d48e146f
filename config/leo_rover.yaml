# A Leo Rover's stock camera, whose mount comes from the rover's own TF tree.
# ros2 launch crossview_localiser rover.launch.py map:=MAP params_file:=leo_rover.yaml \
#   image_topic:=/camera/image_color odom_topic:=/merged_odom
/**:
  ros__parameters:
    format_version: 1
    base_frame_id: base_footprint  # its base_link is above the ground
