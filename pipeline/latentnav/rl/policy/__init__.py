"""The actor-critic, trained in imagination with PPO or dynamics backpropagation."""
