"""The provenance of the evaluated policy, and whether the bundle contains that policy."""

from pathlib import Path
from typing import Any, NamedTuple

from latentnav.evaluation.report.common import ReportInputs


class StageRecord(NamedTuple):
    source: str  # SHA-256 of the stage's source code
    parameters: dict[str, Any]


class Provenance(NamedTuple):
    checksums: dict[str, str]  # of the bundle's files; empty if the policy cannot be packaged
    data: dict[str, str]
    stages: dict[str, StageRecord]
    has_command_response: bool  # whether the simulator emulated a logged robot's command response
    packaged: bool = False


def read_provenance(inputs: ReportInputs, path: Path, bundle_directory: Path) -> Provenance | None:
    """Read the evaluate stage's provenance file, and compare its checksums with the bundle's."""
    provenance = inputs.read_json(path, "evaluate", _parse_provenance)
    if not provenance or not provenance.checksums:
        return provenance
    checksums = inputs.read_json(
        bundle_directory / "manifest.json", "package", lambda manifest: manifest["checksums"]
    )
    return provenance._replace(packaged=checksums == provenance.checksums)


def _parse_provenance(record: dict[str, Any]) -> Provenance:
    stages = {
        name: StageRecord(str(stage["source"]), dict(stage["parameters"]))
        for name, stage in record["stages"].items()
    }
    return Provenance(dict(record["checksums"]), dict(record["data"]), stages, "response" in record)
