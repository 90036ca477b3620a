# The thesis's model A, small enough for two cores. It has no termination term in the actor's loss.
# The other models' presets are based on this file. It sets every key that any of them changes, so
# that applying one preset after another leaves no value of the first.
camera:
  colour: false
collect:
  agent: wanderer
  episodes: 500
  scenes: {blocked: 1}
randomisation:
  sensors:
    share: 0
world_model:
  kind: thesis
  updates: 2200
  learning_rate: 2.0e-3
  one_cycle: true
  max_gradient: 100
  batch_size: 32
  window: 32
  recurrent_size: 160
  latent_size: 24
  hidden_size: 128
  free_nats: 3.0
  thesis:
    channels: 0
    direct_scale: [2, 2, 2, 0.3, 0.6, 2, 2]
    direct_weight: 100
    reward_weight: 20
    termination_weight: 10
    divergence_weight: 1
policy:
  method: dynamics
  updates: 500
  learning_rate: 3.0e-3
  last_rate_share: 0.1
  max_gradient: 100
  hidden_size: 128
  actor_layers: 2
  critic_layers: 2
  starts: 192
  decisions: 15
  hold: 3 # with the thesis's 3.75 s horizon, these few updates do not find the goal
  discount: 0.97
  trace_decay: 0.95
  first_noise: 1.0
  termination_weights: [0, 0]
  termination_threshold: 0.98
rounds: 3
later_rounds:
  episodes: 250
  noise: 0.3
  noise_seconds: 0
  world_updates: 700
  policy_updates: 400
  learning_rate_share: 0.6
