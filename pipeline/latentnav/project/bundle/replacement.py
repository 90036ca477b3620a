"""Atomic replacement of a bundle or a localization task's directory, and score comparison.

The manifest lists the generated files, which are backed up and then removed along with the
directories that they leave empty. All other files belong to the user and are kept.
"""

import filecmp
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from latentnav.project.bundle.card_notes import MODEL_CARD_FILENAME, copy_card_notes
from latentnav.utils.backups import create_backup
from latentnav.utils.io import copy_user_files, list_files, write_atomically

MANIFEST_FILENAME = "manifest.json"


@contextmanager
def replace_model_directory(target: Path, root: Path = Path()) -> Iterator[Path]:
    """Yield a path at which to build a directory that atomically replaces `root / target`.

    If any generated file changes, the old ones are backed up and the restore command is printed.
    """
    directory, messages = root / target, []
    with write_atomically(directory) as new_directory:
        yield new_directory
        if directory.is_dir():
            copy_card_notes(directory / MODEL_CARD_FILENAME, new_directory / MODEL_CARD_FILENAME)
            generated = list_generated_files(directory)
            new_files = _list_relative_files(new_directory)
            replaced = _list_relative_files(directory) & (generated | new_files)
            changed = {
                file
                for file in replaced
                if not _has_same_content(directory / file, new_directory / file)
            }
            copy_user_files(directory, new_directory, replaced)
            if changed:
                messages = [
                    f"{target / file} was replaced by a generated file; the backup has yours."
                    for file in sorted(changed - generated)
                    if generated
                ]
                messages.append(create_backup(root, target, replaced).format_restore_hint())
    for message in messages:
        print(message)


def list_generated_files(directory: Path) -> set[Path]:
    """Return the relative paths that the manifest lists, or none if it is missing or damaged."""
    manifest = read_unverified_manifest(directory)
    if isinstance(manifest.get("checksums"), dict):
        return set(map(Path, [MANIFEST_FILENAME, MODEL_CARD_FILENAME, *manifest["checksums"]]))
    if not isinstance(manifest.get("methods"), list):
        return set()
    policies = [f"{name}.json" for name in ("learned", *manifest["methods"])]
    files = set(map(Path, [MANIFEST_FILENAME, "policy.py", *policies]))
    for variant in directory.iterdir():  # as `steps/blurred` holds the task `steps-blurred`
        if (
            read_unverified_manifest(variant).get("task")
            == f"{manifest.get('task')}-{variant.name}"
        ):
            files |= {
                variant.name / file
                for file in list_generated_files(variant)
                if file.suffix == ".json"
            }
    return files


def read_unverified_manifest(directory: Path) -> dict[str, Any]:
    """Return the manifest of any format version, or {} if it is missing or damaged."""
    try:
        manifest = json.loads((directory / MANIFEST_FILENAME).read_bytes())
    except OSError, ValueError:
        return {}
    return manifest if isinstance(manifest, dict) else {}


def _list_relative_files(directory: Path) -> set[Path]:
    return {file.relative_to(directory) for file in list_files(directory)}


def _has_same_content(old: Path, new: Path) -> bool:
    return new.is_file() and filecmp.cmp(old, new, shallow=False)


def read_bundle_scores(bundle: Path) -> dict[str, float]:
    """Return the clean success rate by suite, or {} if the manifest is missing or damaged."""
    try:
        suites = read_unverified_manifest(bundle)["evaluation"]
        return {suite: float(summary["clean_success"]) for suite, summary in suites.items()}
    except LookupError, TypeError, ValueError, AttributeError:
        return {}


def describe_score_drops(old: dict[str, float], new: dict[str, float]) -> list[str]:
    """Return a warning for each suite that scores lower in `new`, and one for suites it lacks."""
    warnings = [
        f"Warning: the bundle's clean success on {suite} dropped from {score:.1%} "
        f"to {new[suite]:.1%}."
        for suite, score in old.items()
        if new.get(suite, score) < score
    ]
    if unscored := [f"{suite} {score:.1%}" for suite, score in old.items() if suite not in new]:
        warnings.append(
            f"Warning: the new bundle has no score where the previous had {', '.join(unscored)}."
        )
    return warnings
