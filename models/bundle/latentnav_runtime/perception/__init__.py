"""Converts camera images into obstacle masks."""
