"""The specification of the simulated robot: the paths of its MJCF file and its gait."""

from pathlib import Path
from typing import NamedTuple, Self

from latentnav.utils.exceptions import ConfigError, FormatError

ROBOTS_DIRECTORY = Path("robots")  # dvc.yaml makes it a dependency of every stage that simulates
BUILTIN_ROBOT_NAME = "biped"


class Robot(NamedTuple):
    """A picklable reference to a robot. No file is read until a simulator is created.

    The gait is executable code, so only the user may specify it. It must never be taken from a
    bundle, checkpoint, store or scene.
    """

    model: Path = Path(__file__).with_name("biped.xml")
    gait: tuple[Path, str] | None = None  # Python file and class name; None selects BipedGait
    allowed_directory: Path | None = None  # if set, must contain every file of the robot

    @classmethod
    def from_names(
        cls, model: str, gait: str, root: Path, allowed_directory: Path | None = None
    ) -> Self:
        """Create a robot from `FILE.xml` and `FILE.py:CLASS`, both relative to `root`.

        Either may be `biped`, which selects the built-in model or gait.
        """
        robot, root = cls(), root.absolute()
        if model != BUILTIN_ROBOT_NAME:
            robot = robot._replace(model=root / model)
        if gait != BUILTIN_ROBOT_NAME:
            path, class_name = parse_gait_reference(gait)
            robot = robot._replace(gait=(root / path, class_name))
        return (
            robot._replace(allowed_directory=root / allowed_directory)
            if allowed_directory and robot != BIPED
            else robot
        )

    def validate_file_path(self, path: Path) -> None:
        """Check that a file of the robot exists and is inside `allowed_directory`."""
        if not path.is_file():
            raise FormatError(f"{path}: no such file, and the robot needs it; check the path")
        if (
            self.allowed_directory
            and path != BIPED.model
            and self.allowed_directory.resolve() not in path.resolve().parents
        ):
            raise ConfigError(
                f"{path.resolve()}: part of the robot, but outside {self.allowed_directory.name}/, "
                "where DVC would miss a change to it; move it there"
            )


BIPED = Robot()


def parse_gait_reference(gait: str) -> tuple[str, str]:
    """Split `FILE.py:CLASS` into the file path and the class name."""
    path, _, class_name = gait.rpartition(":")
    if not (path.endswith(".py") and class_name.isidentifier()):
        raise ConfigError(
            f"'{gait}' names no gait; give {BUILTIN_ROBOT_NAME} or FILE.py:CLASS, such as "
            f"{ROBOTS_DIRECTORY}/mine/gait.py:Walk"
        )
    return path, class_name
