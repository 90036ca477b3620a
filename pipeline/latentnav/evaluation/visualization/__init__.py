"""Plots, animations and 3D videos."""
