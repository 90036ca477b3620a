import json
import pickle
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from helpers.builders import make_box, make_episode, make_logged_episode
from latentnav.data.format import SHARD_ROWS
from latentnav.data.store import Store, _rechunk_blocks, write_store
from latentnav.task.types import FIELDS, Outcome, get_present_fields
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import hash_files, list_files

EPISODES = [make_episode(600, 0, Outcome.SUCCESS), make_episode(1, 1, Outcome.FALL, contact=[0, 0])]
SHARD = "frames/mask/c/0/0/0"


@pytest.fixture(scope="module")
def original_store(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("store") / "a.zarr", EPISODES, {"seed": 3})


@pytest.fixture
def store_copy(original_store, tmp_path):
    return shutil.copytree(original_store.path, tmp_path / "copy.zarr")


def test_iter_episodes_round_trips_across_shards(tmp_path):
    written = [*EPISODES, make_episode(SHARD_ROWS, 2), make_episode(7, 3)]
    store = write_store(tmp_path / "a.zarr", iter(written), {})
    for written_episode, read_episode in zip(written, store.iter_episodes(), strict=True):
        assert (read_episode.scene, read_episode.outcome) == (
            written_episode.scene,
            written_episode.outcome,
        )
        for expected, actual in zip(written_episode.frames, read_episode.frames, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
    assert len(list_files(store.path / "frames/mask")) == 3
    goals = np.concatenate([episode.frames.goal for episode in written])
    assert store.get_value_range("goal") == (goals.min(0).tolist(), goals.max(0).tolist())


def test_store_records_fields_provenance_and_summary(original_store):
    assert original_store.get_fields() == {
        name: spec for name, spec in FIELDS._asdict().items() if name != "rgb"
    }
    assert original_store.provenance == {"seed": 3}
    assert original_store.summary == {
        "episodes": 2,
        "steps": 601,
        "outcomes": {"success": 1, "fall": 1, "timeout": 0},
        "episodes_with_contact": 1,
    }
    assert zarr.open_group(original_store.path, mode="r")["episodes/steps"][:].tolist() == [600, 1]


def test_write_store_is_deterministic(original_store, tmp_path):
    second_store = write_store(tmp_path / "b.zarr", EPISODES, {"seed": 3})
    assert hash_files([second_store.path], second_store.path) == hash_files(
        [original_store.path], original_store.path
    )


def test_empty_store_is_readable(tmp_path):
    assert write_store(tmp_path / "a.zarr", [], {}).episodes() == []


def flip_bit(content, index):
    content = bytearray(content)
    content[index] ^= 4
    return content


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        (SHARD, None),
        (SHARD, lambda content: flip_bit(content, 1000)),
        (SHARD, lambda content: flip_bit(content, -20)),
        (SHARD, lambda content: content[:-100]),
        (SHARD, lambda content: b""),
        ("episodes/scene/c/0", None),
        ("episodes/outcome/c/0", None),
        ("frames/goal/zarr.json", None),
        ("frames/goal/zarr.json", lambda content: content[:50]),
        ("frames/goal/zarr.json", lambda content: content.replace(b"603", b"602", 1)),
        ("frames/goal/zarr.json", lambda content: content.replace(b"codecs", b"codecz")),
    ],
)
def test_corrupt_array_error_names_store_and_array(store_copy, file, damage):
    content = (store_copy / file).read_bytes()
    (store_copy / file).unlink()
    if damage:
        (store_copy / file).write_bytes(damage(content))
    with pytest.raises(FormatError, match=f"copy.zarr: {'/'.join(file.split('/')[:2])} .*dvc"):
        Store(store_copy).episodes()


