"""Learned speed, step and landmark selection for robots with limited sensing and compute.

This package implements Hornung et al., "Learning Adaptive Navigation Strategies for
Resource-constrained Systems" (2010). Equation, figure and section numbers refer to that paper.
"""
