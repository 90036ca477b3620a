"""Procedural scene generators.

Each `generate_*_layout(rng, goal)` returns the obstacles for a robot that starts at the origin, or
None to reject the goal. Positions are in m in the world frame.
"""
