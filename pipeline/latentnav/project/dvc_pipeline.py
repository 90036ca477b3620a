"""Access to the project's DVC pipeline: its stages, their staleness, and `dvc repro`."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from functools import lru_cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from dvc.dependency import ParamsDependency
from dvc.exceptions import DvcException
from dvc.lock import LockError
from dvc.repo import Repo
from dvc.scm import SCMError
from dvc.stage import PipelineStage
from dvc.utils.serialize import load_yaml

from latentnav.project.bundle.replacement import read_bundle_scores
from latentnav.project.config.params_file import flatten_mapping
from latentnav.project.stages.context import BUNDLE_DIRECTORY
from latentnav.utils.exceptions import ConfigError, OutputError, TrainingError
from latentnav.utils.io import list_files
from latentnav.utils.parallel.supervisor import run_supervised

PARAMS_FILENAME = "params.yaml"
MAX_LISTED_FILES = 6  # an upgrade changes about a hundred source files of each stage


class Stage(NamedTuple):
    """A stage as dvc.yaml declares it, with paths relative to the project."""

    upstream: list[str]
    inputs: list[Path]
    metrics: list[Path]
    parameters: dict[str, Any]  # current values by dotted key


@contextmanager
def open_repository(root: Path, **options: bool) -> Iterator[Repo]:
    """Yield the DVC repository in `root`, and convert DVC's exceptions to `UserError`."""
    try:
        with Repo(str(root), **options) as repo:
            yield repo
    except LockError:
        raise OutputError(
            f"{root}: DVC is running in this project; wait for it or end it"
        ) from None
    except SCMError as error:
        raise ConfigError(
            f"{error}; run 'git init' or 'dvc config --local core.no_scm true'"
        ) from None
    except DvcException as error:
        raise ConfigError(" ".join(str(error).split())) from None


@contextmanager
def acquire_dvc_lock(root: Path) -> Iterator[None]:
    """Hold the repository lock, which `dvc repro` holds between stages."""
    with open_repository(root) as repo, repo.lock:
        yield


def read_stages(root: Path, params_text: str | None = None) -> dict[str, Stage]:
    """Return the stages by name in topological order.

    Args:
        root: The project directory.
        params_text: Text to use instead of the content of params.yaml.
    """
    params = (root / PARAMS_FILENAME).read_bytes() if params_text is None else params_text.encode()
    return _parse_stages((root / "dvc.yaml").read_bytes(), params)


@lru_cache(1)  # a running stage calls this several times, and DVC parses slowly
def _parse_stages(dvc_yaml: bytes, params: bytes) -> dict[str, Stage]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        Path(temporary_directory, "dvc.yaml").write_bytes(dvc_yaml)
        Path(temporary_directory, PARAMS_FILENAME).write_bytes(params)
        with open_repository(Path(temporary_directory), uninitialized=True) as repo:
            graph = repo.index.graph
            values = dict(flatten_mapping(load_yaml(Path(temporary_directory, PARAMS_FILENAME))))
            parents = {stage: list(graph.successors(stage)) for stage in graph}
            order = TopologicalSorter(parents).static_order()
            return {stage.name: _describe_stage(stage, parents[stage], values) for stage in order}


def _describe_stage(
    stage: PipelineStage, upstream: list[PipelineStage], values: dict[str, Any]
) -> Stage:
    sections = [f"{key}." for dep in _get_params_dependencies(stage) for key in dep.params]
    return Stage(
        upstream=[parent.name for parent in upstream],
        inputs=[
            Path(dep.def_path) for dep in stage.deps if dep not in _get_params_dependencies(stage)
        ],
        metrics=[Path(out.def_path) for out in stage.outs if out.metric],
        parameters={k: v for s in sections for k, v in values.items() if f"{k}.".startswith(s)},
    )


def _get_params_dependencies(stage: PipelineStage) -> list[ParamsDependency]:
    return [dep for dep in stage.params if Path(dep.fs_path).name == PARAMS_FILENAME]