def test_store_rejects_array_copied_from_another_field(store_copy):
    shutil.copytree(store_copy / "frames/tilt", store_copy / "frames/goal", dirs_exist_ok=True)
    with pytest.raises(FormatError, match=r"copy\.zarr: .*checksum"):
        Store(store_copy)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"format": "latentnav episodes", "version": 3}, "format version 3.*upgrade"),
        ({"format": "latentnav episodes", "version": 1}, "zarr.json is damaged"),
        ({}, "a Zarr group"),
    ],
)
def test_store_rejects_unsupported_format_attributes(store_copy, attributes, cause):
    root = json.loads((store_copy / "zarr.json").read_text())
    (store_copy / "zarr.json").write_text(json.dumps(root | {"attributes": attributes}))
    with pytest.raises(FormatError, match=f"copy.zarr: {cause}"):
        Store(store_copy)


@pytest.mark.parametrize("name", ["copy.zarr", "new.zarr"])
def test_failed_write_leaves_existing_files_unchanged(store_copy, tmp_path, name):
    initial_hash = hash_files([tmp_path], tmp_path)
    ragged = replace(EPISODES[1], frames=EPISODES[1].frames._replace(goal=np.zeros((5, 2))))
    with pytest.raises(FormatError, match=r"goal .* 5 and 2"):
        write_store(tmp_path / name, [EPISODES[0], ragged], {})
    assert list(tmp_path.iterdir()) == [store_copy]
    assert hash_files([tmp_path], tmp_path) == initial_hash


def test_store_never_runs_the_pickle_codec(store_copy, tmp_path, monkeypatch):
    # Older releases of numcodecs have no such switch.
    monkeypatch.setattr("numcodecs.pickles.ALLOW_UNSAFE_PICKLE_DECODE", True, raising=False)

    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    array = store_copy / "episodes/scene"
    attributes = json.loads((array / "zarr.json").read_text())["attributes"]
    (array / "zarr.json").unlink()
    layout = {"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "|O", "order": "C"}
    codecs = {"fill_value": "", "filters": [{"id": "vlen-utf8"}], "compressor": {"id": "pickle"}}
    (array / ".zarray").write_text(json.dumps(layout | codecs))
    (array / ".zattrs").write_text(json.dumps(attributes))
    (array / "0").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(FormatError, match="episodes/scene is damaged"):
        Store(store_copy).verify_checksums()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("directory", "old", "new", "cause"),
    [
        ("", '"mask"', '"../../other.zarr/frames/mask"', "unknown field"),
        ("frames/mask", '"zstd"', '"numcodecs.pickle"', "frames/mask is damaged"),
        ("frames/mask", "64", "64000", "too large"),
        ("frames/mask", "8192", "8192000000", "too large"),
    ],
)
def test_store_rejects_unsafe_metadata_on_open(store_copy, directory, old, new, cause):
    file = store_copy / directory / "zarr.json"
    file.write_text(re.sub(rf"(?<!\w){old}(?!\w)", new, file.read_text()))
    with pytest.raises(FormatError, match=cause):
        Store(store_copy)


def test_opening_a_missing_store_creates_no_files(tmp_path):
    with pytest.raises(FormatError, match=r"typo\.zarr: no episode store"):
        Store(tmp_path / "typo.zarr")
    assert list(tmp_path.iterdir()) == []


@given(st.lists(st.integers(1, 12), max_size=8), st.integers(1, 9))
def test_rechunk_blocks_yields_requested_lengths_for_any_block_size(lengths, block_size):
    rows = np.repeat(np.arange(len(lengths)), lengths)
    blocks = iter(np.split(rows, range(block_size, len(rows), block_size)))
    assert [list(chunk) for chunk in _rechunk_blocks(blocks, lengths)] == [
        [index] * length for index, length in enumerate(lengths)
    ]


def test_iter_episodes_verifies_checksums_before_yielding(store_copy):
    (store_copy / SHARD).unlink()
    with pytest.raises(FormatError, match=r"frames/mask .*checksum.* c/\d/0/0 "):
        next(Store(store_copy).iter_episodes())


