"""The context that a stage receives, and the artifact paths that the stage table declares."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latentnav.utils.io import write_atomically
from latentnav.utils.seeding import derive_seed

if TYPE_CHECKING:
    from latentnav.project.config.schema import Params

DATASETS_DIRECTORY = Path("datasets")
EXPORT_DIRECTORY = Path("models/export")
# The only exported file of a policy that cannot be packaged.
EXPORTED_CHECKPOINT_PATH = EXPORT_DIRECTORY / "policy.ckpt"
BUNDLE_DIRECTORY = Path("models/bundle")
EVALUATION_DIRECTORY = Path("reports/evaluation")
TRAJECTORIES_PLOT_PATH = Path("reports/trajectories.png")
PREDICTIONS_PLOT_PATH = Path("reports/predictions.png")
CURVES_DIRECTORY = Path("reports/curves")
EPISODE_LOGS_DIRECTORY = Path("reports/episodes")
POLICY_EPISODES_PATH = EPISODE_LOGS_DIRECTORY / "policy.jsonl"
BASELINE_EPISODES_PATH = EPISODE_LOGS_DIRECTORY / "baselines.jsonl"
BASELINE_METRICS_PATH = Path("reports/baselines.json")
IMPORTED_STORES_DIRECTORY = DATASETS_DIRECTORY / "imported"
IMPORT_RECORDS_DIRECTORY = Path("reports/imported")
LOCALIZATION_MODELS_DIRECTORY = Path("models/localization")
LOCALIZATION_METRICS_DIRECTORY = Path("reports/localization")
REPORT_PATH = Path("reports/report.html")
PROVENANCE_PATH = Path("reports/provenance.json")  # of the policy that was evaluated


@dataclass(frozen=True)
class Round:
    """One iteration of collection and training, such as `r1`, and the paths of its artifacts."""

    name: str

    @property
    def store_path(self) -> Path:
        return DATASETS_DIRECTORY / f"{self.name}.zarr"

    @property
    def manifest_path(self) -> Path:
        return DATASETS_DIRECTORY / f"{self.name}.json"

    @property
    def world_model_path(self) -> Path:
        return Path(f"models/world_model_{self.name}.ckpt")

    @property
    def policy_path(self) -> Path:
        return Path(f"models/policy_{self.name}.ckpt")

    @property
    def metrics_path(self) -> Path:
        return Path(f"reports/world_model_{self.name}.json")

    def get_curve_path(self, model: str) -> Path:
        return CURVES_DIRECTORY / f"{model}_{self.name}.csv"

    def write_curve(self, model: str, curve: list[dict[str, float]]) -> None:
        """Write the training curve of `model` (`world_model` or `policy`) as a CSV file."""
        with (
            write_atomically(self.get_curve_path(model)) as temporary_path,
            temporary_path.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, curve[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(curve)


@dataclass(frozen=True)
class StageContext:
    """The argument of a stage's `run` function."""

    params: Params
    round: Round
    previous: Round | None  # None in the first round
    provenance: dict[str, Any]  # by stage name: its parameters, and a hash of its source
    item: str = ""  # the text after the @ in the stage's name
    # Returns the directory for resumable checkpoints. Call it after reading all inputs.
    get_scratch_directory: Callable[[], Path | None] = lambda: None

    def derive_seed(self, *labels: str | int) -> int:
        """Return a seed that depends on the project's seed, the round and `labels`."""
        return derive_seed(self.params.seed, "train", self.round.name, *labels)
