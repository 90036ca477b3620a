"""The locations of the current project, the package and the project template."""

from pathlib import Path

from latentnav.utils.exceptions import ConfigError

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel carries the project's top-level files inside the package. A checkout has them above it.
TEMPLATE_DIRECTORY = (
    PACKAGE_DIRECTORY / "template"
    if (PACKAGE_DIRECTORY / "template").is_dir()
    else PACKAGE_DIRECTORY.parents[1]
)


def find_project_root() -> Path | None:
    """Return the working directory or its nearest parent that is a project, or None."""
    directories = (Path.cwd(), *Path.cwd().parents)
    return next((directory for directory in directories if is_project(directory)), None)


def require_project_root() -> Path:
    """Return the result of `find_project_root`, or raise `ConfigError` if there is none."""
    if project := find_project_root():
        return project
    raise ConfigError(
        f"{Path.cwd()}: not in a latentnav project; make one with 'latentnav init DIR'"
    )


def is_project(directory: Path) -> bool:
    """Return whether `directory` contains dvc.yaml and a copy of the source."""
    return (directory / "dvc.yaml").is_file() and (directory / "pipeline/latentnav").is_dir()
