"""Train a legged robot to navigate to a goal without a map."""
