import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import pytest
from PIL import Image

from helpers.builders import make_episode, make_scene
from latentnav.data.store import write_store
from latentnav.evaluation.episode_log import (
    EpisodeLogEntry,
    select_worst_trajectories,
    write_episode_log,
)
from latentnav.evaluation.metrics import EpisodeMetrics, summarize_metrics
from latentnav.evaluation.report.results import parse_episode_log
from latentnav.project.config.params_file import ParamsEditor, load_params
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.project.stages import context, evaluate_baselines
from latentnav.utils.io import write_json

MARKUP = '<img src=x onerror="go()">&{{7*7}}'


class ReportParser(HTMLParser):
    def __init__(self, path="reports/report.html"):
        super().__init__()
        self.tags, self.urls, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def minimal_project():
    """Create only the files by which a project is recognized."""
    Path("pipeline/latentnav").mkdir(parents=True)
    Path("dvc.yaml").touch()
    params = ParamsEditor(TEMPLATE_DIRECTORY / "params.yaml")
    params.set_rounds(1)
    Path("params.yaml").write_text(params.get_text(), encoding="utf-8")


@pytest.fixture
def finished_project(minimal_project):
    """Write the outputs of a run except its stores, with markup in every user-defined string."""
    failure = EpisodeMetrics(MARKUP, "timeout", False, 3, 0.0, make_episode(3).frames.pose[:, :2])
    trajectory = select_worst_trajectories([make_scene(id=MARKUP)], [failure])[MARKUP]
    policy_entry = EpisodeLogEntry(
        method="policy", suite="clutter", seed=0, walk=trajectory, **failure.to_dict()
    )
    baseline_entry = policy_entry.model_copy(
        update={"method": "astar", "outcome": policy_entry.outcome.SUCCESS, "walk": None}
    )
    write_episode_log(context.POLICY_EPISODES_PATH, [policy_entry])
    write_episode_log(context.BASELINE_EPISODES_PATH, [baseline_entry])
    write_json(context.EVALUATION_DIRECTORY / "clutter.json", summarize_metrics([failure], 1))
    stages = {"collect": {"source": "abc", "parameters": {"agent": f"setting{MARKUP}"}}}
    write_json(
        context.PROVENANCE_PATH, {"checksums": {"a": "1"}, "data": {"r1": "2"}, "stages": stages}
    )
    write_json(context.BUNDLE_DIRECTORY / "manifest.json", {"checksums": {"a": "1"}})
    first_round = context.Round("r1")
    first_round.write_curve("world_model", [{"update": 1, "loss": 2}, {"update": 2, "loss": 1}])
    write_json(
        first_round.metrics_path, {"one_step": {"image": 0.125}, "open_loop": {"image": 0.25}}
    )
    Image.new("L", (4, 4)).save(context.PREDICTIONS_PLOT_PATH)
    for name in ("reports/localization", "models/localization"):
        shutil.copytree(TEMPLATE_DIRECTORY / name, name)


def test_report_has_metrics_escapes_markup_and_is_self_contained(run_cli, finished_project):
    write_store(Path(f"datasets/imported/{MARKUP}.zarr"), [], {"file": f"bag{MARKUP}"})
    run_cli("report")
    page = ReportParser()
    speed = json.loads(Path("reports/localization/speed.json").read_bytes())
    for expected in ("-100.0", "0.1250", f"{speed['learned']:.2f}", "It is the one in"):
        assert expected in page.text
    for text in (f"{MARKUP} timeout", f"setting{MARKUP}", f"{MARKUP}.zarr", f"bag{MARKUP}"):
        assert text in page.text
    assert "not trained on this store" in page.text
    assert "script" not in page.tags
    assert all(url.startswith(("data:", "#")) for url in page.urls)
    assert sum(url.startswith("data:image") for url in page.urls) == 3


def test_report_mentions_gait_imitation_only_with_response_model(run_cli, finished_project):
    run_cli("report")
    assert "imitation" not in ReportParser().text
    provenance = json.loads(context.PROVENANCE_PATH.read_bytes())
    write_json(context.PROVENANCE_PATH, provenance | {"response": {"forward": {"gain": 0.5}}})
    run_cli("report")
    assert "imitation of the logged robot" in ReportParser().text
    assert "baselines walked the nominal gait" in ReportParser().text


def test_report_bytes_are_independent_of_directory_and_rcparams(
    run_cli, finished_project, monkeypatch
):
    run_cli("report")
    monkeypatch.chdir("pipeline")
    with matplotlib.rc_context({"lines.linewidth": 9}):
        run_cli("report", "--out", "again.html")
    assert Path("again.html").read_bytes() == Path("../reports/report.html").read_bytes()


def test_report_lists_missing_inputs(run_cli, minimal_project):
    Path("datasets/imported/foreign.zarr").mkdir(parents=True)
    output = run_cli("report")
    for line in ("datasets/r1.zarr: missing; run 'dvc pull'", "repro baselines", "foreign.zarr"):
        assert line in output
        assert line in ReportParser().text
    assert "Every test episode was a clean success" not in ReportParser().text


@pytest.mark.parametrize(
    ("checksums", "expected"), [({}, "it is not packaged"), ({"a": "3"}, "It is not the one in")]
)
def test_report_does_not_attribute_other_policy_scores_to_bundle(
    run_cli, minimal_project, checksums, expected
):
    write_json(context.BUNDLE_DIRECTORY / "manifest.json", {"checksums": {"a": "1"}})
    write_json(context.PROVENANCE_PATH, {"checksums": checksums, "data": {}, "stages": {}})
    run_cli("report")
    assert expected in ReportParser().text


@pytest.mark.parametrize(
    "name",
    ["episodes/policy.jsonl", "evaluation/clutter.json", "curves/policy_r1.csv", "predictions.png"],
)
def test_report_rejects_damaged_input(run_failing_cli, minimal_project, name):
    write_json(Path("reports", name), {"episodes": 1})
    assert f"reports/{name}: damaged" in run_failing_cli("report")
    assert not Path("reports/report.html").exists()


def test_report_requires_html_suffix(run_failing_cli, minimal_project):
    assert "use .html" in run_failing_cli("report", "--out", "params.yaml")


@pytest.mark.slow
def test_baselines_stage_matches_evaluate_command(run_cli, minimal_project):
    editor = ParamsEditor(Path("params.yaml"))
    for assignment in ("evaluate.suites=[blocked, thesis]", "baselines.episodes=2"):
        editor.apply_assignment(assignment)
    Path("params.yaml").write_text(editor.get_text(), encoding="utf-8")
    evaluate_baselines.run(
        context.StageContext(load_params(Path("params.yaml")), context.Round("r1"), None, {})
    )
    run_cli("evaluate", "--policy", "blind", "--suite", "thesis", "--episodes", 3, "--json", "out")

    entries = parse_episode_log(context.BASELINE_EPISODES_PATH.read_bytes())
    blind = [
        entry.to_metrics().to_dict()
        for entry in entries
        if (entry.method, entry.suite) == ("blind", "thesis")
    ]
    assert blind == json.loads(Path("out").read_bytes())["episodes"][:2]
    assert (
        json.loads(evaluate_baselines.BASELINE_METRICS_PATH.read_bytes())["astar"]["blocked"][
            "clean_success"
        ]
        == 1
    )
    run_cli("report")
    assert len(re.findall(r"(blind|astar|mppi) 2 episodes", ReportParser().text)) == 6
