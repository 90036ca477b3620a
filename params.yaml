# Every setting of the pipeline. Edit it and run `dvc repro`, or use `latentnav retrain --set`.

seed: 0                         # seeds all data and training; evaluation has its own seed

robot:                          # the robot that every stage simulates; see docs/guides/simulation.md
  model: biped                  # biped, or an MJCF file in robots/, such as robots/mine/body.xml
  gait: biped                   # biped, or a Python class in robots/, as in robots/mine/gait.py:Walk

camera:
  position: [0.08, -0.03, 1.23] # m: forward, left and up from the floor below the trunk
  pitch: 0.436                  # rad, downwards
  fov: 1.92                     # rad, both horizontal and vertical
  colour: false                 # also render RGB images, which needs OpenGL

collect:                        # data collection in the first round, with a scripted agent
  agent: wanderer               # wanderer (noisy goal seeking) or random (random command increments)
  episodes: 800                 # episodes of about 150 steps each
  scenes:                       # relative weights of generators and scenes/*.jsonl, in every round
    blocked: 1
    clutter: 4
    traps: 2
    pillars: 1
    corridors: 1
    doorways: 1
    rooms: 2
    low: 1
    thicket: 4
    moving: 3
    crowd: 4

imported: []                    # names of stores in datasets/imported/ to train on in every round

randomisation:                  # domain randomization; each perturbation is uniform up to its value
  sensors:                      # sensor perturbations during data collection
    share: 0.4                  # probability that an episode is perturbed
    tilt_noise: 0.01            # rad, on roll and pitch; every noise is a standard deviation
    goal_noise: 0.1             # m
    camera_pitch: 0.02          # rad: camera pitch error, in either direction
    camera_shift: 0.02          # m: camera position error along each axis
    speckle: 0.004              # probability that a mask pixel is flipped
    holes: 0.05                 # probability that a 4x4 patch of the mask is dropped
    dropped_frames: 0.05        # probability that a frame repeats the previous mask
  gait:                         # hybrid model: motion perturbations in imagined rollouts
    share: 0.15                 # probability that a rollout is perturbed
    forward_gain: [0.75, 1.15]  # minimum and maximum gain on the forward speed
    left_gain: [0.3, 1.15]      # the same for the lateral speed
    turn_gain: [0.75, 1.15]     # the same for the yaw rate
    lag: 0.8                    # s: time constant of the gait's first-order response
    latency: 0.25               # s before a command takes effect; at most one step
    drift: 0.015                # m/s, both forward and lateral
    turn_drift: 0.03            # rad/s

world_model:
  kind: surroundings            # surroundings (hybrid model), thesis or dreamer; see docs/papers/thesis.md
  updates: 600                  # gradient steps in the first round
  learning_rate: 2.0e-3         # Adam's learning rate
  one_cycle: true               # one-cycle schedule that peaks at that rate; false for a constant one
  max_gradient: 10              # maximum gradient norm
  batch_size: 32                # sequences per update
  window: 32                    # sequence length in frames
  recurrent_size: 96            # size of the deterministic state (GRU units)
  latent_size: 16               # size of the stochastic state (Gaussian latents)
  hidden_size: 128              # hidden units of the encoder and the heads
  free_nats: 1.0                # nats of KL divergence that the KL loss ignores
  surroundings:                 # the hybrid (learned and geometric) model only
    blind_share: 0.5            # fraction of sequences whose last part is predicted open-loop
    directions: 128             # directions of the obstacle memory; each holds its nearest point
    sectors: 36                 # sectors into which that memory is pooled for the networks
    despeckle: true             # ignore isolated obstacle pixels in the mask
    anchor: true                # goal-based odometry correction
    remember: true              # obstacle memory: keep points outside the view; false for ablations
    flow: true                  # scene flow: estimate each point's velocity, and extrapolate it
    latent_gain: 0.25           # scale of the RSSM state in the policy's input; at 1 it dominates
    drift_weight: 20            # loss weight of the ego-motion error, accumulated along a sequence
    sway_weight: 3              # loss weight tying two latents to roll and pitch (the gait phase)
    prior_weight: 0.5           # KL loss weight of the dynamics term, which trains the prior
    posterior_weight: 0.1       # KL loss weight of the representation term (the posterior)
  thesis:                       # the thesis and dreamer models only
    channels: 0                 # of the first convolution; 0 encodes column strips and decodes 16x16
    mask_labels: 1              # number of distinct labels in the mask
    direct_scale: [2, 2, 2, 0.3, 0.6, 2, 2] # scales of command, distance, bearing, roll and pitch
    direct_weight: 100          # loss weight of those vector observations, per nat
    reward_weight: 20           # loss weight of the reward terms, per nat
    termination_weight: 10      # loss weight of the termination signals, per nat
    divergence_weight: 1        # weight of the KL loss

