import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from helpers.bundles import assemble_bundle
from latentnav.cli.main import main
from latentnav.project.bundle.builder import hash_parity_files
from latentnav.project.stages import package
from latentnav.project.stages.context import (
    BUNDLE_DIRECTORY,
    EVALUATION_DIRECTORY,
    EXPORT_DIRECTORY,
    PROVENANCE_PATH,
)
from latentnav.runtime.navigator import Navigator
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import hash_file, hash_files, write_json

MANIFEST_PATH = EXPORT_DIRECTORY / "manifest.json"
RATES = {"clean_success": 0.9, "contact": 0.06667, "fall": 0.0, "timeout": 0.03333}
METRICS = {"episodes": 30, **RATES, "intervals": dict.fromkeys(RATES, (0.74379, 0.9654))}


def edit_manifest(**changes):
    write_json(MANIFEST_PATH, json.loads(MANIFEST_PATH.read_bytes()) | changes)


def write_parity_record(**changes):
    valid_record = {
        "steps": 9,
        "tolerance": 1e-4,
        "share_within_tolerance": 1,
        "largest_difference": 0,
    }
    edit_manifest(parity=valid_record | {"compared": hash_parity_files(EXPORT_DIRECTORY)} | changes)


def replace_onnx_graph():
    (EXPORT_DIRECTORY / "policy.onnx").write_bytes(b"another")
    checksums = json.loads(MANIFEST_PATH.read_bytes())["checksums"]
    edit_manifest(
        checksums=checksums | {"policy.onnx": hash_file(EXPORT_DIRECTORY / "policy.onnx")}
    )


def hash_bundle():
    return hash_files([BUNDLE_DIRECTORY], Path())


@pytest.fixture(autouse=True)
def _package_bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assemble_bundle(EXPORT_DIRECTORY)
    write_parity_record()
    write_json(EVALUATION_DIRECTORY / "clutter.json", METRICS)
    write_json(EVALUATION_DIRECTORY / "blocked.json", METRICS | {"clean_success": 1.0})
    write_json(PROVENANCE_PATH, {"checksums": json.loads(MANIFEST_PATH.read_bytes())["checksums"]})
    package.run(None)


def test_bundle_opens_and_its_card_has_counts_intervals_and_the_camera():
    assert list(Navigator(BUNDLE_DIRECTORY).manifest["evaluation"]) == ["blocked", "clutter"]
    card = (BUNDLE_DIRECTORY / "MODEL_CARD.md").read_text(encoding="utf-8")
    for expected in (
        "27: 90.0% (74.4 to 96.5)",
        "2: 6.7%",
        "`clutter`, 3 of 30",
        "1.92 rad (110°)",
    ):
        assert expected in card
    assert "a goal that moves slightly" in card.partition("## Known limits")[2]


def test_package_is_reproducible():
    original_hash = hash_bundle()
    package.run(None)
    assert hash_bundle() == original_hash


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda: edit_manifest(parity=None), "no complete record"),
        (lambda: write_parity_record(share_within_tolerance=0.9), "90.0%"),
        (lambda: write_parity_record(tolerance=1), "0.0001"),
        (lambda: write_parity_record(steps=0), "not compared"),
        (replace_onnx_graph, "other files"),
        (
            lambda: (EXPORT_DIRECTORY / "policy.onnx").write_bytes(b""),
            "policy.onnx: .*changed",
        ),
        (
            lambda: (EXPORT_DIRECTORY / "latentnav_runtime/watchdog.py").unlink(),
            "watchdog.py: missing",
        ),
        (lambda: MANIFEST_PATH.write_text("{"), "manifest.json: .*damaged"),
        (lambda: write_json(PROVENANCE_PATH, {"checksums": {}}), "not the scores of"),
        (lambda: shutil.rmtree(EVALUATION_DIRECTORY), "no scores"),
    ],
)
def test_package_rejects_an_invalid_export_and_keeps_the_old_bundle(corrupt, cause):
    (BUNDLE_DIRECTORY / "MODEL_CARD.md").write_text("the old one")
    original_hash = hash_bundle()
    corrupt()
    with pytest.raises(FormatError, match=f"{cause}.*'dvc repro"):
        package.run(None)
    assert hash_bundle() == original_hash


