# A smoke test that runs every stage with minimal settings. The resulting policy performs poorly.
collect:
  episodes: 40
world_model:
  updates: 40
  batch_size: 16
policy:
  updates: 20
  starts: 64
later_rounds:
  episodes: 6
  world_updates: 10
  policy_updates: 10
evaluate:
  suites: [thesis, moving]
  episodes: 4
baselines:
  episodes: 1
localization:
  trials:
    validation_episodes: 9
    test_episodes: 20
  learning:
    speed:
      generations: 2
      search_episodes: 5
      updates: 2
      update_episodes: 10
    steps:
      generations: 2
      search_episodes: 5
      updates: 2
      update_episodes: 10
    landmarks-goal:
      generations: 2
      search_episodes: 5
      updates: 2
      update_episodes: 10
    landmarks-round-trip:
      generations: 2
      search_episodes: 5
      updates: 2
      update_episodes: 10