reward:                         # costs are positive numbers
  progress: 1.0                 # reward per meter of progress towards the goal
  time: 0.05                    # cost per step
  facing_away: 0.01             # heading error: cost per step with the goal directly behind
  sideways: 0.04                # cost per step of lateral motion at full speed, which leaves the view
  backwards: 0.15               # cost per step of walking backwards at full speed
  nearness: 0.015               # obstacle proximity: cost per step at contact; decays by e per 0.6 m
  haste: 0.001                  # overspeed: cost per step at the speed limit; 0 below 0.62
  success: 2.0                  # reward on arrival
  failure: 40.0                 # cost of a collision; must exceed the cost of standing still forever
  thesis:                       # replaces the terms above for the thesis and dreamer models
    distance: 1.0               # reward per step, times the fraction of the distance covered
    rotation: 0.2               # cost per step with the goal directly behind
    velocity: 0.35              # cost per step far above the speed limit; half of it at the limit
    obstacle: 0.25              # cost per step at an obstacle; 0 beyond 1 m
    contact: 0.0                # cost per step of contact
    success: 1.75               # reward on arrival, per remaining step of 240
    failure: 0.85               # cost of a fall, per remaining step of 240

policy:
  method: clipped               # clipped (PPO) or dynamics (backpropagation through the world model)
  updates: 120                  # batches of imagined rollouts in the first round
  learning_rate: 3.5e-3         # Adam's initial learning rate
  last_rate_share: 0.05         # ratio of the final to the initial rate; the decay is linear
  max_gradient: 1               # maximum gradient norm of each network
  hidden_size: 128              # units per hidden layer
  actor_layers: 2               # hidden layers
  critic_layers: 2              # hidden layers
  starts: 512                   # imagined rollouts per update
  decisions: 16                 # horizon: decisions per rollout
  hold: 3                       # action repeat: steps per imagined decision
  discount: 0.98                # per decision
  trace_decay: 0.9              # per decision: the λ of TD(λ)
  first_noise: 0.9              # initial action standard deviation, in maximum command increments
  last_noise: 0.3               # final action standard deviation; the dynamics method learns its own
  termination_weights: [0, 0]   # dynamics method: reward per probability of failure, and of success
  termination_threshold: 0.98   # thesis model: probability at which an imagined episode terminates
  route_cells: 64               # hybrid model: side of the local costmap in 0.15 m cells; 0 for none
  crossing_cost: 3.0            # costmap: maximum extra cost per meter through a dynamic obstacle
  new_goal_share: 0.4           # hybrid model: probability that a rollout's goal is resampled
  arrival_radius: 0.35          # hybrid model: m; below the task's 0.4 m, to avoid near misses
  collision_power: 3.5          # hybrid model: exponent of the collision probability

rounds:                         # `latentnav retrain --rounds N` writes this section
  last: r2                      # the round whose policy is exported
  later:                        # each round after r1, with the round that it continues from
    r2: {after: r1}

later_rounds:                   # on-policy collection, then fine-tuning of both models
  episodes: 500                 # episodes per round
  noise: 0.6                    # exploration noise during collection, in maximum command increments
  noise_seconds: 1.5            # s: correlation time of that noise
  world_updates: 700            # gradient steps of the world model
  policy_updates: 650           # batches of imagined rollouts
  policy_noise: 0.6             # replaces policy.first_noise for PPO
  learning_rate_share: 0.7      # scale of the learning rates, relative to the first round

training:
  accelerator: auto             # cpu, cuda, or auto (CUDA if available); see docs/guides/training.md
  devices: 1                    # GPUs or CPU processes; each samples its own full batch
  threads: 1                    # CPU threads per device; a second saves 20% and changes the rounding

evaluate:
  suites: [thesis, blocked, clutter, traps, moving, rough] # scene generators to evaluate on
  episodes: 300                 # episodes per suite
  seed: 0                       # seeds the test scenes, which are disjoint from the training scenes

baselines:                      # blind, astar and mppi, on the first scenes of each evaluation suite
  episodes: 80                  # episodes per suite; the planners are slow

