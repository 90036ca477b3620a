from collections import Counter
from functools import partial
from random import Random

import pytest

from helpers.builders import make_box, make_scene
from latentnav.task.scenes.io import write_scenes
from latentnav.task.scenes.sampler import SceneSampler
from latentnav.task.scenes.suites import generate_scene
from latentnav.utils.exceptions import ConfigError, FormatError
from latentnav.utils.seeding import derive_seed

derive_test_seed = partial(derive_seed, 0)
LAB_PATH = "scenes/lab.jsonl"


def test_file_weight_is_independent_of_scene_count(tmp_path):
    write_scenes(tmp_path / LAB_PATH, [make_scene(id=name) for name in "abc"])
    write_scenes(tmp_path / "scenes/hall.jsonl", [make_scene(id="hall")])
    sampler = SceneSampler({LAB_PATH: 1.5, "scenes/hall.jsonl": 1.5, "thesis": 1}, tmp_path)
    sampled = sampler.sample_scenes(800, derive_test_seed)
    counts = Counter(scene.id.split("-")[0] for scene in sampled)
    assert counts == pytest.approx(
        {"a": 100, "b": 100, "c": 100, "hall": 300, "thesis": 200}, abs=40
    )
    assert sampler.sample_scenes(20, derive_test_seed) == sampled[:20]


def test_sampling_ignores_source_order_and_zero_weight_files(tmp_path):
    names = Random(derive_test_seed("suites")).choices(["blocked", "traps"], [1, 2], k=12)
    expected = [generate_scene(name, derive_test_seed("scene", i)) for i, name in enumerate(names)]
    assert (
        SceneSampler({"traps": 2, LAB_PATH: 0, "blocked": 1}, tmp_path).sample_scenes(
            12, derive_test_seed
        )
        == expected
    )


def test_sampler_caps_time_limit_and_preserves_other_fields(tmp_path):
    make_room = partial(make_scene, start=(9, 9, 1), goal_radius=1, obstacles=[make_box(5, 5)])
    write_scenes(tmp_path / LAB_PATH, [make_room(time_limit=30), make_room(time_limit=3000)])
    sampled = SceneSampler({LAB_PATH: 1}, tmp_path).sample_scenes(20, derive_test_seed)
    assert set(sampled) == {make_room(time_limit=30), make_room(time_limit=120)}


@pytest.mark.parametrize(
    ("scenes", "error_type", "cause"),
    [
        (None, ConfigError, "lab.jsonl: no such file.*collect.scenes"),
        ([], FormatError, "lab.jsonl: no scenes"),
        (
            [make_scene(), make_scene(obstacles=[make_box(0, 0)])],
            FormatError,
            "lab.jsonl, line 2: start",
        ),
        ([make_scene(), make_scene(goal_radius=0)], FormatError, "lab.jsonl, line 2: goal_radius"),
        (
            [make_scene(goal_path=[(0, 3, 0), (9, 4, 0)])],
            FormatError,
            "lab.jsonl, line 1: goal_path",
        ),
        (
            [make_scene(flaws={"holes": 0.1, "lag": 0.3})],
            FormatError,
            r"line 1: flaws\.lag: .*randomisation\.gait",
        ),
    ],
)
def test_sampler_rejects_invalid_file_regardless_of_weight(tmp_path, scenes, error_type, cause):
    if scenes is not None:
        write_scenes(tmp_path / LAB_PATH, scenes)
    with pytest.raises(error_type, match=cause):
        SceneSampler({LAB_PATH: 1e-9, "thesis": 1}, tmp_path)
