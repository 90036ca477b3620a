"""Train the world model on the stores of all rounds so far, from the previous round's weights."""

import torch

from latentnav.project.stages.context import StageContext
from latentnav.project.stages.training_data import find_command_response, load_training_data
from latentnav.rl.world_model.factory import create_world_model, load_world_model, save_world_model
from latentnav.rl.world_model.metrics import compute_prediction_errors
from latentnav.rl.world_model.system_id import format_command_response
from latentnav.rl.world_model.trainer import WorldModelTrainer
from latentnav.task.command_response import serialize_response
from latentnav.utils.io import write_json


def run(context: StageContext) -> None:
    config, later_config = context.params.world_model, context.params.later_rounds
    torch.manual_seed(context.derive_seed("world weights"))
    if context.previous is None:
        model = create_world_model(config, context.params.camera.build())
        model.response = find_command_response(context, model)
        update_count, learning_rate = config.updates, config.learning_rate
    else:
        model, _ = load_world_model(context.previous.world_model_path)
        update_count = later_config.world_updates
        learning_rate = config.learning_rate * later_config.learning_rate_share

    if model.response:
        print(format_command_response(model.response))
    data = load_training_data(context, model)
    training, held_out = data.split_held_out()
    trainer = WorldModelTrainer(
        model, training, update_count, learning_rate, context.derive_seed("world updates")
    )
    curve = trainer.fit(context.params.training, "world model", context.get_scratch_directory())
    context.round.write_curve("world_model", curve)
    write_json(
        context.round.metrics_path,
        compute_prediction_errors(model, held_out) | serialize_response(model.response),
    )
    collection_provenance = data.simulated[-1].provenance["stages"]
    save_world_model(
        context.round.world_model_path, model, collection_provenance | context.provenance
    )
