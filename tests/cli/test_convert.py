import shutil
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

from helpers.builders import make_box, make_episode, make_logged_episode, make_scene
from helpers.dataset_files import (
    make_arc_episode,
    make_dreamer_arrays,
    make_flat_d4rl_arrays,
    make_foreign_episode,
    save_arrays,
)
from latentnav.data import store as store_module
from latentnav.data import writer
from latentnav.data.store import Store, write_store
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.task.types import Episode, Outcome, tree_stack

EPISODES = [make_foreign_episode(2, 0, Outcome.FALL), make_foreign_episode(1, 1)]


@pytest.fixture(autouse=True)
def _create_minimal_project(tmp_path):
    (tmp_path / "pipeline/latentnav").mkdir(parents=True)
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(TEMPLATE_DIRECTORY / name, tmp_path)


@pytest.fixture(scope="module")
def logged_store(tmp_path_factory):
    episodes = [
        make_logged_episode(3, extra_fields=["pose"]),
        make_logged_episode(0, 1, extra_fields=["pose"]),
    ]
    return write_store(tmp_path_factory.mktemp("store") / "log.zarr", episodes, {"agent": "Ann"})


def open_imported_store(name):
    return Store(Path(f"datasets/imported/{name}.zarr"))


def test_single_file_round_trip_keeps_hash_and_provenance(run_cli, logged_store):
    run_cli("data", "export", logged_store.path, "my log.hdf5")
    assert "lacks goal, motion" in run_cli("data", "import", "my log.hdf5")
    imported_store = open_imported_store("my-log")
    assert (imported_store.sha256, imported_store.provenance["agent"]) == (
        logged_store.sha256,
        "Ann",
    )
    assert imported_store.provenance["imported"]["files"][0]["name"] == "my log.hdf5"


@pytest.mark.slow
@pytest.mark.parametrize("label", [1, 255])
def test_minari_loads_export_and_round_trip_is_lossless(run_cli, tmp_path, monkeypatch, label):
    import minari

    rng = np.random.default_rng(0)
    episodes = [
        make_episode(
            steps,
            seed,
            outcome,
            mask=rng.integers(2, size=(steps + 1, 64, 64)) * label,
            rgb=rng.integers(256, size=(steps + 1, 64, 64, 3)),
        )
        for seed, (steps, outcome) in enumerate(
            (step_count, outcome) for step_count in (3, 1, 0, 2) for outcome in Outcome
        )
    ]
    store = write_store(Path("datasets/r1.zarr"), episodes, {})
    run_cli("data", "export", "r1", "minari_root/episodes-v1")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari_root"))
    dataset = minari.load_dataset("episodes-v1")
    assert (dataset.total_episodes, dataset.total_steps, dataset.spec.version) == (12, 18, 1)
    for expected, actual in zip(episodes, dataset, strict=True):
        np.testing.assert_equal(actual.observations, expected.frames.observation._asdict())
        assert {
            name: rows[0] for name, rows in actual.observations.items()
        } in dataset.observation_space
        assert all(action in dataset.action_space for action in actual.actions)
        assert len(actual.rewards) == expected.steps
    run_cli("data", "import", "minari_root/episodes-v1/data/metadata.json")
    assert open_imported_store("episodes-v1").sha256 == store.sha256


