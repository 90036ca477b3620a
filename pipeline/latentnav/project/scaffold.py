"""Creation of a project directory, and updates of its copy of the source."""

import shutil
from pathlib import Path

from scmrepo.exceptions import SCMError
from scmrepo.git import Git

from latentnav.project.config.params_file import ParamsEditor
from latentnav.project.paths import PACKAGE_DIRECTORY, TEMPLATE_DIRECTORY, is_project
from latentnav.project.source_copy import write_origin
from latentnav.sim.robot import ROBOTS_DIRECTORY
from latentnav.task.scenes.sampler import SCENES_DIRECTORY
from latentnav.utils.backups import BACKUP_DIRECTORY
from latentnav.utils.exceptions import ConfigError, OutputError
from latentnav.utils.io import hash_files, write_atomically

SOURCE_PATHS = ("cli.py", "dvc.yaml", "pipeline/latentnav")
IGNORE_FILES = (".gitignore", ".dvcignore")
CONFIGURATION_FILES = (*IGNORE_FILES, ".dvc/config", ".dvc/.gitignore")


def create_project(directory: Path, preset: str | None) -> None:
    """Copy the source and the template to `directory`, and initialize git if necessary.

    Args:
        directory: The new project's root. It may exist, but no file in it is overwritten.
        preset: The name of a preset to apply to params.yaml, or None for the defaults.
    """
    editor = ParamsEditor(TEMPLATE_DIRECTORY / "params.yaml")
    if preset:
        editor.apply_preset(preset)
    text = editor.get_text()
    if is_project(directory):
        raise OutputError(f"{directory}: already a project; use --update to refresh its source")
    for name in (*SOURCE_PATHS, *CONFIGURATION_FILES, "params.yaml"):
        if (directory / name).exists():
            raise OutputError(f"{directory / name}: would be overwritten; choose another directory")
    _create_input_directories(directory)
    for name in (*SOURCE_PATHS, *CONFIGURATION_FILES):
        _install_from_template(name, directory)
    write_origin(directory)
    (directory / "params.yaml").write_text(text, encoding="utf-8")
    if not _is_tracked_by_git(directory):
        Git.init(str(directory)).close()


def update_project(directory: Path, preset: str | None) -> Path:
    """Refresh the source and add new settings, and return the directory of the backup.

    A setting outside its plausible range does not block the update, since the project's earlier
    release may have accepted it.
    """
    if not is_project(directory):
        raise ConfigError(f"{directory}: not a latentnav project; leave out --update to make one")
    if directory.resolve() == TEMPLATE_DIRECTORY:
        raise OutputError(
            f"{directory}: its own copy is running; update it with an installed latentnav"
        )
    editor = ParamsEditor(directory / "params.yaml")
    editor.add_missing_keys(TEMPLATE_DIRECTORY / "params.yaml")
    if preset:
        editor.apply_preset(preset)
    text = editor.get_text(check_ranges=False)

    _create_input_directories(directory)
    existing_paths = [
        directory / name for name in (*SOURCE_PATHS, "params.yaml") if (directory / name).exists()
    ]
    backup = directory / BACKUP_DIRECTORY / hash_files(existing_paths, directory)[:8]
    for path in existing_paths:
        _copy_atomically(path, backup / path.relative_to(directory))
    for name in SOURCE_PATHS:
        _install_from_template(name, directory)
    write_origin(directory)
    for name in IGNORE_FILES:
        _add_missing_lines(name, directory)
    with write_atomically(directory / "params.yaml") as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    return backup


def _add_missing_lines(name: str, directory: Path) -> None:
    """Append the template's patterns that the ignore file `name` lacks."""
    path = directory / name
    existing_lines = path.read_bytes().splitlines() if path.exists() else []
    template_lines = (TEMPLATE_DIRECTORY / name).read_bytes().splitlines()
    if missing := [line for line in template_lines if line and line not in existing_lines]:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(b"\n".join([*existing_lines, *missing, b""]))


def _create_input_directories(directory: Path) -> None:
    """Create the directories that simulation stages depend on, with a .gitkeep in each."""
    for path in (directory / SCENES_DIRECTORY, directory / ROBOTS_DIRECTORY):
        if path.is_file():
            raise OutputError(f"{path}: a file, but the project needs this directory; rename it")
        path.mkdir(parents=True, exist_ok=True)
        (path / ".gitkeep").touch()


def _install_from_template(name: str, directory: Path) -> None:
    _copy_atomically(
        PACKAGE_DIRECTORY if name == "pipeline/latentnav" else TEMPLATE_DIRECTORY / name,
        directory / name,
    )


def _copy_atomically(source: Path, destination: Path) -> None:
    with write_atomically(destination) as temporary_path:
        if source.is_dir():
            shutil.copytree(
                source, temporary_path, ignore=shutil.ignore_patterns("__pycache__", "template")
            )
        else:
            shutil.copyfile(source, temporary_path)


def _is_tracked_by_git(directory: Path) -> bool:
    """Return whether a repository at or above `directory` would track dvc.lock, as DVC needs."""
    try:
        with Git(str(directory)) as git:
            return not git.is_ignored(str((directory / "dvc.lock").resolve()))
    except SCMError:
        return False
