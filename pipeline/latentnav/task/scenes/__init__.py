"""Scenes, their geometry, files and suites."""