@pytest.mark.slow
def test_export_matches_env_steps_and_import_reads_minari_storage(run_cli, tmp_path):
    from gymnasium.spaces import Box
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    from latentnav.envs.navigation import NavigationEnv

    env, episodes, expected = NavigationEnv(), [], []
    for overrides in ({"goal": (0.7, 0)}, {"time_limit": 1}):
        env.reset(seed=0, options={"scene": make_scene(obstacles=(make_box(2, 0.4),), **overrides)})
        frames, steps, action = [env.simulator.frame], [], np.array([1, 0, 0.1], np.float32)
        while not env.simulator.outcome:
            steps.append((action, *env.step(action)[1:4]))
            frames.append(env.simulator.frame)
        episodes.append(Episode(env.simulator.scene, tree_stack(frames), env.simulator.outcome))
        names = ("actions", "rewards", "terminations", "truncations")
        expected.append(dict(zip(names, map(np.array, zip(*steps, strict=True)), strict=True)))
    assert [episode.outcome for episode in episodes] == ["success", "timeout"]
    run_cli("data", "export", write_store(Path("a.zarr"), episodes, {}).path, "a.h5")
    with h5py.File("a.h5") as file:
        for group, arrays in zip(file.values(), expected, strict=True):
            for name, rows in arrays.items():
                np.testing.assert_allclose(group[name][:].astype(float), rows, atol=1e-5)

    env.observation_space["mask"] = Box(0, 255, (64, 64), np.uint8)  # which Minari saves as JPEG
    storage = MinariStorage.new(tmp_path / "theirs", env.observation_space, env.action_space)
    for episode, arrays in zip(episodes, expected, strict=True):
        observations = {name: getattr(episode.frames, name) for name in env.observation_space}
        storage.update_episodes(
            [
                EpisodeBuffer(
                    observations=observations | {"mask": observations["mask"] * 255}, **arrays
                )
            ]
        )
    run_cli("data", "import", "theirs", "--actions", "normalised")
    for before, after in zip(episodes, open_imported_store("theirs").episodes(), strict=True):
        assert after.outcome == before.outcome
        np.testing.assert_equal(after.frames.observation, before.frames.observation)


@pytest.mark.slow
def test_export_and_import_use_bounded_memory(run_cli, monkeypatch):
    for module in (store_module, writer):
        monkeypatch.setattr(module, "SHARD_ROWS", 1024)
    write_store(Path("datasets/r1.zarr"), [make_foreign_episode(511)] * 24, {})
    tracemalloc.start()
    try:
        run_cli("data", "export", "r1", "out")
        run_cli("data", "import", "out")
        assert tracemalloc.get_traced_memory()[1] < 0.8 * 24 * 512 * 64 * 64
    finally:
        tracemalloc.stop()


def test_import_lists_missing_and_available_fields(run_failing_cli):
    arrays = {"observations": np.zeros((9, 17)), "actions": np.zeros((9, 6), "f4"), "note": "hi"}
    message = run_failing_cli("data", "import", save_arrays(Path("cheetah.hdf5"), arrays))
    assert "cheetah.hdf5 lacks mask, command, tilt;" in message
    assert "It has actions (9×6 float32), observations (9×17 float64)." in message
    assert not Path("datasets").exists()


def test_import_replaces_store_only_with_force_and_valid_input(run_cli, run_failing_cli):
    arrays = make_flat_d4rl_arrays(EPISODES)
    run_cli("data", "import", save_arrays(Path("a.h5"), arrays))
    before = open_imported_store("a").sha256
    assert "--force" in run_failing_cli("data", "import", "a.h5")
    arrays["observations/tilt"][2, 0] = np.nan
    message = run_failing_cli("data", "import", save_arrays(Path("a.h5"), arrays), "--force")
    assert "a.h5: episode 1 (from row 2): observations/tilt is NaN" in message
    assert [path.name for path in Path("datasets/imported").iterdir()] == ["a.zarr"]
    assert open_imported_store("a").sha256 == before


def test_import_reads_duplicate_file_once(run_cli):
    run_cli("data", "import", save_arrays(Path("a.npz"), make_dreamer_arrays(EPISODES[1])), ".")
    assert open_imported_store("a").summary["episodes"] == 1


