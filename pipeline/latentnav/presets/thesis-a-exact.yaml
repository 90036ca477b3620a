# Model A with the networks and settings of the thesis's appendix B. It takes days on a GPU.
# Each round is about 10,000 steps with 1,000 updates, which is the thesis's ratio, so 50 rounds
# give its 0.5 million steps.
based_on: thesis-a
collect:
  agent: random
  episodes: 21
  scenes: {thesis: 1}
world_model:
  updates: 500
  learning_rate: 6.0e-4
  one_cycle: false
  batch_size: 50
  window: 50
  recurrent_size: 200
  latent_size: 30
  hidden_size: 400
  thesis:
    channels: 32
    direct_scale: [1, 1, 1, 1, 1, 1, 1]
    direct_weight: 512
    reward_weight: 1
policy:
  updates: 500
  learning_rate: 8.0e-5
  last_rate_share: 1
  hidden_size: 400
  actor_layers: 4
  critic_layers: 3
  starts: 2500
  hold: 1
  discount: 0.95
  first_noise: 5
rounds: 50
later_rounds:
  episodes: 55
  world_updates: 1000
  policy_updates: 1000
  learning_rate_share: 1