def find_stale_stages(root: Path, stages: dict[str, Stage]) -> dict[str, list[str]]:
    """Return the reasons why each stage would run. The list is empty if it is up to date."""
    reasons: dict[str, list[str]] = {}
    # DVC reports stage names and paths relative to the working directory.
    with open_repository(root) as repo, repo.lock, chdir(repo.root_dir):
        completed_stages = {
            s.addressing: s for s in repo.index.stages if any(o.hash_info for o in s.outs)
        }
        for name, stage in stages.items():
            own_reasons = (
                list(_describe_changes(root, completed_stages[name], stage))
                if name in completed_stages
                else ["has never run"]
            )
            reasons[name] = own_reasons or [
                f"upstream {u} is stale" for u in stage.upstream if reasons[u]
            ]
    return reasons


def _describe_changes(root: Path, dvc_stage: PipelineStage, stage: Stage) -> Iterator[str]:
    dependencies, new = _get_params_dependencies(dvc_stage), stage.parameters
    old = {
        key: value
        for dep in dependencies
        for key, value in flatten_mapping(dep.hash_info.value or {})
    }
    for key in new | old:
        if old.get(key) != new.get(key):
            yield f"{key}: {old.get(key, 'unset')} -> {new.get(key, 'unset')}"
    # Without the parameter dependencies, DVC does not parse params.yaml again for every stage.
    dvc_stage.deps = [dep for dep in dvc_stage.deps if dep not in dependencies]
    files = list(_describe_changed_files(root, dvc_stage.status().get(dvc_stage.addressing, [])))
    yield from files[:MAX_LISTED_FILES]
    if len(files) > MAX_LISTED_FILES:
        yield f"and {len(files) - MAX_LISTED_FILES} more"


def _describe_changed_files(root: Path, status: list[Any]) -> Iterator[str]:
    for entry in status:
        if isinstance(entry, str):
            yield entry
            continue
        for path, change in (item for changes in entry.values() for item in changes.items()):
            if change != "modified":
                yield f"{path} is {'missing' if change == 'deleted' else change}"
            elif path.startswith("pipeline") and (root / path).is_dir():
                # DVC stores one hash per directory, so only the mtime identifies the file.
                newest = max(list_files(root / path), key=lambda file: file.stat().st_mtime)
                yield f"{path} changed (last edited: {newest.name})"
            else:
                yield f"{path} changed"


def select_with_upstream(stages: dict[str, Stage], targets: Sequence[str]) -> list[str]:
    """Return `targets` and their transitive upstream stages in topological order."""
    required = set(targets)
    for name in reversed(stages):
        if name in required:
            required.update(stages[name].upstream)
    return [name for name in stages if name in required]


def read_metrics(root: Path, stages: dict[str, Stage]) -> dict[str, float]:
    """Return every number in the metrics files, such as `blocked.clean_success`.

    The bundle's own scores are included, as in `bundle.blocked.clean_success`, because the files
    describe the last evaluated policy, which need not be the packaged one.
    """
    metrics = {
        f"bundle.{suite}.clean_success": score
        for suite, score in read_bundle_scores(root / BUNDLE_DIRECTORY).items()
    }
    paths = [root / path for stage in stages.values() for path in stage.metrics]
    for file in (file for path in paths for file in list_files(path) if file.is_file()):
        with suppress(ValueError, AttributeError):  # a user's file, or a damaged one
            values = flatten_mapping(json.loads(file.read_bytes()), f"{file.stem}.")
            metrics |= {key: value for key, value in values if isinstance(value, int | float)}
    return metrics


def run_dvc_repro(root: Path, *arguments: str) -> None:
    """Run `dvc repro`, with this Python first on the PATH that its stages see."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command = [sys.executable, "-m", "dvc", "repro", *arguments]
    if run_supervised(command, root, {**os.environ, "PATH": path}):
        raise TrainingError("dvc repro failed, as shown above; finished stages are kept")
