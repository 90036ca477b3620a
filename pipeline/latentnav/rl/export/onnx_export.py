"""ONNX export of the policy's control step, and its parity check against PyTorch."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from latentnav.rl.export.onnx_passes import ONNX_TRANSLATIONS, simplify_onnx_graph
from latentnav.rl.policy.policy import Policy
from latentnav.rl.world_model.filtering import to_tensors
from latentnav.task.types import FIELDS, Observation, tree_flatten, tree_index, tree_map

ONNX_OPSET = 18


class _FlatPolicy(nn.Module):
    """Wraps a policy so that its inputs and outputs are flat tensors."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self._belief_structure = policy.dynamics.create_initial_belief(1)

    def forward(
        self, mask: Tensor, goal: Tensor, tilt: Tensor, command: Tensor, belief: list[Tensor]
    ) -> tuple[Tensor, ...]:
        observation, belief_fields = Observation(mask, command, goal, tilt), iter(belief)
        command, next_belief = self.policy(
            observation, tree_map(lambda _: next(belief_fields), self._belief_structure)
        )
        return command, *tree_flatten(next_belief).values()


def export_onnx(policy: Policy, path: Path) -> None:
    """Write `policy.forward` for a batch size of 1 to `path` as an ONNX graph.

    The inputs are `mask`, `goal`, `tilt` and the recurrent state: `command` and each belief field.
    Each state input `<name>` has an output `next_<name>`.
    """
    belief = tree_flatten(policy.dynamics.create_initial_belief(1))
    observation_names, state_names = ("mask", "goal", "tilt"), ("command", *belief)
    # Use a separate tensor for each input, because the exporter merges aliased inputs.
    example_inputs = [
        torch.zeros(1, *getattr(FIELDS, name).shape) for name in (*observation_names, "command")
    ]
    for logger_name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            _FlatPolicy(policy).eval(),
            (*example_inputs, list(belief.values())),
            input_names=[*observation_names, *state_names],
            output_names=[f"next_{name}" for name in state_names],
            opset_version=ONNX_OPSET,
            custom_translation_table=ONNX_TRANSLATIONS,
            verbose=False,
        )
    if program is None:
        raise RuntimeError("torch.onnx.export returned no program")
    simplify_onnx_graph(program.model)
    ClearMetadataAndDocStringPass()(program.model)  # The metadata contains absolute source paths.
    program.save(path, external_data=False)


@torch.no_grad()
def compute_command_differences(
    policy: Policy,
    compute_command: Callable[[Observation[np.ndarray]], np.ndarray],
    observations: Observation[np.ndarray],
) -> np.ndarray:
    """Compare the commands of `policy` and another implementation over one episode.

    Each of the two carries its own belief from the first frame to the last.

    Args:
        policy: The reference policy, on the CPU.
        compute_command: A stateful function from one unbatched observation to a (3,) command.
        observations: The episode's observations, with leading dimension T.

    Returns:
        The (T,) maximum absolute difference between the commands at each step.
    """
    belief, differences = policy.dynamics.create_initial_belief(1), []
    for step in range(len(observations.mask)):
        command, belief = policy(
            to_tensors(tree_index(observations, [step]), policy.world.device), belief
        )
        differences.append(
            abs(command[0].numpy() - compute_command(tree_index(observations, step))).max()
        )
    return np.array(differences)
