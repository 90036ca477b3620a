"""The Lightning training loop, distributed training and checkpoints."""
