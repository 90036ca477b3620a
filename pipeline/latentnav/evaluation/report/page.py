"""Rendering of the report's Jinja templates, with all values HTML-escaped."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from latentnav.evaluation.episode_log import MAX_LOGGED_FAILURES, POLICY_METHOD
from latentnav.evaluation.report.training import ROUND_COLORS
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.utils.io import write_atomically


def write_page(path: Path, **sections: Any) -> None:
    """Render layout/page.html to `path`, with `sections` as the template variables."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("layout")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_value"] = _format_value
    environment.globals.update(
        POLICY_METHOD=POLICY_METHOD,
        MAX_LOGGED_FAILURES=MAX_LOGGED_FAILURES,
        ROUND_COLORS=ROUND_COLORS,
        CONTROL_DT=CONTROL_DT,
    )
    text = environment.get_template("page.html").render(sections)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode(errors="replace"))  # file names may be invalid UTF-8


def _format_value(value: object) -> str:
    """Format a value as it would be written in params.yaml."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
