"""Weighted sampling of training scenes from scene generators and scene files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from random import Random
from typing import Annotated

from pydantic import AfterValidator

from latentnav.task.scenes.io import read_scenes_with_locations
from latentnav.task.scenes.schema import Scene
from latentnav.task.scenes.suites import SUITES, generate_scene, validate_suite_name
from latentnav.utils.exceptions import ConfigError, FormatError

# dvc.yaml makes the .jsonl files in this directory dependencies of the collection stages.
SCENES_DIRECTORY = Path("scenes")
MAX_TRAINING_TIME_LIMIT = 120.0  # s; whole episodes are held in memory
# A perturbed gait would bias the learned ego-motion, and everything that is trained against it.
NOMINAL_GAIT_MESSAGE = (
    "training episodes must use the nominal gait, which randomisation.gait perturbs in imagination"
)


def _validate_scene_source(name: str) -> str:
    path = Path(name)
    if path.suffix == ".jsonl" and path.parent == SCENES_DIRECTORY:
        return name
    if not path.suffix and path.name == name:
        if SUITES[validate_suite_name(name)].sample_perturbations:
            raise ValueError(
                f"'{name}' has a perturbed gait; {NOMINAL_GAIT_MESSAGE}; choose another"
            )
        return name
    raise ValueError(
        f"DVC watches only the .jsonl files directly in {SCENES_DIRECTORY}/; put the scenes there, "
        f"and name them as in {SCENES_DIRECTORY}/{path.stem}.jsonl"
    )


SceneSource = Annotated[str, AfterValidator(_validate_scene_source)]
"""A suite name, or the path of a scene file relative to the project directory."""


class SceneSampler:
    """Samples training scenes. The constructor reads and validates each file with a nonzero weight.

    Args:
        weights: The relative sampling weight of each `SceneSource`.
        root: The project directory.
    """

    def __init__(self, weights: Mapping[str, float], root: Path) -> None:
        self._weights = {name: weight for name, weight in sorted(weights.items()) if weight}
        self._scenes_by_file = {
            name: _read_training_scenes(root / name) for name in self._weights if name not in SUITES
        }

    def sample_scenes(self, count: int, derive_seed: Callable[..., int]) -> list[Scene]:
        """Sample `count` scenes. `derive_seed` maps the labels of a random stream to its seed."""
        names, weights = zip(*self._weights.items(), strict=True)
        sources = Random(derive_seed("suites")).choices(names, weights, k=count)
        return [
            self._sample_scene(source, derive_seed("scene", i)) for i, source in enumerate(sources)
        ]

    def _sample_scene(self, source: str, seed: int) -> Scene:
        if source in self._scenes_by_file:
            return Random(seed).choice(self._scenes_by_file[source])
        return generate_scene(source, seed)


def _read_training_scenes(path: Path) -> list[Scene]:
    if not path.is_file():
        raise ConfigError(f"{path}: no such file; add it, or drop it from collect.scenes")
    return [
        _prepare_training_scene(scene, location)
        for scene, location in read_scenes_with_locations(path)
    ]


def _prepare_training_scene(scene: Scene, location: str) -> Scene:
    """Validate a scene for training, and cap its time limit.

    The world models assume that the goal is stationary and that reaching it ends the episode.
    """
    if scene.goal_path:
        raise FormatError(f"{location}: goal_path: training needs a stationary goal; remove it")
    if scene.goal_radius == 0:
        raise FormatError(
            f"{location}: goal_radius: training needs a goal to arrive at; raise it above 0"
        )
    if scene.flaws and (keys := scene.flaws.get_perturbed_gait_keys()):
        raise FormatError(f"{location}: flaws.{keys[0]}: {NOMINAL_GAIT_MESSAGE}; remove it")
    return scene.model_copy(update={"time_limit": min(scene.time_limit, MAX_TRAINING_TIME_LIMIT)})
