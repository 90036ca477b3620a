"""Reward functions that accept both NumPy arrays and torch tensors."""
