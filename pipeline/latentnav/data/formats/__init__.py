"""Import and export of Minari, D4RL, robomimic, Dreamer and ROS data."""
