"""The navigation task: the robot's limits, scenes, scene importers and rewards."""
