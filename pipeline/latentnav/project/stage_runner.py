"""Execution of one stage, with checks that DVC records its result under the correct inputs."""

import hashlib
import json
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from latentnav.project.config.params_file import load_params
from latentnav.project.config.schema import FIRST_ROUND
from latentnav.project.dvc_file import find_undeclared_files
from latentnav.project.dvc_pipeline import acquire_dvc_lock, read_stages
from latentnav.project.import_graph import SOURCE_ROOT, ImportGraph
from latentnav.project.stage_table import get_stage_definition
from latentnav.project.stages.context import Round, StageContext
from latentnav.utils.backups import Backup, create_backup
from latentnav.utils.exceptions import ConfigError, FormatError, OutputError, TrainingError
from latentnav.utils.io import hash_files, write_atomically
from latentnav.utils.schema import format_unknown_choice

SCRATCH_DIRECTORY = Path(".dvc/tmp/unfinished")  # ignored by both git and DVC


def run_stage(name: str, load_stage: Callable[[str], Callable[[StageContext], None]]) -> None:
    """Run one stage of the project in the working directory.

    Args:
        name: The stage's name in dvc.yaml, such as `policy_again@r2`.
        load_stage: Imports and returns a stage's `run` function, given its name without the `@`
            suffix. It is called after the source has been hashed.
    """
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with _acquire_stage_lock(Path()):
        params = load_params(Path("params.yaml"))
        fingerprint = _compute_fingerprint(name)
        if load_params(Path("params.yaml")) != params:
            raise TrainingError(f"params.yaml was edited as {name} started; run it again")
        _require_declared_source(name)
        scratch_directory = _prepare_scratch_directory(name, fingerprint)

        def get_scratch_directory() -> Path:
            # The directory is named after the fingerprint, so the inputs must still match it.
            _require_unchanged(name, fingerprint)
            return scratch_directory

        base_name, _, item = name.partition("@")
        later_round = item if item in params.rounds.later else ""
        uses_last_round = get_stage_definition(name).uses_last_round
        context = StageContext(
            params=params,
            round=Round(later_round or (params.rounds.last if uses_last_round else FIRST_ROUND)),
            previous=Round(params.rounds.later[later_round].after) if later_round else None,
            provenance={name: {key: fingerprint[key] for key in ("parameters", "source")}},
            item=item,
            get_scratch_directory=get_scratch_directory,
        )
        load_stage(base_name)(context)
        shutil.rmtree(scratch_directory.parent, ignore_errors=True)
        # DVC hashes the inputs after the stage, and would attribute the result to edited ones.
        _require_unchanged(name, fingerprint)


def write_params(root: Path, text: str) -> Backup | None:
    """Replace params.yaml, and return the backup of the old file, or None if none was needed."""
    path = root / "params.yaml"
    with lock_project(root):
        if path.exists() and path.read_bytes() == text.encode():
            return None
        backup = create_backup(root, Path(path.name)) if path.exists() else None
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(text.encode())
    return backup


@contextmanager
def lock_project(root: Path) -> Iterator[None]:
    """Exclude DVC and every stage for the duration, or raise `OutputError` if one is running."""
    with acquire_dvc_lock(root), _acquire_stage_lock(root):
        yield


def _prepare_scratch_directory(name: str, fingerprint: dict[str, Any]) -> Path:
    """Return the scratch directory for `fingerprint`, and delete those of other fingerprints."""
    digest = hashlib.sha256(json.dumps(fingerprint).encode()).hexdigest()[:16]
    directory = SCRATCH_DIRECTORY / name / digest
    for stale_directory in set(directory.parent.glob("*")) - {directory}:
        shutil.rmtree(stale_directory, ignore_errors=True)
    return directory


def _require_declared_source(name: str) -> None:
    """Raise if dvc.yaml omits a source file of the stage, because DVC would miss edits to it."""
    declared = set(read_stages(Path())[name].inputs)
    if files := find_undeclared_files(get_stage_definition(name), declared, ImportGraph(Path())):
        raise ConfigError(
            f"{files[0]}: {name} uses this file, but dvc.yaml does not list it as a dependency; "
            "run 'latentnav sync'"
        )


def _require_unchanged(name: str, fingerprint: dict[str, Any]) -> None:
    if changed := [
        key for key, value in _compute_fingerprint(name).items() if value != fingerprint[key]
    ]:
        raise TrainingError(f"the {changed[0]} of {name} changed while it ran; run it again")


def _compute_fingerprint(name: str) -> dict[str, Any]:
    """Return the stage's parameters and the hashes of its source and input data."""
    stages = read_stages(Path())
    if name not in stages:
        raise ConfigError(format_unknown_choice("stage", name, stages))
    inputs = stages[name].inputs
    if missing := [path for path in inputs if not path.exists()]:
        command = "'latentnav sync'" if missing[0].is_relative_to(SOURCE_ROOT) else "'dvc repro'"
        raise FormatError(f"{missing[0]}: missing, and {name} needs it; run {command}")
    return {
        "parameters": dict(sorted(stages[name].parameters.items())),
        "source": hash_files([path for path in inputs if path.is_relative_to(SOURCE_ROOT)], Path()),
        "data": hash_files(
            [path for path in inputs if not path.is_relative_to(SOURCE_ROOT)], Path()
        ),
    }


@contextmanager
def _acquire_stage_lock(root: Path) -> Iterator[None]:
    """Exclude other stages. DVC's lock does not cover one that outlives a killed `dvc repro`."""
    try:
        lock = FileLock(root / ".dvc/tmp/latentnav.lock").acquire(blocking=False)
    except Timeout:
        raise OutputError(
            "another stage of this project is running; wait for it or end it"
        ) from None
    with lock:
        yield
