import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from helpers.builders import make_scene
from latentnav.data.formats.minari import export_store
from latentnav.data.manifest import read_store_manifest
from latentnav.project.config.params_file import load_params
from latentnav.project.config.schema import Params
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.project.stages.collection import collect_episodes
from latentnav.project.stages.context import Round, StageContext
from latentnav.task.randomization import Perturbations
from latentnav.task.scenes.io import write_scenes
from latentnav.task.scripted_agents import GoalSeekingAgent
from latentnav.utils.exceptions import ConfigError

PARAMS = load_params(TEMPLATE_DIRECTORY / "params.yaml")


@pytest.fixture(autouse=True)
def _enter_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def collect_store(probability, perturbations=None, source="scenes/floor.jsonl"):
    """Collect eight short episodes in an empty scene, and return their store."""
    write_scenes(Path("scenes/floor.jsonl"), [make_scene(time_limit=3, flaws=perturbations)])
    settings = PARAMS.model_dump()
    settings["collect"]["scenes"] = {source: 1}
    settings["randomisation"]["sensors"] |= {"share": probability, "speckle": 0.1}
    context = StageContext(Params.parse(settings, "params.yaml"), Round("r1"), None, {})
    collect_episodes(context, GoalSeekingAgent, 8, {})
    (store,) = read_store_manifest(context.round.manifest_path)
    return store


@pytest.mark.parametrize(("probability", "expected_counts"), [(0, {0}), (0.5, range(1, 8))])
def test_collect_episodes_perturbs_a_fraction_of_episodes_and_stores_the_perturbations(
    probability, expected_counts
):
    store = collect_store(probability)
    episodes = list(store.iter_episodes())
    sampled = [episode.scene.flaws for episode in episodes if episode.scene.flaws]
    assert len(sampled) in expected_counts
    assert len(set(sampled)) == len(sampled)
    assert json.loads((store.path / "zarr.json").read_text())["attributes"]["version"] == 2
    for episode in episodes:
        speckle = (episode.scene.flaws or Perturbations()).speckle
        assert episode.frames.mask.mean() == pytest.approx(speckle, rel=0.3)


def test_collect_episodes_keeps_the_perturbations_of_a_scene():
    perturbations = Perturbations(holes=0.5)
    assert {episode.scene.flaws for episode in collect_store(1, perturbations).iter_episodes()} == {
        perturbations
    }


def test_generator_with_gait_perturbations_is_rejected():
    with pytest.raises(ConfigError, match=r"collect\.scenes\.rough: .*randomisation\.gait"):
        collect_store(0, source="rough")


def test_goal_noise_does_not_affect_exported_rewards():
    def export_rewards(perturbations):
        export_store(collect_store(0, perturbations), Path("out.hdf5"), PARAMS.reward)
        with h5py.File("out.hdf5") as file:
            return file["episode_0/rewards"][:]

    # The agent steers towards the observed goal, so more noise would change the trajectory.
    np.testing.assert_allclose(
        export_rewards(Perturbations(goal_noise=0.005)), export_rewards(None), atol=1e-3
    )
