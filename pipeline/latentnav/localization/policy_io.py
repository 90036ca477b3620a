"""Save and load models/localization: each task's policies, manifest and copy of policy.py."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from latentnav.localization import policy as runtime
from latentnav.localization.baselines import BOUND_ROLE, LEARNED_ROLE
from latentnav.localization.policy import FORMAT_VERSION, Policy
from latentnav.localization.tasks import BASE_TASK_BY_VARIANT, Task, get_task_class
from latentnav.utils.exceptions import ConfigError, FormatError, UserError
from latentnav.utils.io import read_text, require_version, write_json
from latentnav.utils.schema import format_unknown_choice

LOCALIZATION_MODELS_DIRECTORY = Path("models/localization")
MAX_MANIFEST_BYTES = 1_000_000


def get_task_directory(name: str) -> Path:
    """Return a task's directory, relative to `LOCALIZATION_MODELS_DIRECTORY`.

    A variant is a subdirectory of its base task, such as `steps/blurred`.
    """
    base_name = BASE_TASK_BY_VARIANT.get(name, name)
    return Path(base_name, name.removeprefix(base_name).lstrip("-"))


def save_task_policies(
    directory: Path,
    task: Task,
    policies: Mapping[str, Policy],
    roles: Mapping[str, str],
    metadata: Mapping[str, Any],
) -> None:
    """Write the policies of `task` and their manifest to `directory`.

    Args:
        directory: The output directory, which is created if necessary.
        task: The task that the policies were trained on.
        policies: The policy of each method, by method name.
        roles: The method name for each role.
        metadata: Additional manifest entries.
    """
    directory.mkdir(parents=True, exist_ok=True)
    for name, policy in {**policies, LEARNED_ROLE: policies[roles[LEARNED_ROLE]]}.items():
        (directory / f"{name}.json").write_text(policy.dumps(), encoding="utf-8")
    if task.name not in BASE_TASK_BY_VARIANT:
        shutil.copyfile(runtime.__file__, directory / "policy.py")
    manifest = {
        "format_version": FORMAT_VERSION,
        "task": task.name,
        "unit": task.unit,
        "methods": list(policies),
        "roles": roles,
        "settings": task.settings.model_dump(),
    }
    write_json(directory / "manifest.json", {**manifest, **metadata})


def load_task_policy(models_directory: Path, name: str, method: str) -> tuple[Task, str, Policy]:
    """Load a policy of the task `name`. `method` is a method name or a role.

    Returns:
        The task with its training configuration, the resolved method name, and the policy.
    """
    task_class, directory = get_task_class(name), models_directory / get_task_directory(name)
    path = directory / "manifest.json"
    hint = f"run 'latentnav retrain localize@{BASE_TASK_BY_VARIANT.get(name, name)} --force'"
    if not path.is_file():
        raise FormatError(f"{directory}: no trained policies; {hint}")
    try:
        manifest = json.loads(read_text(path, MAX_MANIFEST_BYTES))
        require_version(path, manifest["format_version"], FORMAT_VERSION)
        methods, roles = list(manifest["methods"]), dict(manifest["roles"])
        task = task_class(task_class.schema.parse(manifest["settings"], str(path)))
    except UserError:
        raise
    except ValueError, LookupError, TypeError:
        raise FormatError(f"{path}: damaged; {hint}") from None

    method = roles.get(method, method)
    if method not in methods:
        raise ConfigError(format_unknown_choice("policy", method, [*roles, *methods]))
    try:
        policy = runtime.load(directory / f"{method}.json")
    except ValueError as error:
        raise FormatError(f"{error}; {hint}") from None
    if not task.supports_policy(policy):
        raise FormatError(f"{directory / method}.json: a policy for another task; {hint}")
    return replace(task, privileged=method == roles.get(BOUND_ROLE)), method, policy
