"""Shared parts of the report: reading optional stage outputs, and embedding plots.

Images are embedded as data URIs, so that the report is a single file.
"""

import base64
import io
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from latentnav.utils.exceptions import FormatError


@dataclass
class ReportInputs:
    """Reads the outputs of pipeline stages, and records the missing ones."""

    missing: list[str] = field(default_factory=list)  # one message per missing input

    def record_missing(self, path: Path, hint: str) -> None:
        self.missing.append(f"{path.as_posix()}: missing; {hint}")

    def read_output[Content](
        self, path: Path, stage: str, parse: Callable[[bytes], Content]
    ) -> Content | None:
        """Parse an output of `stage`. If the file is missing, record that and return None."""
        if not path.is_file():
            self.record_missing(path, f"run 'dvc repro {stage}'")
            return None
        try:
            return parse(path.read_bytes())
        except ValueError, LookupError, TypeError, AttributeError:
            raise FormatError(
                f"{path}: damaged, or not what the stage {stage} writes; "
                "restore it with 'git checkout', or run 'dvc repro'"
            ) from None

    def read_json[Content](
        self, path: Path, stage: str, parse: Callable[[Any], Content]
    ) -> Content | None:
        """Read a JSON output as `read_output` does, passing the decoded value to `parse`."""
        return self.read_output(path, stage, lambda content: parse(json.loads(content)))

    def list_metrics_files(self, directory: Path, stage: str) -> list[Path]:
        """List the JSON files in `directory`. If there are none, record it as missing."""
        if not (files := sorted(directory.glob("*.json"))):
            self.record_missing(directory, f"run 'dvc repro {stage}'")
        return files


GRID_COLOR, LABEL_COLOR = "#d5dae1", "#5b6675"
MATPLOTLIB_STYLE = {
    "svg.hashsalt": "latentnav",  # makes the SVG element IDs deterministic
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.edgecolor": GRID_COLOR,
    "axes.labelcolor": LABEL_COLOR,
    "xtick.color": GRID_COLOR,
    "ytick.color": GRID_COLOR,
    "xtick.labelcolor": LABEL_COLOR,
    "ytick.labelcolor": LABEL_COLOR,
}

# Applying the default style first overrides the user's matplotlibrc.
apply_report_style = matplotlib.style.context(["default", MATPLOTLIB_STYLE])


def _encode_data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_svg_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return _encode_data_uri(buffer.getvalue(), "image/svg+xml")


def encode_png_uri(content: bytes) -> str:
    if not (content.startswith(b"\x89PNG") and b"IEND" in content[-12:]):
        raise ValueError("truncated or invalid PNG file")
    return _encode_data_uri(content, "image/png")
