"""Train each preset in a separate project, on one core each."""

import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from benchmarks.projects import retrain_project

from latentnav.utils.parallel.pool import get_worker_count

THESIS_PRESETS = ("thesis-a", "thesis-b", "thesis-c")
PRESETS = (*THESIS_PRESETS, "dreamer")
# The `evaluate` stage is shortened, because scoring.py evaluates the policies.
SET_OPTIONS = ("--set", "training.threads=1", "--set", "evaluate.episodes=5")


def train_presets(work_directory: Path) -> None:
    """Train `PRESETS`. A, B and C have the same first world model, which is trained once."""

    def train_from_shared(preset: str, shared: Future[None]) -> None:
        shared.result()
        shutil.copytree(work_directory / "shared", work_directory / preset)
        _retrain_preset(work_directory / preset, preset, "package", "predictions")

    with ThreadPoolExecutor(get_worker_count()) as pool:
        shared = pool.submit(_retrain_preset, work_directory / "shared", "thesis-a", "world_model")
        futures = [
            pool.submit(
                _retrain_preset, work_directory / "dreamer", "dreamer", "package", "predictions"
            )
        ]
        futures += [
            pool.submit(train_from_shared, preset, shared) for preset in reversed(THESIS_PRESETS)
        ]
    for future in futures:
        future.result()


def _retrain_preset(project: Path, preset: str, *stages: str) -> None:
    retrain_project(project, *stages, "--preset", preset, *SET_OPTIONS)
