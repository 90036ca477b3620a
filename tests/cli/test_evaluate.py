import json
import os
from pathlib import Path

import pytest

OPEN_SCENE = {
    "id": "open",
    "start": [0, 0, 0],
    "goal": [2, 0],
    "goal_radius": 0.4,
    "time_limit": 30,
}
WALL = {"shape": "box", "position": [1, 0], "yaw": 0, "size": [0.3, 4, 1.5]}
SCENES = [
    OPEN_SCENE | {"obstacles": []},
    OPEN_SCENE | {"id": "short", "time_limit": 1, "obstacles": []},
    OPEN_SCENE | {"id": "walled", "obstacles": [WALL]},
]


@pytest.fixture(autouse=True)
def _write_scene_file(tmp_path):
    (tmp_path / "scenes.jsonl").write_text("".join(json.dumps(scene) + "\n" for scene in SCENES))


@pytest.fixture
def evaluate_blind(run_cli):
    def run_evaluation(*arguments):
        assert "clean success" in run_cli(
            "evaluate", "--policy=blind", "--json=out/a.json", *arguments
        )
        return json.loads(Path("out/a.json").read_bytes())

    return run_evaluation


def test_evaluate_runs_one_episode_per_scene(evaluate_blind):
    result = evaluate_blind("--scenes", "scenes.jsonl")
    assert set(result) == {"summary", "episodes"}
    arrived, timed_out, walled = result["episodes"]
    assert arrived.items() >= {"scene": "open", "outcome": "success", "contact": False}.items()
    assert timed_out.items() >= {"scene": "short", "outcome": "timeout", "steps": 4}.items()
    assert walled["contact"] is True
    assert walled["outcome"] in ("fall", "timeout")
    assert result["summary"]["clean_success"] == pytest.approx(1 / 3, abs=1e-4)


@pytest.mark.parametrize("episodes", [2, 4])
def test_evaluate_cycles_through_scenes_in_order(evaluate_blind, episodes):
    result = evaluate_blind("--scenes", "scenes.jsonl", "--episodes", episodes)
    names = [episode["scene"] for episode in result["episodes"]]
    assert names == ["open", "short", "walled", "open"][:episodes]


def test_seed_determines_suite_episodes(evaluate_blind):
    first, repeated, other = (
        evaluate_blind("--suite=thesis", "--episodes=2", "--seed", seed) for seed in (1, 1, 2)
    )
    assert first == repeated != other


def test_plot_option_writes_png(evaluate_blind):
    evaluate_blind("--scenes", "scenes.jsonl", "--episodes", 1, "--plot", "trajectories.png")
    assert Path("trajectories.png").read_bytes().startswith(b"\x89PNG")


def test_json_option_follows_symlink(evaluate_blind):
    Path("out").mkdir()
    Path("out/a.json").symlink_to("../target.json")
    result = evaluate_blind("--scenes", "scenes.jsonl", "--episodes", 1)
    assert json.loads(Path("target.json").read_bytes()) == result


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "models/bundle: no such bundle"),
        ("--policy blnd", "one of: blind"),
        ("--policy .", "manifest.json"),
        ("--policy blind --suite blockd", "did you mean 'blocked'?"),
        ("--policy blind --scenes absent.jsonl", "absent.jsonl: no such file"),
        ("--policy blind --scenes scenes.jsonl --suite thesis", "give only one"),
        (
            "--policy blind --scenes scenes.jsonl --json scenes.jsonl",
            "overwrite the input scenes.jsonl",
        ),
        ("--policy blind --json scenes.jsonl/a.json", "scenes.jsonl: Not a directory"),
        ("--policy blind --json pipe", "name a regular file"),
        ("--policy blind --plot trajectories.xyz", ".png"),
        ("--policy blind --episodes 0", "--episodes"),
    ],
)
def test_evaluate_rejects_invalid_input(run_failing_cli, arguments, message):
    os.mkfifo("pipe")
    assert message in run_failing_cli("evaluate", *arguments.split())
