"""From a rover's messages, whether they come from rclpy or from a bag, to views and odometry."""
