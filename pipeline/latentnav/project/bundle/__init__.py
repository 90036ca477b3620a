"""Builds and replaces the bundle that is copied to the robot."""
