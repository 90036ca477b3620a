"""Run the `latentnav` command from the source in pipeline/. The DVC stages call this script."""

import sys
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent / "pipeline"))

if __name__ == "__main__":
    if not (find_spec("click") and find_spec("mujoco")):
        sys.exit(f"Error: {sys.executable} lacks latentnav's libraries; activate its environment")

    from latentnav.cli.main import main

    main(prog_name="latentnav")
