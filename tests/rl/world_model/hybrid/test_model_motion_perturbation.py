import numpy as np
import pytest
import torch

from helpers.small_models import PARAMS, make_world_model
from latentnav.rl.world_model.hybrid.model import MotionPerturbation
from latentnav.sim.perturbations import PerturbationModel
from latentnav.task.randomization import Perturbations

RANGES = PARAMS.randomisation.gait


def test_step_matches_simulator_perturbation_model():
    perturbations = Perturbations(
        gain=(0.8, 0.4, 1.1), drift=(0.01, -0.02, 0.03), lag=0.6, latency=0.1
    )
    zero_motion = torch.zeros(1, 3)
    filter_weights = torch.tensor([[np.exp(-0.25 / 0.6)]]).float(), torch.tensor([[0.4]])
    perturbation = MotionPerturbation(
        torch.tensor([perturbations.gain]),
        torch.tensor([perturbations.drift]),
        *filter_weights,
        zero_motion,
        zero_motion,
    )
    simulator_model = PerturbationModel(perturbations, seed=0)
    for command in np.random.default_rng(0).uniform(-0.5, 0.5, (20, 3)).astype(np.float32):
        perturbation = perturbation.step(torch.from_numpy(command)[None])
        assert perturbation.motion[0].numpy() == pytest.approx(
            simulator_model.perturb_command(command), abs=1e-6
        )


def test_sample_from_ranges_perturbs_configured_fraction():
    torch.manual_seed(0)
    ranges = RANGES.model_copy(update={"share": 0.3, "left_gain": (0.2, 0.6), "turn_drift": 0.04})
    perturbation = MotionPerturbation.sample_from_ranges(ranges, torch.ones(2000, 3))
    is_perturbed = (perturbation.step(torch.full((2000, 3), 0.5)).motion != 0.5).any(-1)
    assert is_perturbed.float().mean() == pytest.approx(0.3, abs=0.03)
    assert torch.stack(perturbation.gain[is_perturbed, 1].aminmax()) == pytest.approx(
        [0.2, 0.6], abs=0.01
    )
    assert perturbation.drift[:, 2].abs().max() == pytest.approx(0.01, rel=0.02)  # rad per step


@torch.no_grad()
def test_randomize_gait_changes_pose_but_not_recurrent_state():
    model, command = make_world_model(), torch.full((4, 3), 0.3)
    start = model.create_start_state(model.create_initial_belief(4), torch.ones(4, 2), command)
    halved_gains = dict.fromkeys(("forward_gain", "left_gain", "turn_gain"), (0.5, 0.5))
    ranges = RANGES.model_copy(
        update=halved_gains | {"share": 1, "lag": 0, "latency": 0, "drift": 0, "turn_drift": 0}
    )
    nominal, perturbed = (
        model.imagine_step(state, command) for state in (start, model.randomize_gait(start, ranges))
    )
    torch.testing.assert_close(perturbed.relative_pose, nominal.relative_pose / 2)
    assert torch.equal(perturbed.recurrent, nominal.recurrent)
