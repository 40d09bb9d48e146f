# A Leo Rover's stock camera, whose driver publishes the mount, CameraInfo and odom -> base_footprint.
# ros2 launch crossview_localiser rover.launch.py map:=MAP params_file:=leo_rover.yaml \
#   image_topic:=/camera/image_color odom_topic:=/merged_odom imu_topic:=/imu/data
/**:
  ros__parameters:
    format_version: 1
    base_frame_id: base_footprint  # its base_link is above the ground
