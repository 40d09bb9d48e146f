# Crossview as a pose sensor for the filter of robot_localization_ekf.yaml, which owns map -> odom.
/**:
  ros__parameters:
    format_version: 1
    tf_broadcast: false
