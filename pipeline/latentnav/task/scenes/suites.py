"""The registry of suites: named, seeded scene generators.

In every generated scene, the robot starts at the origin and faces along +x.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator
from pydantic import AfterValidator

from latentnav.task.randomization import Perturbations
from latentnav.task.scenes.generators.clutter import (
    CROWD_TIME_LIMIT,
    generate_crowd_layout,
    generate_low_layout,
    generate_pillars_layout,
    generate_thicket_layout,
)
from latentnav.task.scenes.generators.evaluation import (
    MOVING_TIME_LIMIT,
    generate_clutter_layout,
    generate_moving_layout,
    generate_thesis_layout,
    generate_traps_layout,
)
from latentnav.task.scenes.generators.indoor import (
    generate_corridors_layout,
    generate_doorways_layout,
    generate_rooms_layout,
)
from latentnav.task.scenes.generators.primitives import (
    ORIGIN,
    PASSAGE_RADIUS,
    PASSAGE_SPEED,
    Obstacles,
    has_endpoint_clearance,
    sample_point_in_annulus,
)
from latentnav.task.scenes.geometry import compute_path_length, find_shortest_path, pack_obstacles
from latentnav.task.scenes.schema import Point, Scene
from latentnav.utils.exceptions import ConfigError
from latentnav.utils.schema import format_unknown_choice

GOAL_RADIUS = 0.4  # m


class Suite(NamedTuple):
    """The definition of a scene generator.

    Attributes:
        generate_layout: Generates the obstacles for a goal, or returns None to reject that goal.
        time_limit: The episode's time limit in s.
        passage_radius: The radius in m of a disc that must be able to reach the goal in time.
        sample_perturbations: Samples the robot's perturbations. None means the nominal robot.
    """

    generate_layout: Callable[[Generator, Point], Obstacles | None]
    time_limit: float
    passage_radius: float = PASSAGE_RADIUS
    sample_perturbations: Callable[[Generator], Perturbations] | None = None


def sample_rough_perturbations(rng: Generator) -> Perturbations:
    """Sample the perturbations of the `rough` suite.

    On the biped, the drift is 0.01 m/s in a random direction and 0.02 rad/s to a random side.
    """
    direction, turn_sign = rng.uniform(0, math.tau), rng.choice((-1, 1))
    drift = (0.022 * math.cos(direction), 0.054 * math.sin(direction), 0.026 * float(turn_sign))
    return Perturbations(
        gain=(0.85, 0.4, 0.85), lag=0.6, drift=drift, speckle=0.002, goal_noise=0.05
    )


SUITES = {
    "thesis": Suite(partial(generate_thesis_layout, blocking_probability=0.2), 60),
    "blocked": Suite(partial(generate_thesis_layout, blocking_probability=1.0), 60),
    "clutter": Suite(generate_clutter_layout, 90),
    "traps": Suite(generate_traps_layout, 120),
    "moving": Suite(generate_moving_layout, MOVING_TIME_LIMIT),
    "rough": Suite(
        partial(generate_thesis_layout, blocking_probability=1.0),
        60,
        sample_perturbations=sample_rough_perturbations,
    ),
    "pillars": Suite(generate_pillars_layout, 90),
    "low": Suite(generate_low_layout, 90),
    "thicket": Suite(generate_thicket_layout, 100, passage_radius=0.36),
    "corridors": Suite(generate_corridors_layout, 120),
    "doorways": Suite(generate_doorways_layout, 120),
    "rooms": Suite(generate_rooms_layout, 120),
    "crowd": Suite(generate_crowd_layout, CROWD_TIME_LIMIT),
}


def validate_suite_name(name: str) -> str:
    """Return `name`, or raise `ConfigError` if it is not in `SUITES`."""
    if name not in SUITES:
        raise ConfigError(format_unknown_choice("suite", name, SUITES))
    return name


SuiteName = Annotated[str, AfterValidator(validate_suite_name)]


def generate_scene(name: str, seed: int, scene_id: str | None = None) -> Scene:
    """Generate a solvable scene of the suite `name` by rejection sampling.

    The scene's ID is `scene_id`, or "<name>-<seed>" by default.
    """
    suite, rng = SUITES[validate_suite_name(name)], np.random.default_rng(seed)
    while True:
        goal = sample_point_in_annulus(rng, ORIGIN, 4, 10)
        if (layout := suite.generate_layout(rng, goal)) is None:
            continue
        obstacles = tuple(obstacle for obstacle in layout if has_endpoint_clearance(obstacle, goal))
        path = find_shortest_path(pack_obstacles(obstacles), ORIGIN, goal, suite.passage_radius)
        if compute_path_length(path) <= PASSAGE_SPEED * suite.time_limit:
            return Scene(
                id=scene_id or f"{name}-{seed}",
                start=(*ORIGIN, 0.0),
                goal=goal,
                goal_radius=GOAL_RADIUS,
                time_limit=suite.time_limit,
                obstacles=obstacles,
                flaws=suite.sample_perturbations(rng) if suite.sample_perturbations else None,
            )
