"""Episode stores, the replay buffer and other dataset formats."""
