from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from helpers.builders import make_box, make_cylinder
from helpers.kinematic_episodes import compute_final_belief, make_kinematic_episode
from helpers.small_models import (
    collect_sample_episodes,
    make_policy,
    make_sample_replay_buffer,
)
from helpers.stub_bundles import LIMITS
from latentnav.project.paths import PACKAGE_DIRECTORY
from latentnav.project.stages.export import check_onnx_parity, estimate_velocity_per_command
from latentnav.rl.export.onnx_export import export_onnx
from latentnav.runtime.navigator import UNOBSERVED, Navigator
from latentnav.task.types import MASK_SIZE, tree_flatten, tree_index
from latentnav.utils.exceptions import TrainingError
from latentnav.utils.io import hash_file, write_json

THESIS_OVERRIDES = {"kind": "thesis", "method": "dynamics"}


def make_randomized_policy(**overrides):
    policy = make_policy(**overrides)
    torch.nn.init.normal_(policy.actor.layers[-1].weight, std=0.5)
    if flow := getattr(policy.world, "flow", None):  # An untrained head predicts no motion.
        flow.whole[-1].bias.data = torch.tensor([-0.2, 0.4, -0.4])
    return policy


@pytest.fixture(scope="module")
def bundle_directory(tmp_path_factory):
    return write_bundle(make_randomized_policy(), tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="module")
def thesis_bundle_directory(tmp_path_factory):
    return write_bundle(
        make_randomized_policy(**THESIS_OVERRIDES), tmp_path_factory.mktemp("thesis_bundle")
    )


def write_bundle(policy, directory):
    export_onnx(policy, directory / "policy.onnx")
    checksums = {"policy.onnx": hash_file(directory / "policy.onnx")}
    manifest = {"format_version": 1, "checksums": checksums, "limits": LIMITS}
    write_json(directory / "manifest.json", manifest)
    return directory


def run_graph(bundle, episode):
    """Return the graph's belief after `episode`, by input name. Masks are passed unchanged."""
    session = onnxruntime.InferenceSession(bundle / "policy.onnx")
    inputs = {node.name: np.zeros(node.shape, np.float32) for node in session.get_inputs()}
    state_names = [node.name.removeprefix("next_") for node in session.get_outputs()]
    for step in range(episode.steps + 1):
        observation = tree_flatten(tree_index(episode.frames.observation, [step]))
        inputs |= {name: values.astype(np.float32) for name, values in observation.items()}
        inputs |= zip(state_names, session.run(None, inputs), strict=True)
    return {name: torch.from_numpy(inputs[name]) for name in state_names if name != "command"}


def create_episode_with_last_mask(left_value, right_value):
    """Return an episode with an obstacle on each side, and constant halves in its last mask."""
    episode = make_kinematic_episode(
        [make_cylinder(1.6, side, radius=0.15) for side in (0.6, -0.6)], [(0, 0, 0)] * 3
    )
    masks = episode.frames.mask.astype(np.float32)
    masks[-1] = np.repeat([left_value, right_value], MASK_SIZE // 2)
    return replace(episode, frames=episode.frames._replace(mask=masks))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("left_value", "right_value", "expected_sides"),
    [
        (UNOBSERVED, UNOBSERVED, {1, -1}),
        (UNOBSERVED, 0, {1}),
        (0, UNOBSERVED, {-1}),
        (0, 0, set()),
    ],
)
def test_graph_keeps_obstacles_under_unobserved_pixels_and_clears_them_under_floor(
    bundle_directory, left_value, right_value, expected_sides
):
    episode = create_episode_with_last_mask(left_value, right_value)
    belief = run_graph(bundle_directory, episode)
    points = belief["points"][belief["points"].any(-1)]
    assert set(points[:, 1].sign().tolist()) == expected_sides  # y is positive on the left
    expected = tree_flatten(compute_final_belief(make_randomized_policy().dynamics, episode))
    torch.testing.assert_close(belief, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_thesis_graph_reads_unobserved_pixels_as_floor(thesis_bundle_directory):
    unobserved, floor, obstacle = (
        run_graph(thesis_bundle_directory, create_episode_with_last_mask(left_value, 1))
        for left_value in (UNOBSERVED, 0, 1)
    )
    torch.testing.assert_close(unobserved, floor, rtol=0, atol=0)
    assert not torch.equal(obstacle["latent"], floor["latent"])


@pytest.mark.slow
def test_graph_matches_torch_over_full_episodes(bundle_directory):
    result = check_onnx_parity(
        make_randomized_policy(), bundle_directory, make_sample_replay_buffer()
    )
    assert result["steps"] == make_sample_replay_buffer().episode_lengths.sum()
    assert result["share_within_tolerance"] > 0.995


@pytest.mark.slow
def test_graph_belief_matches_torch(bundle_directory):
    policy, navigator = make_randomized_policy(), Navigator(bundle_directory)
    episode = make_kinematic_episode(
        [make_box(1.0, 0.1, (0.2, 0.8, 1))], np.linspace((0, 0, 0), (0.2, 0, 0.3), 24)
    )
    episode.frames.goal[:] = 3, 0.2
    for frame in (tree_index(episode.frames, step) for step in range(episode.steps + 1)):
        navigator.state["command"] = frame.command[None]
        navigator.step(frame.mask, frame.goal, frame.tilt)
    expected = tree_flatten(compute_final_belief(policy.dynamics, episode))
    assert all(values.any() for values in expected.values())
    actual = {name: torch.from_numpy(navigator.state[name]) for name in expected}
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_thesis_graph_matches_torch(thesis_bundle_directory):
    result = check_onnx_parity(
        make_randomized_policy(**THESIS_OVERRIDES),
        thesis_bundle_directory,
        make_sample_replay_buffer(),
    )
    assert result["largest_difference"] < 1e-5


@pytest.mark.slow
def test_check_onnx_parity_rejects_graph_with_different_motion_head(bundle_directory):
    modified_policy = make_randomized_policy()
    modified_policy.world.motion_head[-1].bias.data += 1
    with pytest.raises(TrainingError, match=r"\d% of steps"):
        check_onnx_parity(modified_policy, bundle_directory, make_sample_replay_buffer())


@pytest.mark.slow
def test_graph_contains_no_source_path(bundle_directory):
    assert str(PACKAGE_DIRECTORY).encode() not in (bundle_directory / "policy.onnx").read_bytes()


def test_estimate_velocity_per_command_uses_frames_before_first_contact():
    replay_buffer = make_sample_replay_buffer()
    motion = replay_buffer.packed_frames.command * [0.4, 0.2, 0.8] * 0.25
    for start, episode in zip(replay_buffer.episode_starts, collect_sample_episodes(), strict=True):
        if episode.frames.contact.any():
            motion[start + episode.frames.contact.argmax() : start + episode.steps + 1] = -1
    replay_buffer = replace(
        replay_buffer, packed_frames=replay_buffer.packed_frames._replace(motion=motion)
    )
    assert estimate_velocity_per_command(replay_buffer) == [0.4, 0.2, 0.8]
