"""The errors that users see. The CLI prints their messages without a traceback."""


class UserError(ValueError):
    """An error that the user can correct. The message gives the file or key, cause and fix."""


class ConfigError(UserError):
    """A setting or a command-line option is invalid, or contradicts another."""


class FormatError(UserError):
    """An input file is missing, damaged, implausible or in an unsupported format."""


class OutputError(UserError):
    """An output cannot be written, or writing it would destroy another file."""


class TrainingError(UserError):
    """A stage or its training failed, diverged or was interrupted."""


class DependencyError(UserError):
    """A library, a device or a cluster that the command requires is unavailable."""
