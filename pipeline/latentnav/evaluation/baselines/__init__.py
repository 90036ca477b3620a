"""Classical navigation baselines: A* and MPPI."""
