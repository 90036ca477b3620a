"""MuJoCo simulation of the robot, its gait and its camera, and parallel episode rollouts."""
