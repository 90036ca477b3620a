"""Train in separate projects, so that this checkout's outputs do not change."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.pages import get_commit_hash

from latentnav.project import scaffold
from latentnav.utils.io import write_json


def read_training_budget(project: Path) -> dict[str, Any]:
    """Return the commit of a project's source, and the total CPU time of its runs."""
    budget_path = project / "budget.json"
    return json.loads(budget_path.read_bytes()) if budget_path.exists() else {"cpu_seconds": 0}


def retrain_project(project: Path, *arguments: str) -> None:
    """Run `latentnav retrain` on one core, and create `project` first if it does not exist."""
    if not project.exists():
        scaffold.create_project(project, None)
    # An existing project keeps the commit from which its source was copied.
    budget = {"commit": get_commit_hash()} | read_training_budget(project)
    write_json(project / "budget.json", budget)
    print(f"Training {project.name}; see {project / 'train.log'}", flush=True)
    with (project / "train.log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "cli.py", "retrain", *arguments],
            cwd=project,
            env=os.environ | {"LATENTNAV_WORKERS": "1"},
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{project.name} failed; see {log.name}")
    budget["cpu_seconds"] += round(usage.ru_utime + usage.ru_stime)
    write_json(project / "budget.json", budget)
