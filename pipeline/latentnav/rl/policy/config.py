"""The `policy` section of params.yaml, which documents each key."""

from typing import Annotated, Literal

from pydantic import Field

from latentnav.utils.schema import (
    FiniteFloat,
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Schema,
)


class PolicyConfig(Schema):
    """Hyperparameters of the actor-critic. Comments give the standard term for a key."""

    method: Literal["clipped", "dynamics"]  # PPO or dynamics backpropagation
    updates: PositiveInt
    learning_rate: PositiveFloat
    last_rate_share: Fraction  # final learning rate ratio
    max_gradient: PositiveFloat  # maximum gradient norm
    hidden_size: PositiveInt
    actor_layers: PositiveInt
    critic_layers: PositiveInt
    starts: Annotated[PositiveInt, Field(ge=16)]  # rollouts per update
    decisions: PositiveInt  # imagination horizon
    hold: PositiveInt  # action repeat
    discount: Annotated[Fraction, Field(lt=1)]
    trace_decay: Fraction  # λ of TD(λ)
    first_noise: PositiveFloat  # initial action standard deviation
    last_noise: PositiveFloat  # final action standard deviation
    termination_weights: tuple[FiniteFloat, FiniteFloat]
    termination_threshold: Fraction
    route_cells: Annotated[NonNegativeInt, Field(le=256, multiple_of=2)]  # costmap size
    crossing_cost: NonNegativeFloat  # dynamic obstacle cost
    new_goal_share: Fraction  # goal resampling probability
    arrival_radius: PositiveFloat
    collision_power: PositiveFloat
