"""Train the actor and critic in this round's world model, from the previous round's weights."""

import torch

from latentnav.project.stages.context import StageContext
from latentnav.project.stages.training_data import load_training_data
from latentnav.rl.policy.dynamics_backprop import DynamicsBackpropTrainer
from latentnav.rl.policy.policy import Policy, load_policy, save_policy
from latentnav.rl.policy.ppo import PPOTrainer
from latentnav.rl.policy.trainer import PolicyTrainer, TrainingSchedule
from latentnav.rl.world_model.factory import load_world_model

POLICY_TRAINERS: dict[str, type[PolicyTrainer]] = {
    "clipped": PPOTrainer,
    "dynamics": DynamicsBackpropTrainer,
}


def run(context: StageContext) -> None:
    config, later_config = context.params.policy, context.params.later_rounds
    gait_randomization = context.params.randomisation.gait
    world_model, provenance = load_world_model(context.round.world_model_path)
    replay_buffer = load_training_data(context, world_model).replay
    torch.manual_seed(context.derive_seed("policy weights"))
    if context.previous is None:
        policy = Policy(world_model, config)
        schedule = TrainingSchedule(
            config.updates, config.learning_rate, config.first_noise, gait_randomization
        )
    else:
        policy, _ = load_policy(context.previous.policy_path)
        policy.world = world_model
        learning_rate = config.learning_rate * later_config.learning_rate_share
        schedule = TrainingSchedule(
            later_config.policy_updates,
            learning_rate,
            later_config.policy_noise,
            gait_randomization,
        )

    trainer_class = POLICY_TRAINERS[policy.config.method]
    trainer = trainer_class(
        policy,
        replay_buffer,
        context.params.reward,
        schedule,
        context.derive_seed("policy updates"),
    )
    context.round.write_curve(
        "policy", trainer.fit(context.params.training, "policy", context.get_scratch_directory())
    )
    save_policy(context.round.policy_path, policy, provenance | context.provenance)
