"""Replace the bundle with the exported policy, its evaluation metrics and a model card."""

import json
import shutil
from pathlib import Path
from typing import Any

from latentnav.project.bundle.builder import find_parity_error
from latentnav.project.bundle.card_notes import MODEL_CARD_FILENAME, add_notes_marker
from latentnav.project.bundle.model_card import render_model_card
from latentnav.project.bundle.replacement import (
    describe_score_drops,
    read_bundle_scores,
    replace_model_directory,
)
from latentnav.project.stages.context import (
    BUNDLE_DIRECTORY,
    EVALUATION_DIRECTORY,
    EXPORT_DIRECTORY,
    EXPORTED_CHECKPOINT_PATH,
    PROVENANCE_PATH,
    StageContext,
)
from latentnav.runtime.manifest import add_checksum
from latentnav.task.scenes.suites import SUITES
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import hash_file, write_json


def run(context: StageContext) -> None:
    if EXPORTED_CHECKPOINT_PATH.exists():
        print(
            "This policy needs colour images, so it is not packaged: "
            f"{BUNDLE_DIRECTORY} is unchanged."
        )
        BUNDLE_DIRECTORY.mkdir(exist_ok=True)  # DVC requires it
        return
    manifest = _read_verified_manifest()
    manifest["evaluation"] = _read_evaluation_metrics(manifest["checksums"])
    manifest = add_checksum(manifest)
    old_scores = read_bundle_scores(BUNDLE_DIRECTORY)
    with replace_model_directory(BUNDLE_DIRECTORY) as temporary_directory:
        for name in manifest["checksums"]:
            (temporary_directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(EXPORT_DIRECTORY / name, temporary_directory / name)
        write_json(temporary_directory / "manifest.json", manifest)
        (temporary_directory / MODEL_CARD_FILENAME).write_text(
            add_notes_marker(render_model_card(manifest)), encoding="utf-8"
        )
    for warning in describe_score_drops(old_scores, read_bundle_scores(BUNDLE_DIRECTORY)):
        print(warning)


def _read_verified_manifest() -> dict[str, Any]:
    """Return the export's manifest after verifying its checksums and its parity record."""
    manifest = _read_json(EXPORT_DIRECTORY / "manifest.json", "checksums", "export")
    for name, checksum in manifest["checksums"].items():
        path = EXPORT_DIRECTORY / name
        if not path.is_file() or hash_file(path) != checksum:
            raise _create_error(path, "missing, or changed since it was exported", "export")
    if cause := find_parity_error(manifest.get("parity"), EXPORT_DIRECTORY):
        raise _create_error(EXPORT_DIRECTORY, cause, "export")
    return manifest


def _read_evaluation_metrics(checksums: dict[str, str]) -> dict[str, Any]:
    """Return the metrics by suite, provided that they belong to the files with `checksums`."""
    if _read_json(PROVENANCE_PATH, "checksums", "evaluate")["checksums"] != checksums:
        raise _create_error(
            EVALUATION_DIRECTORY, f"these are not the scores of {EXPORT_DIRECTORY}", "evaluate"
        )
    files = sorted(file for file in EVALUATION_DIRECTORY.glob("*.json") if file.stem in SUITES)
    if not files:
        raise _create_error(EVALUATION_DIRECTORY, "it holds no scores", "evaluate")
    return {file.stem: _read_json(file, "intervals", "evaluate") for file in files}


def _read_json(path: Path, section: str, stage: str) -> dict[str, Any]:
    """Return the content of `path`, an output of `stage` that must have the mapping `section`."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        if isinstance(content[section], dict):
            return content
    except OSError, ValueError, KeyError, TypeError:
        pass
    raise _create_error(path, "missing or damaged", stage)


def _create_error(path: Path, cause: str, stage: str) -> FormatError:
    return FormatError(
        f"{path}: {cause}, so {BUNDLE_DIRECTORY} is unchanged; "
        f"run 'dvc repro --force --single-item {stage}'"
    )
