"""Converts ROS maps and Gazebo worlds into scenes."""
