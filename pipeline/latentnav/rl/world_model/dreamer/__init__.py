"""The thesis's models and the Dreamer baseline."""