localization:                   # the tasks of Hornung et al.; see docs/papers/localization.md
  trials:                       # episode counts for every task
    validation_episodes: 2000   # episodes for tuning the baselines and selecting policies
    test_episodes: 2000         # paired episodes for the reported metrics
    test_seed: 0                # seeds the test episodes, which are disjoint from the others

  speed:                        # a wheeled robot selects its speed under motion blur
    distance: 8.0               # m to the goal
    waypoints: [[4, 0], [7, 2], [11, 2]] # m: the route of the variant `speed-waypoints`
    half_width: 0.7             # m from the route to either wall
    goal_radius: 0.15           # m: goal tolerance of the true pose
    wall_seconds: 1.2           # s: time penalty at a wall, where the robot also loses its speed
    time_limit: 120.0           # s
    arrival_reward: 0.0         # s: the constant C of eq. 5
    density: 20.0               # mapped landmarks per m² of floor
    view_near: 0.4              # m ahead at which the camera's view of the floor begins
    view_far: 0.9               # m ahead at which it ends
    view_half_width: 0.3        # m to either side
    range_noise: 0.05           # m; every noise is a standard deviation
    bearing_noise: 0.05         # rad
    step_seconds: 0.1           # s between frames and decisions
    acceleration: 0.45          # m/s², also for braking
    turn_gain: 2.0              # rad/s per rad of heading error
    turn_limit: 1.5             # rad/s
    drift: 0.04                 # rad/m, to a side that is sampled for each episode
    distance_noise: 0.05        # m per √m driven
    heading_noise: 0.06         # rad per √m
    assumed_along: 0.12         # m per √m: the filter's process noise along the heading
    assumed_across: 0.04        # m per √m: the same across the heading
    assumed_heading: 0.10       # rad per √m: the same for the heading
    detection_peak: 0.8         # probability: p(z|v) = peak / (1 + exp((v - midpoint) / width))
    detection_midpoint: 0.32    # m/s
    detection_width: 0.04       # m/s
    turn_blur: 0.3              # m/s added to v for each rad/s of turning

  steps:                        # a small humanoid walks, turns or stands
    distance: 4.0               # m to the goal
    half_width: 1.3             # m from the route to either wall
    goal_radius: 0.2            # m: goal tolerance of the true pose
    wall_seconds: 3.0           # s: time penalty at a wall
    time_limit: 700.0           # s
    arrival_reward: 0.0         # s: the constant C of eq. 5
    density: 20.0               # mapped landmarks per m² of floor
    view_near: 0.25             # m ahead at which the camera's view of the floor begins
    view_far: 0.93              # m ahead at which it ends
    view_half_width: 0.3        # m to either side
    range_noise: 0.08           # m
    bearing_noise: 0.1          # rad
    stride: 0.1                 # m per walk action
    turn: 0.4014                # rad per turn action: 23°
    move_seconds: 2.5           # s per walk or turn action
    stand_seconds: 0.7          # s per stand action
    drift: 0.025                # rad per walk action, to a side that is sampled for each episode
    position_noise: 0.015       # m per walk or turn action, both along and across the heading
    walk_noise: 0.035           # rad per walk action
    turn_noise: 0.07            # rad per turn action
    standing_detection: 0.8     # probability of matching a visible landmark after standing
    moving_detection: 0.4       # the same after a walk or turn action
    blurred_share: 0.2          # fraction of those matches that remain in the variant `steps-blurred`

  landmarks:                    # both SLAM tasks: accept or reject each landmark
    count: 50                   # landmarks in the field: N
    capacity: 10                # landmarks that the filter can hold: M
    length: 60.0                # m: size of the field along the route
    width: 30.0                 # m: size of the field across the route
    distance: 44.0              # m from A to B
    goal_radius: 0.1            # m: goal tolerance of the estimated pose
    stride: 0.5                 # m between frames
    drift: 0.0                  # rad/m, to a side that is sampled for each episode
    distance_noise: 0.05        # m per √m driven
    heading_noise: 0.06         # rad per √m
    sensor_range: 10.0          # m, in all directions
    range_noise: 0.2            # m
    bearing_noise: 0.035        # rad

  learning:                     # training of each task and its variant
    speed:                      # the stage localize@speed
      generations: 50           # CMA-ES generations, of 16 candidates each
      search_episodes: 200      # episodes per candidate
      updates: 60               # updates of the Q-function
      update_episodes: 150      # episodes per update
      exploration: 0.3          # fraction of centers with a random action; decays to a tenth of this
      trace_decay: 0.95         # per decision: the λ of Sarsa(λ), where 1 is Monte Carlo
    steps:                      # the stage localize@steps
      generations: 30           # CMA-ES generations, of 16 candidates each
      search_episodes: 100      # episodes per candidate
      updates: 60               # updates of the Q-function
      update_episodes: 50       # episodes per update
      exploration: 0.2          # fraction of centers with a random action; decays to a tenth of this
      trace_decay: 0.7          # per decision: the λ of Sarsa(λ), where 1 is Monte Carlo
    landmarks-goal:             # the stage localize@landmarks-goal
      generations: 80           # CMA-ES generations, of 16 candidates each
      search_episodes: 30       # episodes per candidate
      updates: 60               # updates of the Q-function
      update_episodes: 100      # episodes per update
      exploration: 0.4          # fraction of centers with a random action; decays to a tenth of this
      trace_decay: 1.0          # per decision: the λ of Sarsa(λ), where 1 is Monte Carlo
    landmarks-round-trip:       # the stage localize@landmarks-round-trip
      generations: 70           # CMA-ES generations, of 16 candidates each
      search_episodes: 20       # episodes per candidate
      updates: 60               # updates of the Q-function
      update_episodes: 60       # episodes per update
      exploration: 0.4          # fraction of centers with a random action; decays to a tenth of this
      trace_decay: 1.0          # per decision: the λ of Sarsa(λ), where 1 is Monte Carlo
