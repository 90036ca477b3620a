"""Offline model-based reinforcement learning. It never imports the simulator."""