def test_import_applies_and_records_conversion_options(run_cli, run_failing_cli):
    episode = make_arc_episode(10, rate=8)
    arrays = make_dreamer_arrays(episode) | {"tilt": np.degrees(episode.frames.tilt)}
    save_arrays(Path("a.npz"), arrays | {"command": 2 * episode.frames.command})
    assert "--angles degrees" in run_failing_cli("data", "import", "a.npz")
    assert not Path("datasets/imported/a.zarr").exists()
    options = "--angles radians --angles tilt=degrees --command-scale 2 2 2 --rate 8"
    run_cli(
        "data", "import", "a.npz", *options.split(), "--goal-format", "polar", "--split-at-jumps"
    )
    (actual,) = open_imported_store("a").episodes()
    np.testing.assert_allclose(actual.frames.tilt, episode.frames.tilt[::2], atol=1e-6)
    np.testing.assert_allclose(actual.frames.command, episode.frames.command[::2], atol=1e-6)
    assert open_imported_store("a").provenance["imported"]["options"]["rate"] == 8
    assert "a: ok" in run_cli("data", "verify")


def test_store_with_pose_jump_fails_verify_until_split(run_cli, run_failing_cli):
    episode = make_arc_episode(10)
    episode.frames.pose[6:, 0] += 3
    store = write_store(Path("old.zarr"), [episode], {})
    assert "old.zarr: episode 0, frame 6: pose jumps by 3.1 m" in run_failing_cli(
        "data", "verify", store.path
    )
    run_cli("data", "export", store.path, "old.h5")
    run_cli("data", "import", "old.h5", "--split-at-jumps")
    assert "old: ok, 2 episodes, 9 steps" in run_cli("data", "verify")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.h5 --name ../r1", "use only letters"),
        ("a.h5 --name linked --force", "the pipeline's own stores"),
        ("a.h5 --name mine --force", "earlier store"),
        ("a.h5 --angles goal=grads", "unknown unit"),
        ("a.h5 --angles mask=degrees", "unknown field"),
        ("a.h5 --angles degrees --angles radians", "conflicts"),
        ("a.h5 --map mask", "give FIELD=NAME"),
        ("a.h5 --map mask=a --map mask=b", "mapped twice"),
        ("a.h5 b.npz", "b.npz: Dreamer, but a.h5 is D4RL-style"),
        ("empty.h5", "holds no episodes"),
        ("typo.h5", "no such file"),
        ("pipeline", "holds no dataset"),
        ("params.yaml", "not in a format"),
    ],
)
def test_import_rejects_invalid_arguments(run_failing_cli, arguments, cause):
    arrays = make_flat_d4rl_arrays(EPISODES)
    save_arrays(Path("a.h5"), arrays)
    save_arrays(Path("empty.h5"), {name: rows[:0] for name, rows in arrays.items()})
    save_arrays(Path("b.npz"), {"mask": arrays["observations/mask"]})
    Path("datasets/imported/mine.zarr").mkdir(parents=True)
    Path("datasets/imported/mine.zarr/notes.txt").touch()
    Path("datasets/imported/linked.zarr").symlink_to("../r1.zarr")
    assert cause in run_failing_cli("data", "import", *arguments.split())


def test_export_replaces_only_earlier_export_and_requires_force(
    run_cli, run_failing_cli, logged_store
):
    command = ("data", "export", logged_store.path)
    run_cli(*command, "out")
    assert "--force" in run_failing_cli(*command, "out")
    run_cli(*command, "out", "--force")
    Path("out/notes.txt").touch()
    assert "earlier export" in run_failing_cli(*command, "out", "--force")
    assert "is a file" in run_failing_cli(*command, "params.yaml", "--force")
    assert "reserved for stores" in run_failing_cli(*command, logged_store.path / "out")


def test_export_rejects_damaged_store(run_failing_cli, logged_store):
    copy = shutil.copytree(logged_store.path, Path("copy.zarr"))
    shutil.rmtree(copy / "frames/mask/c")
    assert "frames/mask does not match" in run_failing_cli("data", "export", copy, "out")
    assert not Path("out").exists()