def test_recovery_hint_of_imported_store_names_the_import_command(tmp_path):
    store = write_store(tmp_path / "datasets/imported/lab.zarr", [make_episode(3)], {})
    shutil.rmtree(store.path / "frames/command/c")
    with pytest.raises(FormatError, match="data import --force"):
        store.verify_checksums()


def test_get_value_range_reads_only_attributes(tmp_path):
    episodes = [make_episode(1, goal=[[2, -1], [3, 0]]), make_episode(0, goal=[[1, -0.5]])]
    store = write_store(tmp_path / "a.zarr", episodes, {})
    for name in ("goal", "mask"):
        shutil.rmtree(store.path / "frames" / name / "c")
    assert (store.get_value_range("goal"), store.get_value_range("mask")) == (
        ([1, -1], [3, 0]),
        ([0], [1]),
    )


def test_store_omits_missing_fields_and_is_written_as_version_2(original_store, tmp_path):
    written = [
        make_logged_episode(4, extra_fields=["goal"]),
        make_logged_episode(0, 1, extra_fields=["goal"]),
    ]
    store = write_store(tmp_path / "a.zarr", written, {})
    assert store.field_names == ["mask", "command", "goal", "tilt"]
    assert store.summary["episodes_with_contact"] is None
    for written_episode, read_episode in zip(written, store.episodes(), strict=True):
        assert (read_episode.scene, read_episode.outcome, read_episode.frames.pose) == (
            None,
            "timeout",
            None,
        )
        np.testing.assert_equal(read_episode.frames, written_episode.frames)
    versions = [
        zarr.open_group(opened_store.path, mode="r").attrs["version"]
        for opened_store in (original_store, store)
    ]
    assert versions == [2, 2]


def test_version_1_store_is_readable_and_keeps_its_checksum(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version_1.zarr.zip"), tmp_path / "old.zarr")
    store = Store(tmp_path / "old.zarr")
    assert zarr.open_group(store.path, mode="r").attrs["version"] == 1
    episodes = store.episodes()
    summaries = [(episode.scene.id, episode.steps, episode.outcome) for episode in episodes]
    assert summaries == [("of-3", 2, "fall"), ("of-2", 1, "timeout")]
    for episode in episodes:
        assert episode.scene.obstacles == (make_box(2, 1),)
        assert tuple(get_present_fields(episode.frames)) == FIELDS._fields
        for rows in episode.frames:
            assert (rows.ravel() == (np.arange(rows.size) % 7).astype(rows.dtype)).all()
    assert store.get_value_range("goal") == ([0, 1], [4, 5])
    assert write_store(tmp_path / "new.zarr", episodes, {}).sha256 == store.sha256


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tilt": [[0, 0], [0, np.nan]]}, "tilt is NaN in frame 1"),
        ({"clearance": [-np.inf, 0]}, "clearance is -inf in frame 0"),
        ({"ranges": np.full((2, 32), 1e6)}, "ranges is 1e.06 in frame 0.*float16"),
        ({"mask": np.full((2, 64, 64), np.nan)}, "mask is NaN"),
        ({"mask": np.full((2, 64, 64), 256)}, "mask is 256"),
        ({"mask": np.zeros((2, 64, 32))}, r"mask has shape \(2, 64, 32\), not \(frames, 64, 64"),
        ({"clearance": 1.0}, "clearance has shape"),
        ({"goal": [["a", "b"]] * 2}, "goal holds .* not numbers"),
        ({"tilt": None}, "has no tilt"),
        ({"pose": None}, "episode 0 .* pose"),
    ],
)
def test_write_store_names_episode_and_field_of_invalid_frames(tmp_path, fields, cause):
    invalid_episode = replace(EPISODES[1], frames=EPISODES[1].frames._replace(**fields))
    with pytest.raises(FormatError, match=rf"a\.zarr: episode 1 \(test-1\).*{cause}"):
        write_store(tmp_path / "a.zarr", [EPISODES[1], invalid_episode], {})
    assert list(tmp_path.iterdir()) == []
