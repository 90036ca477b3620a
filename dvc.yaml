# Each stage lists the source that it imports and the settings that it reads, and no others.
# tests/project/test_dependencies.py holds these lists to that.

stages:
  collect:
    cmd: python cli.py stage collect
    params: [seed, robot, camera, collect, randomisation.sensors]
    deps:
      - robots
      - scenes
      - pipeline/latentnav/stages/collect.py
      - pipeline/latentnav/stages/collection.py
      - pipeline/latentnav/stages/job.py
      - pipeline/latentnav/baselines/blind.py
      - pipeline/latentnav/data/catalogue.py
      - pipeline/latentnav/data/checks.py
      - pipeline/latentnav/data/layout.py
      - pipeline/latentnav/data/store.py
      - pipeline/latentnav/data/summary.py
      - pipeline/latentnav/data/writer.py
      - pipeline/latentnav/core
      - pipeline/latentnav/sim
      - pipeline/latentnav/task
      - pipeline/latentnav/vision/camera.py
    outs:
      - datasets/r1.zarr
      - datasets/r1.json

  # A list cannot be a dependency, so training depends on the folder that these two stages fill.
  list_imported:
    cmd: python cli.py stage list_imported
    params: [imported]
    deps:
      - pipeline/latentnav/stages/list_imported.py
      - pipeline/latentnav/stages/job.py
      - pipeline/latentnav/core
      - pipeline/latentnav/data
      - pipeline/latentnav/task
    outs:
      # `persist` keeps it out of the run cache, which would skip the removal of old records.
      - reports/imported/names.txt: {cache: false, persist: true}

  check_imported:
    foreach: ${imported}
    do:
      cmd: python cli.py stage check_imported@${item}
      deps:
        - datasets/imported/${item}.zarr
        - reports/imported/names.txt
        - pipeline/latentnav/stages/check_imported.py
        - pipeline/latentnav/stages/job.py
        - pipeline/latentnav/core
        - pipeline/latentnav/data
        - pipeline/latentnav/task
      outs:
        - reports/imported/${item}.json: {cache: false}

  world_model:
    cmd: python cli.py stage world_model
    params: [seed, camera, imported, world_model, training]
    deps:
      - datasets/r1.zarr
      - datasets/r1.json
      - reports/imported
      - pipeline/latentnav/stages/world_model.py
      - pipeline/latentnav/stages/training_data.py
      - pipeline/latentnav/stages/logged_robot.py
      - pipeline/latentnav/stages/job.py
      - pipeline/latentnav/rewards/signals.py
      - pipeline/latentnav/rewards/terms.py
      - pipeline/latentnav/rewards/thesis.py
      - pipeline/latentnav/core
      - pipeline/latentnav/data
      - pipeline/latentnav/task
      - pipeline/latentnav/vision/camera.py
      - pipeline/latentnav/world
    outs:
      - models/world_model_r1.ckpt
    metrics:
      - reports/world_model_r1.json: {cache: false}
    plots:
      - reports/curves/world_model_r1.csv: &world_curve {cache: false, x: update, y: loss}

  policy:
    cmd: python cli.py stage policy
    params: [seed, imported, randomisation.gait, reward, policy, training]
    deps:
      - datasets/r1.zarr
      - datasets/r1.json
      - models/world_model_r1.ckpt
      - reports/imported
      - pipeline/latentnav/stages/policy.py
      - pipeline/latentnav/stages/training_data.py
      - pipeline/latentnav/stages/logged_robot.py
      - pipeline/latentnav/stages/job.py
      - pipeline/latentnav/core
      - pipeline/latentnav/data
      - pipeline/latentnav/policy
      - pipeline/latentnav/rewards
      - pipeline/latentnav/task
      - pipeline/latentnav/vision/camera.py
      - pipeline/latentnav/world
    outs:
      - models/policy_r1.ckpt
    plots:
      - reports/curves/policy_r1.csv: &policy_curve {cache: false, x: update, y: return}

  collect_again:
    foreach: ${rounds.later}
    do:
      cmd: python cli.py stage collect_again@${key}
      params:
        - seed
        - robot
        - camera
        - collect.scenes
        - randomisation.sensors
        - later_rounds.episodes
        - later_rounds.noise
        - later_rounds.noise_seconds
      deps:
        - datasets/${item.after}.json
        - models/policy_${item.after}.ckpt
        - robots
        - scenes
        - pipeline/latentnav/stages/collect_again.py
        - pipeline/latentnav/stages/collection.py
        - pipeline/latentnav/stages/job.py
        - pipeline/latentnav/core
        - pipeline/latentnav/data
        - pipeline/latentnav/policy
        - pipeline/latentnav/rewards
        - pipeline/latentnav/sim
        - pipeline/latentnav/task
        - pipeline/latentnav/vision/camera.py
        - pipeline/latentnav/world
      outs:
        - datasets/${key}.zarr
        - datasets/${key}.json

  world_model_again:
    foreach: ${rounds.later}
    do:
      cmd: python cli.py stage world_model_again@${key}
      params:
        - seed
        - imported
        - training
        - world_model.learning_rate
        - later_rounds.world_updates
        - later_rounds.learning_rate_share
      deps:
        - datasets/${key}.zarr
        - datasets/${key}.json
        - models/world_model_${item.after}.ckpt
        - reports/imported
        - pipeline/latentnav/stages/world_model.py
        - pipeline/latentnav/stages/training_data.py
        - pipeline/latentnav/stages/logged_robot.py
        - pipeline/latentnav/stages/job.py
        - pipeline/latentnav/rewards/signals.py
        - pipeline/latentnav/rewards/terms.py
        - pipeline/latentnav/rewards/thesis.py
        - pipeline/latentnav/core
        - pipeline/latentnav/data
        - pipeline/latentnav/task
        - pipeline/latentnav/vision/camera.py
        - pipeline/latentnav/world
      outs:
        - models/world_model_${key}.ckpt
      metrics:
        - reports/world_model_${key}.json: {cache: false}
      plots:
        - reports/curves/world_model_${key}.csv: *world_curve

  policy_again:
    foreach: ${rounds.later}
    do:
      cmd: python cli.py stage policy_again@${key}
      params:
        - seed
        - imported
        - training
        - randomisation.gait
        - reward
        - policy.learning_rate
        - later_rounds.policy_updates
        - later_rounds.policy_noise
        - later_rounds.learning_rate_share
      deps:
        - datasets/${key}.zarr
        - datasets/${key}.json
        - models/world_model_${key}.ckpt
        - models/policy_${item.after}.ckpt
        - reports/imported
        - pipeline/latentnav/stages/policy.py
        - pipeline/latentnav/stages/training_data.py
        - pipeline/latentnav/stages/logged_robot.py
        - pipeline/latentnav/stages/job.py
        - pipeline/latentnav/core
        - pipeline/latentnav/data
        - pipeline/latentnav/policy
        - pipeline/latentnav/rewards
        - pipeline/latentnav/task
        - pipeline/latentnav/vision/camera.py
        - pipeline/latentnav/world
      outs:
        - models/policy_${key}.ckpt
      plots:
        - reports/curves/policy_${key}.csv: *policy_curve

  predictions:
    cmd: python cli.py stage predictions
    params: [rounds.last]
    deps:
      - datasets/${rounds.last}.zarr
      - datasets/${rounds.last}.json
      - models/world_model_${rounds.last}.ckpt
      - pipeline/latentnav/stages/predictions.py
      - pipeline/latentnav/stages/job.py
      - pipeline/latentnav/evaluation/predictions.py
      - pipeline/latentnav/core
      - pipeline/latentnav/data
      - pipeline/latentnav/rewards
      - pipeline/latentnav/task
      - pipeline/latentnav/vision/camera.py
      - pipeline/latentnav/world
    plots:
      - reports/predictions.png: {cache: false}

  export:
    cmd: python cli.py stage export
    params: [imported, rounds.last]
    deps:
      - datasets/${rounds.last}.zarr
      - datasets/${rounds.last}.json
      - models/policy_${rounds.last}.ckpt
      - reports/imported
      - pipeline/latentnav/stages/export.py
      - pipeline/latentnav/stages/parity.py
      - pipeline/latentnav/stages/runtime.py
      - pipeline/latentnav/stages/job.py
      - pipeline/latentnav/core
      - pipeline/latentnav/data
      - pipeline/latentnav/policy
      - pipeline/latentnav/rewards
      - pipeline/latentnav/robot
      - pipeline/latentnav/task
      - pipeline/latentnav/vision
      - pipeline/latentnav/world
    outs:
      - models/export

  evaluate:
    cmd: python cli.py stage evaluate
    params: [robot, evaluate]
    deps:
      - models/export
      - robots
      - pipeline/latentnav/stages/evaluate.py
      - pipeline/latentnav/stages/job.py
      - pipeline/latentnav/evaluation/contestants.py
      - pipeline/latentnav/evaluation/logbook.py
      - pipeline/latentnav/evaluation/plots.py
      - pipeline/latentnav/evaluation/scores.py
      - pipeline/latentnav/evaluation/statistics.py
      - pipeline/latentnav/evaluation/trials.py
      - pipeline/latentnav/core
      - pipeline/latentnav/data
      - pipeline/latentnav/policy
      - pipeline/latentnav/rewards
      - pipeline/latentnav/robot
      - pipeline/latentnav/sim
      - pipeline/latentnav/task
      - pipeline/latentnav/vision/camera.py
      - pipeline/latentnav/vision/obstacle_mask.py
      - pipeline/latentnav/world
    outs:
      - reports/episodes/policy.jsonl: {cache: false}
      - reports/provenance.json: {cache: false}
    metrics:
      # Without `persist`, DVC would delete a user's files in this directory.
      - reports/evaluation: {cache: false, persist: true}
    plots:
      - reports/trajectories.png: {cache: false}

  package:
    cmd: python cli.py stage package
    deps:
      - models/export
      - reports/evaluation
      - reports/provenance.json
      - pipeline/latentnav/stages/package.py
      - pipeline/latentnav/stages/card_notes.py
      - pipeline/latentnav/stages/model_card.py
      - pipeline/latentnav/stages/model_directories.py
      - pipeline/latentnav/stages/score_changes.py
      - pipeline/latentnav/stages/parity.py
      - pipeline/latentnav/stages/job.py
      - pipeline/latentnav/core
      - pipeline/latentnav/robot/manifest.py
      - pipeline/latentnav/task
    outs:
      # Without `persist`, DVC would delete the working bundle before the new one exists.
      - models/bundle: {cache: false, persist: true}

  baselines:
    cmd: python cli.py stage baselines
    params:
      - robot
      - camera.position
      - camera.pitch
      - camera.fov
      - evaluate.suites
      - evaluate.seed
      - baselines
    deps:
      - robots
      - pipeline/latentnav/stages/baselines.py
      - pipeline/latentnav/stages/job.py
      - pipeline/latentnav/evaluation/logbook.py
      - pipeline/latentnav/evaluation/scores.py
      - pipeline/latentnav/evaluation/statistics.py
      - pipeline/latentnav/evaluation/trials.py
      - pipeline/latentnav/rewards/terms.py
      - pipeline/latentnav/rewards/thesis.py
      - pipeline/latentnav/world/axes.py
      - pipeline/latentnav/world/images.py
      - pipeline/latentnav/world/memory.py
      - pipeline/latentnav/baselines
      - pipeline/latentnav/core
      - pipeline/latentnav/sim
      - pipeline/latentnav/task
      - pipeline/latentnav/vision
    outs:
      - reports/episodes/baselines.jsonl: {cache: false}
    metrics:
      - reports/baselines.json: {cache: false}

  localize:
    foreach:
      speed: {world: speed}
      steps: {world: steps}
      landmarks-goal: {world: landmarks}
      landmarks-round-trip: {world: landmarks}
    do:
      cmd: python cli.py stage localize@${key}
      params:
        - seed
        - localization.trials
        - localization.${item.world}
        - localization.learning.${key}
      deps:
        - pipeline/latentnav/stages/localize.py
        - pipeline/latentnav/stages/card_notes.py
        - pipeline/latentnav/stages/model_directories.py
        - pipeline/latentnav/stages/job.py
        - pipeline/latentnav/evaluation/costs.py
        - pipeline/latentnav/evaluation/statistics.py
        - pipeline/latentnav/core
        - pipeline/latentnav/localization
      outs:
        - models/localization/${key}: {cache: false, persist: true}
      metrics:
        - reports/localization/${key}.json: {cache: false}

  report:
    cmd: python cli.py stage report
    params: [rounds]
    deps:
      - datasets/${rounds.last}.json # lists the stores, with their hashes
      - models/bundle
      - models/localization
      - reports/curves
      - reports/episodes
      - reports/evaluation
      - reports/imported
      - reports/localization
      - reports/predictions.png
      - reports/provenance.json
      - reports/world_model_${rounds.last}.json
      - pipeline/latentnav/stages/report.py
      - pipeline/latentnav/stages/job.py
      - pipeline/latentnav/evaluation/comparison.py
      - pipeline/latentnav/evaluation/logbook.py
      - pipeline/latentnav/evaluation/plots.py
      - pipeline/latentnav/evaluation/scores.py
      - pipeline/latentnav/evaluation/statistics.py
      - pipeline/latentnav/rewards/terms.py
      - pipeline/latentnav/rewards/thesis.py
      - pipeline/latentnav/core
      - pipeline/latentnav/data
      - pipeline/latentnav/report
      - pipeline/latentnav/task
    outs:
      - reports/report.html: {cache: false}
