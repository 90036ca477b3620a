"""The unscented Kalman filter and the task simulators, as numba kernels.

This package imports nothing from the rest of latentnav, so that the hash in `jit` covers all
compiled code. Units are meters, radians and seconds. Poses are (x, y, heading) in the world frame,
and angles are positive to the left.
"""
