"""Schemas of the `world_model` and `training` sections of params.yaml, which documents each key."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool

from latentnav.utils.schema import (
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Schema,
)


class HybridModelConfig(Schema):
    """`world_model.surroundings`: the settings of the hybrid (learned and geometric) world model.

    `blind_share` is the open-loop fraction, `anchor` enables odometry correction, `remember` the
    obstacle memory and `flow` scene flow. `prior_weight` and `posterior_weight` weight the dynamics
    and representation terms of the KL loss.
    """

    blind_share: Fraction
    directions: Annotated[PositiveInt, Field(ge=8)]
    sectors: PositiveInt
    despeckle: StrictBool
    anchor: StrictBool
    remember: StrictBool
    flow: StrictBool
    latent_gain: NonNegativeFloat
    drift_weight: NonNegativeFloat
    sway_weight: NonNegativeFloat
    prior_weight: NonNegativeFloat
    posterior_weight: NonNegativeFloat


class ThesisModelConfig(Schema):
    """`world_model.thesis`: the settings of the thesis and Dreamer world models.

    `divergence_weight` is the weight of the KL loss.
    """

    channels: NonNegativeInt
    mask_labels: Annotated[PositiveInt, Field(le=255)]
    direct_scale: Annotated[list[PositiveFloat], Field(min_length=7, max_length=7)]
    direct_weight: NonNegativeFloat
    reward_weight: NonNegativeFloat
    termination_weight: NonNegativeFloat
    divergence_weight: NonNegativeFloat


class WorldModelConfig(Schema):
    """`world_model`: the model type (`kind`), network sizes and optimizer settings.

    `window` is the sequence length and `max_gradient` the maximum gradient norm. `recurrent_size`
    and `latent_size` are the sizes of the RSSM's deterministic and stochastic states.
    """

    kind: Literal["surroundings", "thesis", "dreamer"]
    updates: PositiveInt
    learning_rate: PositiveFloat
    one_cycle: StrictBool
    max_gradient: PositiveFloat
    batch_size: PositiveInt
    window: Annotated[PositiveInt, Field(ge=2)]
    recurrent_size: PositiveInt
    latent_size: PositiveInt
    hidden_size: Annotated[PositiveInt, Field(ge=2)]
    free_nats: NonNegativeFloat
    surroundings: HybridModelConfig
    thesis: ThesisModelConfig


class TrainingConfig(Schema):
    """`training`: the accelerator, the device count and the torch thread count of each process."""

    accelerator: Literal["auto", "cpu", "cuda"]
    devices: PositiveInt
    threads: PositiveInt
