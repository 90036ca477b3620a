import numpy as np
import pytest
import torch

from helpers import small_models
from helpers.builders import make_episode
from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.data.store import write_store
from latentnav.project.config.params_file import ParamsEditor
from latentnav.project.config.schema import Params
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.rl.modules.encoders import mask_to_channels
from latentnav.rl.policy.dynamics_backprop import DynamicsBackpropTrainer
from latentnav.rl.policy.policy import Policy
from latentnav.rl.policy.trainer import TrainingSchedule
from latentnav.rl.world_model.dreamer.loss import DreamerModelLoss
from latentnav.rl.world_model.factory import create_world_model
from latentnav.rl.world_model.filtering import to_tensors
from latentnav.rl.world_model.metrics import compute_prediction_errors
from latentnav.rl.world_model.trainer import WorldModelTrainer
from latentnav.task.types import tree_index
from latentnav.utils.yaml_loader import parse_yaml

RGB = np.random.default_rng(0).integers(256, size=(61, 64, 64, 3))
OBSERVATION = to_tensors(tree_index(make_episode(60, rgb=RGB).frames.observation, [0]), "cpu")


def load_preset(name):
    editor = ParamsEditor(TEMPLATE_DIRECTORY / "params.yaml")
    editor.apply_preset(name)
    return Params.parse(parse_yaml(editor.get_text(), name), name)


def make_thesis_model(**changes):
    thesis = small_models.PARAMS.world_model.thesis.model_copy(update=changes)
    return small_models.make_world_model(kind="thesis", thesis=thesis)


def affects_latent(model, field, frame=OBSERVATION, factor=0):
    modified_frame = frame._replace(**{field: getattr(frame, field) * factor})
    first, second = (
        model.observe(model.create_initial_belief(1), f).latent for f in (frame, modified_frame)
    )
    return not first.equal(second)


@pytest.mark.parametrize(
    ("kind", "expected_fields"), [("thesis", ["mask", "goal", "tilt"]), ("dreamer", ["rgb"])]
)
def test_latent_depends_only_on_model_inputs(kind, expected_fields):
    model = small_models.make_world_model(kind=kind)
    assert [
        f for f in ("mask", "goal", "tilt", "rgb") if affects_latent(model, f)
    ] == expected_fields


def test_mask_to_channels_maps_higher_labels_to_last_channel():
    channels = mask_to_channels(torch.tensor([[0, 1, 2, 255]], dtype=torch.uint8), 2)
    assert channels.tolist() == [[[0, 1, 0, 0]], [[0, 0, 1, 1]]]
    assert affects_latent(make_thesis_model(mask_labels=2), "mask", factor=2)
    assert not affects_latent(make_thesis_model(mask_labels=1), "mask", factor=2)


@pytest.mark.parametrize(("free_nats", "prior_has_gradient"), [(0.0, True), (1e3, False)])
def test_free_nats_block_only_prior_gradient(free_nats, prior_has_gradient):
    model = small_models.make_world_model(kind="thesis", free_nats=free_nats)
    losses = DreamerModelLoss(model, small_models.make_sample_replay_buffer(), 1)(
        0, np.random.default_rng(0)
    )
    sum(losses.values()).backward()
    modules_without_gradient = {
        name.split(".")[1] for name, weight in model.named_parameters() if not weight.grad.any()
    }
    assert modules_without_gradient == (set() if prior_has_gradient else {"prior_head"})


@pytest.mark.slow
def test_training_reduces_one_step_errors():
    model, replay_buffer = make_thesis_model(), small_models.make_sample_replay_buffer()
    before = compute_prediction_errors(model, replay_buffer)["one_step"]
    WorldModelTrainer(model, replay_buffer, 200, 1e-2, seed=0).fit(
        small_models.SINGLE_THREAD_CONFIG, ""
    )
    after = compute_prediction_errors(model, replay_buffer)["one_step"]
    for name in ("image", "distance_m", "forward", "reward", "failure", "success"):
        assert after[name] < 0.7 * before[name], name


def test_exact_networks_have_appendix_b_shapes():
    params = load_preset("thesis-a-exact")
    model = create_world_model(params.world_model, params.camera.build())
    assert model.encoder(model.preprocess_image(OBSERVATION)).shape == (1, 1024)
    assert model.decoder(torch.zeros(1, 200 + 30)).shape == (1, 1, 64, 64)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["thesis-c-exact", "dreamer-exact"])
def test_exact_presets_train(name, tmp_path):
    """Use the exact networks, sequence length and horizon, with smaller batches for speed."""
    params, store = (
        load_preset(name),
        write_store(tmp_path / "a.zarr", [make_episode(60, rgb=RGB)], {}),
    )
    replay_buffer = ReplayBuffer.from_stores([store])
    replay_buffer.packed_frames.tilt[:], replay_buffer.packed_frames.clearance[:] = 0, 1
    torch.manual_seed(0)
    world_model = create_world_model(
        params.world_model.model_copy(update={"batch_size": 4}), params.camera.build()
    )
    learning_rate = params.world_model.learning_rate
    curve = WorldModelTrainer(world_model, replay_buffer, 4, learning_rate, seed=0).fit(
        small_models.SINGLE_THREAD_CONFIG, ""
    )
    assert curve[-1]["loss"] < curve[0]["loss"]

    policy = Policy(world_model, params.policy.model_copy(update={"starts": 200}))
    schedule = TrainingSchedule(3, params.policy.learning_rate, params.policy.first_noise)
    DynamicsBackpropTrainer(policy, replay_buffer, params.reward, schedule, seed=0).fit(
        small_models.SINGLE_THREAD_CONFIG, ""
    )
    assert policy.actor(torch.zeros(world_model.feature_size)).all()


@pytest.mark.parametrize("kind", ["thesis", "dreamer"])
def test_observe_treats_unobserved_pixels_as_floor(kind):
    model, mask = small_models.make_world_model(kind=kind), OBSERVATION.mask.float()
    assert not mask.all()
    expected, actual = (
        model.observe(
            model.create_initial_belief(1), OBSERVATION._replace(mask=mask.where(mask > 0, value))
        )
        for value in (0, -1)
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
