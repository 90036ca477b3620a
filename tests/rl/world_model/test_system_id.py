import json
from pathlib import Path

import numpy as np
import pytest

from helpers import small_models
from latentnav.data.manifest import write_import_record, write_store_manifest
from latentnav.data.store import Store, write_store
from latentnav.project.stages import collect_on_policy, train_policy, train_world_model
from latentnav.project.stages.context import Round, StageContext
from latentnav.project.stages.training_data import (
    find_command_response,
    load_training_data,
    require_compatible_store,
)
from latentnav.rl.policy.policy import load_policy
from latentnav.rl.world_model.system_id import identify_command_response
from latentnav.task.command_response import AxisResponse
from latentnav.task.types import Episode, Outcome, create_frames
from latentnav.utils.exceptions import ConfigError, UserError

MOTION_PER_COMMAND = np.array([0.115, 0.047, 0.19])  # m, m and rad per step, for a command of 1
SLOW_GAIT = {"gain": (0.6, 0.3, 0.7), "drift": (0, 0, 0.05), "lag": 0.6}


def make_odometry_episode(
    seed, gain=1.0, drift=0.0, lag=0.01, excited_axes=(1, 1, 1), odometry_scale=1, step_count=150
):
    """Simulate a gait, integrating its lag in substeps independently of the code under test."""
    rng = np.random.default_rng(seed)
    periods, phases = rng.uniform(3, 12, 3), rng.uniform(0, 7, 3)
    command = 0.35 * np.sin(np.arange(step_count + 1)[:, None] / periods + phases) * excited_axes
    command[0], effective_command, motion = 0, np.zeros(3), []
    for step_command in command:
        for _ in range(50):
            effective_command = (
                effective_command + (step_command * gain + drift - effective_command) * 0.005 / lag
            )
        motion.append(
            effective_command * MOTION_PER_COMMAND * (odometry_scale or 1) + rng.normal(0, 0.002, 3)
        )
    frames = create_frames(
        mask=np.zeros((step_count + 1, 64, 64), np.uint8),
        tilt=np.zeros((step_count + 1, 2), np.float32),
        command=np.float32(command),
        motion=np.float32(motion) if odometry_scale is not None else None,
    )
    return Episode(None, frames, Outcome.TIMEOUT)


def import_store(name, provenance=None, episodes=None, **gait_options):
    episodes = episodes or [make_odometry_episode(100 + i, **gait_options) for i in range(3)]
    store = write_store(Path(f"datasets/imported/{name}.zarr"), episodes, provenance or {})
    write_import_record(name)
    return store


def make_stage_context(*names, **sections):
    changes = {k: getattr(small_models.PARAMS, k).model_copy(update=v) for k, v in sections.items()}
    params = small_models.PARAMS.model_copy(update={"imported": list(names), **changes})
    return StageContext(params, Round("r1"), None, {})


@pytest.fixture
def simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = write_store(
        Round("r1").store_path,
        [make_odometry_episode(i, step_count=50) for i in range(8)],
        {"stages": {}},
    )
    write_store_manifest(Round("r1").manifest_path, [store])
    return [store]


def test_identify_command_response_recovers_gain_drift_and_lag_despite_outliers(simulated):
    episodes = [make_odometry_episode(i, **SLOW_GAIT) for i in range(4)]
    episodes[0].frames.motion[60:70] = -0.1
    axes = identify_command_response(
        simulated, [import_store("lab", episodes=episodes)], print
    ).axes
    assert [axis.gain for axis in axes] == pytest.approx(SLOW_GAIT["gain"], abs=0.03)
    assert [axis.drift for axis in axes] == pytest.approx(SLOW_GAIT["drift"], abs=0.01)
    assert [axis.lag for axis in axes] == pytest.approx([0.6] * 3, abs=0.15)


def test_unexcited_axis_stays_nominal_and_is_reported(simulated):
    logs = [
        import_store("a", excited_axes=(1, 0, 0), **SLOW_GAIT),
        import_store("b", excited_axes=(0, 0, 1), **SLOW_GAIT),
    ]
    messages = []
    response = identify_command_response(simulated, logs, messages.append)
    assert (response.forward.gain, response.turn.gain) == pytest.approx((0.6, 0.7), abs=0.03)
    assert response.left == AxisResponse()
    assert len(messages) == 1
    assert "left commands" in messages[0]


