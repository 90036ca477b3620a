"""Reads Gazebo's SDF worlds, with their includes and meshes."""
