"""Import of ROS 1 bags and ROS 2 recordings."""