def test_zero_lateral_gain_is_accepted(simulated):
    response = identify_command_response(simulated, [import_store("lab", gain=(1, 0, 1))], print)
    assert response.left.gain == pytest.approx(0, abs=0.03)


def test_response_is_none_without_odometry_of_different_gait(simulated):
    for store in (
        import_store("nominal"),
        import_store("simulated", {"stages": {}}, **SLOW_GAIT),
        import_store("no_odometry", odometry_scale=None, **SLOW_GAIT),
        import_store("short", step_count=5, **SLOW_GAIT),
    ):
        assert identify_command_response(simulated, [store], print) is None
    import_store("slow", **SLOW_GAIT)
    assert (
        find_command_response(
            make_stage_context("slow"), small_models.make_world_model(kind="thesis")
        )
        is None
    )


@pytest.mark.parametrize(
    ("odometry_scale", "cause"),
    [
        ((1, -1, 1), "left .*gain -"),
        ((1000, 1000, 1), "forward .* times"),
        ((1, 1, 57.3), "turn .* 40 times"),
        ((0, 0, 0), "forward .* times"),
    ],
)
@pytest.mark.slow
def test_odometry_with_wrong_sign_or_unit_is_rejected(simulated, odometry_scale, cause):
    with pytest.raises(UserError, match=rf"lab\.zarr: .*{cause}"):
        identify_command_response(
            simulated, [import_store("lab", odometry_scale=odometry_scale, **SLOW_GAIT)], print
        )


def test_logs_of_different_robots_are_rejected(simulated):
    with pytest.raises(UserError, match=r"a\.zarr: .*forward .*b\.zarr"):
        identify_command_response(
            simulated, [import_store("a", **SLOW_GAIT), import_store("b")], print
        )


def test_load_training_data_converts_commands_to_nominal_gait(simulated):
    import_store("lab", **SLOW_GAIT)
    import_store("other", {"stages": {}})
    context, model = make_stage_context("lab", "other"), small_models.make_world_model()
    model.response = find_command_response(context, model)
    frames = load_training_data(context, model).replay.packed_frames
    assert abs(frames.command * MOTION_PER_COMMAND - frames.motion).max() < 0.012


def test_require_compatible_store_rejects_different_camera(simulated):
    def import_store_with_camera(position):
        parameters = {"camera.position": position, "camera.fov": 1.92}
        return import_store(
            "lab", {"stages": {"collect": {"parameters": parameters}}}, step_count=2
        )

    require_compatible_store(
        import_store_with_camera([0.08, -0.03, 1.23]), small_models.make_world_model()
    )
    with pytest.raises(ConfigError, match=r"lab\.zarr: .*camera\.position.*\[0, 0, 0\.5\]"):
        require_compatible_store(
            import_store_with_camera([0, 0, 0.5]), small_models.make_world_model()
        )


@pytest.mark.slow
def test_stages_propagate_command_response(simulated, capsys):
    write_store_manifest(
        Round("r1").manifest_path,
        [
            write_store(
                Round("r1").store_path, small_models.collect_sample_episodes(), {"stages": {}}
            )
        ],
    )
    import_store("lab", **SLOW_GAIT)
    first_context = make_stage_context(
        "lab",
        world_model={"updates": 2, "batch_size": 4, "window": 8, "recurrent_size": 24},
        policy={"updates": 1, "starts": 16, "decisions": 2, "route_cells": 0},
        later_rounds={"episodes": 1, "noise": 0.0},
    )
    train_world_model.run(first_context)
    train_policy.run(first_context)
    collect_on_policy.run(
        StageContext(first_context.params, second_round := Round("r2"), first_context.round, {})
    )

    response = load_policy(first_context.round.policy_path)[0].world.response
    assert f"gain {response.left.gain:.2f}" in capsys.readouterr().out
    assert (
        json.loads(first_context.round.metrics_path.read_text())["response"]
        == response.model_dump()
    )
    # The policy is nearly untrained, so the first effective commands consist of the drift.
    assert Store(second_round.store_path).read("frames/command")[3, 2] == pytest.approx(
        0.04, abs=0.015
    )