def test_package_removes_the_listed_files_of_an_older_layout_and_their_empty_directories():
    old_files = ("ros_core.py", "latentnav_vision/__init__.py", "latentnav_vision/lens.py")
    for name in (*old_files, "latentnav_vision/__pycache__/lens.cpython-38.pyc"):
        (BUNDLE_DIRECTORY / name).parent.mkdir(exist_ok=True)
        (BUNDLE_DIRECTORY / name).touch()
    manifest = json.loads((BUNDLE_DIRECTORY / "manifest.json").read_bytes())
    manifest["checksums"] |= {name: hash_file(BUNDLE_DIRECTORY / name) for name in old_files}
    write_json(BUNDLE_DIRECTORY / "manifest.json", manifest)
    package.run(None)
    expected = {path.name for path in EXPORT_DIRECTORY.iterdir()} | {"MODEL_CARD.md"}
    assert {path.name for path in BUNDLE_DIRECTORY.iterdir()} == expected


def package_with_score(clean_success):
    write_json(EVALUATION_DIRECTORY / "blocked.json", METRICS | {"clean_success": clean_success})
    package.run(None)


def run_restore(*arguments):
    Path("pipeline/latentnav").mkdir(parents=True, exist_ok=True)
    Path("dvc.yaml").touch()
    Path(".dvc").mkdir(exist_ok=True)
    Path(".dvc/config").write_text("[core]\nno_scm = true\n")
    return CliRunner().invoke(main, ["restore", *arguments], catch_exceptions=False).output


def add_note(note):
    with (BUNDLE_DIRECTORY / "MODEL_CARD.md").open("a") as card:
        card.write(f"{note}\n")


def test_package_keeps_user_files_and_notes_and_ignores_user_files_among_the_metrics():
    (BUNDLE_DIRECTORY / "camera.json").write_text("mine")
    (EVALUATION_DIRECTORY / "lab.json").write_text("mine")
    add_note("Slips on tiles.")
    package_with_score(0.5)
    card = (BUNDLE_DIRECTORY / "MODEL_CARD.md").read_text(encoding="utf-8")
    assert card.endswith("-->\n\nSlips on tiles.\n")
    assert "15: 50.0%" in card
    assert "30: 100.0%" not in card
    assert (BUNDLE_DIRECTORY / "camera.json").read_text() == "mine"
    assert Navigator(BUNDLE_DIRECTORY).manifest["evaluation"]["blocked"]["clean_success"] == 0.5


def test_package_reports_a_drop_and_a_suite_without_a_score(capsys):
    (EVALUATION_DIRECTORY / "clutter.json").unlink()
    package_with_score(0.25)
    output = capsys.readouterr().out
    assert "on blocked dropped from 100.0% to 25.0%" in output
    assert "no score where the previous had clutter 90.0%" in output
    assert "latentnav restore 1" in output
    package_with_score(0.5)
    assert "Warning" not in capsys.readouterr().out


def test_restore_recovers_the_bundle_after_two_bad_ones_and_can_be_undone():
    hashes = [hash_bundle()]
    for clean_success in (0.25, 0.1):
        package_with_score(clean_success)
        hashes.append(hash_bundle())
    assert "blocked: 100.0%" in run_restore().splitlines()[2]
    assert "latentnav restore 3" in run_restore("1")
    assert hash_bundle() == hashes[0]
    run_restore("3")
    assert hash_bundle() == hashes[2]
    assert "there is no backup 9" in run_restore("9")


def test_restore_keeps_the_current_user_files_and_notes():
    (BUNDLE_DIRECTORY / "camera.json").write_text("old")
    add_note("First note.")
    package_with_score(0.25)
    (BUNDLE_DIRECTORY / "camera.json").write_text("recalibrated")
    add_note("Second note.")
    run_restore("1")
    card = (BUNDLE_DIRECTORY / "MODEL_CARD.md").read_text(encoding="utf-8")
    assert card.endswith("-->\n\nFirst note.\nSecond note.\n")
    assert "30: 100.0%" in card
    assert (BUNDLE_DIRECTORY / "camera.json").read_text() == "recalibrated"
