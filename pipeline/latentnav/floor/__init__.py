"""Landmark mapping and detection from a real robot's floor camera, and the effect of motion blur.

Distances are in meters and angles in radians. The robot frame has x forward, y left and z up.
"""
