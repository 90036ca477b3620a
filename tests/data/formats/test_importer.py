import io
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from helpers.dataset_files import (
    concatenate_arrays,
    make_dreamer_arrays,
    make_flat_d4rl_arrays,
    make_foreign_episode,
    make_minari_arrays,
    make_robomimic_arrays,
    omit_arrays,
    save_arrays,
)
from latentnav.data.formats import alignment
from latentnav.data.formats.common import DatasetImportOptions
from latentnav.data.formats.importer import list_import_files, select_reader
from latentnav.task.types import Outcome, tree_index
from latentnav.utils.exceptions import ConfigError, FormatError

EPISODES = [
    make_foreign_episode(4, 0, Outcome.FALL),
    make_foreign_episode(1, 1, Outcome.TIMEOUT),
    make_foreign_episode(3, 2, Outcome.SUCCESS),
]
EPISODE = EPISODES[0]
MASKS = EPISODE.frames.mask
MASKS_0_255 = MASKS * 255


def read_episodes(path, notes=None, **options):
    files = list_import_files(path)
    note = ([] if notes is None else notes).append
    return list(select_reader(files[0]).read_episodes(files, DatasetImportOptions(**options), note))


def assert_episodes_equal(actual, expected):
    assert [episode.outcome for episode in actual] == [episode.outcome for episode in expected]
    np.testing.assert_equal(
        [episode.frames for episode in actual], [episode.frames for episode in expected]
    )


def write_dreamer_episodes(directory, episodes):
    for index, episode in enumerate(episodes):
        save_arrays(directory / f"{index:02}.npz", make_dreamer_arrays(episode))
    return directory


def write_dreamer_chunk(directory, episodes):
    tables = (
        make_dreamer_arrays(episode) | {"action": np.roll(episode.frames.command, -1, 0)}
        for episode in episodes
    )
    arrays = concatenate_arrays(tables)
    return save_arrays(
        directory / "a.npz", arrays | {"stepid": np.zeros((len(arrays["mask"]), 20), "u1")}
    )


WRITERS = {
    "minari": lambda directory, episodes: save_arrays(
        directory / "a.hdf5", make_minari_arrays(episodes)
    ),
    "d4rl": lambda directory, episodes: save_arrays(
        directory / "a.h5", make_flat_d4rl_arrays(episodes)
    ),
    "d4rl npz": lambda directory, episodes: save_arrays(
        directory / "a.npz", make_flat_d4rl_arrays(episodes)
    ),
    "robomimic": lambda directory, episodes: save_arrays(
        directory / "a.hdf5", make_robomimic_arrays(episodes)
    ),
    "dreamer": write_dreamer_episodes,
    "dreamer 3": write_dreamer_chunk,
}
ENDINGS = {"robomimic": "timeout"}  # its `dones` also marks the time limit


@pytest.mark.parametrize("layout", WRITERS)
@settings(max_examples=5)
@given(st.lists(st.tuples(st.integers(1, 5), st.sampled_from(Outcome)), min_size=1, max_size=3))
def test_every_format_yields_same_episodes_from_commands_or_actions(
    tmp_path_factory, layout, episode_specs
):
    episodes = [
        make_foreign_episode(steps, seed, outcome)
        for seed, (steps, outcome) in enumerate(episode_specs)
    ]
    path = WRITERS[layout](tmp_path_factory.mktemp("files"), episodes)
    ending = ENDINGS.get(layout)
    assert_episodes_equal(read_episodes(path, ending=ending), episodes)
    assert_episodes_equal(
        read_episodes(path, names={"command": ""}, actions="command", ending=ending), episodes
    )


@pytest.mark.parametrize("layout", ["minari", "robomimic"])
def test_episode_groups_are_read_in_numeric_order(tmp_path, layout):
    episodes = [make_foreign_episode(1, seed) for seed in range(11)]
    assert_episodes_equal(
        read_episodes(WRITERS[layout](tmp_path, episodes), ending=ENDINGS.get(layout)), episodes
    )


@pytest.mark.parametrize(("action_type", "scale"), [("increment", 1), ("normalised", 40)])
def test_increments_are_summed_from_zero_command(tmp_path, action_type, scale):
    arrays = omit_arrays(make_flat_d4rl_arrays([EPISODE]), "command")
    arrays["actions"] = np.diff(EPISODE.frames.command, axis=0) * scale
    (actual,) = read_episodes(save_arrays(tmp_path / "a.h5", arrays), actions=action_type)
    np.testing.assert_allclose(actual.frames.command, EPISODE.frames.command, atol=1e-6)


def test_increments_require_the_first_frame_of_the_episode(tmp_path):
    arrays = {name: rows[1:] for name, rows in make_dreamer_arrays(EPISODE).items()}
    with pytest.raises(FormatError, match="mid-episode"):
        read_episodes(save_arrays(tmp_path / "a.npz", arrays), actions="increment")


def test_field_mapping_accepts_names_slices_and_actions_as_commands(tmp_path):
    arrays = make_flat_d4rl_arrays(EPISODES)
    for group in ("observations", "next_observations"):
        parts = [arrays.pop(f"{group}/{name}") for name in ("goal", "tilt", "mask", "command")]
        arrays[group] = np.hstack([part.reshape(len(part), -1) for part in parts[:3]])
    arrays["ended"] = arrays.pop("terminals")
    names = {"goal": "observations[:2]", "tilt": "observations[2:4]", "mask": "/observations[4:]"}
    names |= {"command": "actions", "terminal": "ended"}
    assert_episodes_equal(
        read_episodes(save_arrays(tmp_path / "a.h5", arrays), names=names), EPISODES
    )


def test_every_row_is_a_frame_without_next_observations(tmp_path):
    arrays, notes = (
        omit_arrays(make_flat_d4rl_arrays([*EPISODES, make_foreign_episode(2)]), "next_"),
        [],
    )
    arrays["timeouts"][-1] = False
    actual = read_episodes(save_arrays(tmp_path / "a.h5", arrays), notes, ending="fall")
    np.testing.assert_equal(actual[0].frames, tree_index(EPISODE.frames, slice(-1)))
    assert [len(episode.frames.mask) for episode in actual] == [4, 1, 3, 2]
    assert [episode.outcome == "timeout" for episode in actual] == [False, True, False, True]
    assert any("no frame after" in note for note in notes)


@pytest.mark.parametrize(
    ("last_frame_outcome", "flags", "ending", "outcome"),
    [
        ("timeout", {"is_last": 1}, "timeout", "timeout"),
        ("timeout", {"discount": 0}, "timeout", "timeout"),
        ("timeout", {"discount": 0}, "success", "success"),
        ("timeout", {"discount": 1}, "success", "timeout"),
        ("timeout", {"is_terminal": 1}, "fall", "fall"),
        ("timeout", {"is_terminal": 1}, "timeout", "timeout"),
        ("timeout", {"is_terminal": 1, "truncated": 1}, None, "timeout"),
        ("timeout", {"is_terminal": 1, "success": 1}, None, "success"),
        ("success", {"is_terminal": 0, "is_last": 1}, None, "timeout"),
        ("success", {"done": 1, "truncated": 1}, None, "timeout"),
        ("success", {"is_terminal": 1, "success": 0}, None, "fall"),
        ("success", {"is_terminal": 1, "truncated": 1}, None, "success"),
        ("fall", {"discount": 0}, "success", "fall"),
        ("fall", {}, None, "timeout"),
    ],
)
def test_outcome_is_inferred_from_flags_last_frame_and_ending(
    tmp_path, last_frame_outcome, flags, ending, outcome
):
    arrays = omit_arrays(make_dreamer_arrays(make_foreign_episode(1, 0, last_frame_outcome)), "is_")
    arrays |= {name: np.array([name == "discount", flag], float) for name, flag in flags.items()}
    assert [
        episode.outcome
        for episode in read_episodes(save_arrays(tmp_path / "a.npz", arrays), ending=ending)
    ] == [outcome]


@pytest.mark.parametrize(
    ("name", "values", "signal"),
    [("done", [0, 1], "a done flag"), ("discount", [1, 0], "a discount of 0")],
)
def test_unexplained_end_requires_the_ending_option(tmp_path, name, values, signal):
    arrays = omit_arrays(make_dreamer_arrays(make_foreign_episode(1, 0, "timeout")), "is_") | {
        name: np.array(values)
    }
    with pytest.raises(FormatError, match=f"{signal}.*--ending"):
        read_episodes(save_arrays(tmp_path / "a.npz", arrays))


def test_npz_with_gymnasium_names_uses_d4rl_alignment(tmp_path):
    names = {"terminals": "terminations", "timeouts": "truncations"}
    arrays = {names.get(name, name): rows for name, rows in make_flat_d4rl_arrays(EPISODES).items()}
    assert_episodes_equal(
        read_episodes(save_arrays(tmp_path / "a.npz", arrays), actions="command"), EPISODES
    )


def test_unflagged_timeout_is_detected_from_next_observations(tmp_path):
    assert_episodes_equal(
        read_episodes(
            save_arrays(tmp_path / "a.h5", omit_arrays(make_flat_d4rl_arrays(EPISODES), "timeouts"))
        ),
        EPISODES,
    )


def test_long_episode_is_split_without_losing_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(alignment, "MAX_EPISODE_STEPS", 3)
    actual = read_episodes(WRITERS["d4rl"](tmp_path, [EPISODE]))
    assert [episode.outcome for episode in actual] == ["timeout", "fall"]
    expected = [tree_index(EPISODE.frames, slice(4)), tree_index(EPISODE.frames, slice(3, 5))]
    np.testing.assert_equal([episode.frames for episode in actual], expected)


def test_motion_is_computed_from_poses(tmp_path):
    poses = np.array([[1, 1, np.pi / 2], [0.95, 1.2, np.pi * 0.75]])
    (actual,) = read_episodes(
        save_arrays(
            tmp_path / "a.npz", make_dreamer_arrays(make_foreign_episode(1)) | {"pose": poses}
        )
    )
    np.testing.assert_allclose(actual.frames.motion, [[0, 0, 0], [0.2, 0.05, np.pi / 4]], atol=1e-6)


def encode_images(images, image_format="JPEG"):
    rows = np.empty(len(images), h5py.vlen_dtype(np.uint8))
    for index, image in enumerate(images):
        Image.fromarray(image).save(content := io.BytesIO(), image_format)
        rows[index] = np.frombuffer(content.getvalue(), np.uint8)
    return rows


def write_minari_masks(directory, masks, **overrides):
    arrays = {"observations/mask": masks, **overrides}
    arrays = make_minari_arrays([EPISODE]) | {
        f"episode_0/{name}": rows for name, rows in arrays.items()
    }
    return save_arrays(directory / "a.hdf5", arrays)


ENCODINGS = {
    "bool": MASKS.astype(bool),
    "0/255": MASKS_0_255,
    "float": MASKS.astype(np.float16),
    "float 0/255": MASKS_0_255.astype(float),
    "soft": MASKS * 0.7 + 0.2,
    "channel first": MASKS[:, None].astype(np.int64),
    "channel last": MASKS_0_255[..., None],
    "three first": MASKS_0_255[:, None].repeat(3, 1),
    "three last": MASKS[..., None].repeat(3, -1),
    "JPEG": encode_images(MASKS_0_255),
    "color JPEG": encode_images(MASKS_0_255[..., None].repeat(3, -1)),
    "JPEG strings": np.array([bytes(row) for row in encode_images(MASKS_0_255)]),
    "PNG": encode_images(MASKS, "PNG"),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_mask_encoding_decodes_to_same_labels(tmp_path, encoding):
    (actual,) = read_episodes(write_minari_masks(tmp_path, ENCODINGS[encoding]))
    np.testing.assert_array_equal(actual.frames.mask, MASKS, strict=True)


@pytest.mark.parametrize(
    ("stored", "mask_type", "expected"),
    [
        (MASKS * 7, None, MASKS * 7),
        (MASKS_0_255, "labels", MASKS_0_255),
        (MASKS * 200 + 9, "grey", MASKS),
    ],
)
def test_labels_are_preserved_and_gray_levels_are_thresholded(
    tmp_path, stored, mask_type, expected
):
    assert (
        read_episodes(write_minari_masks(tmp_path, stored), masks=mask_type)[0].frames.mask
        == expected
    ).all()


def test_channel_first_rgb_images_are_transposed(tmp_path):
    rgb = np.random.default_rng(0).integers(256, size=(5, 64, 64, 3), dtype=np.uint8)
    path = write_minari_masks(tmp_path, MASKS, **{"observations/rgb": rgb.transpose(0, 3, 1, 2)})
    assert (read_episodes(path)[0].frames.rgb == rgb).all()


def corrupt_value(rows, value):
    rows = rows.astype(float)
    rows[2].flat[0] = value
    return rows


@pytest.mark.parametrize(
    ("name", "rows", "cause"),
    [
        ("observations/mask", corrupt_value(MASKS, np.nan), "mask is NaN in frame 2"),
        ("observations/mask", corrupt_value(MASKS, -1), "mask is -1 in frame 2"),
        ("observations/mask", MASKS[:, :32], r"mask has frames of shape \(32, 64\)"),
        ("observations/mask", MASKS * 200 + 9, "--masks labels or --masks grey"),
        ("observations/mask", np.stack([MASKS, MASKS, 0 * MASKS], -1), "color image"),
        ("observations/mask", encode_images(MASKS), "JPEG of labels"),
        ("observations/mask", encode_images(MASKS_0_255[:, :32]), "64×32 pixels"),
        ("observations/mask", encode_images(MASKS_0_255, "EPS"), "JPEG or PNG"),
        (
            "observations/mask",
            np.array([bytes(row)[:-30] for row in encode_images(MASKS_0_255)]),
            "0: damaged",
        ),
        ("observations/mask", MASKS[:0], "has no frames"),
        ("observations/goal", corrupt_value(EPISODE.frames.goal, np.inf), "goal is inf in frame 2"),
        (
            "observations/tilt",
            EPISODE.frames.command,
            r"tilt has shape \(5, 3\), not \(frames, 2\)",
        ),
        ("observations/tilt", EPISODE.frames.tilt[1:], "tilt has 4 rows for 5 frames"),
        ("actions", corrupt_value(EPISODE.frames.command[1:], np.nan), "actions is NaN"),
        ("terminations", np.zeros(2), "terminations has 2 rows for 5 frames"),
        ("terminations", corrupt_value(np.zeros((4, 1)), np.nan), "terminations is not one finite"),
        ("observations/rear/mask", MASKS, "choose with --map mask="),
    ],
)
def test_invalid_array_error_names_file_episode_and_array(tmp_path, name, rows, cause):
    with pytest.raises(FormatError, match=rf"a\.hdf5: episode_0.*{cause}"):
        read_episodes(write_minari_masks(tmp_path, MASKS, **{name: rows}))


@pytest.mark.parametrize(
    ("names", "error_type", "cause"),
    [
        ({"maks": "x"}, ConfigError, "maks.*'mask'"),
        ({"seg": "mask"}, ConfigError, "--map mask=seg"),
        ({"mask": "seg"}, FormatError, "'seg'.*\n.* actions"),
        ({"tilt": "actions[2:4]"}, FormatError, r"actions has shape \(4, 3\)"),
    ],
)
def test_invalid_field_mapping_is_rejected(tmp_path, names, error_type, cause):
    with pytest.raises(error_type, match=cause):
        read_episodes(write_minari_masks(tmp_path, MASKS), names=names)


@pytest.mark.parametrize("layout", ["minari", "d4rl", "dreamer 3"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5, 0.99])
def test_truncated_file_is_rejected(tmp_path, layout, kept_fraction):
    path = WRITERS[layout](tmp_path, EPISODES)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(FormatError, match=f"{path.name}: damaged"):
        read_episodes(path)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"total_episodes": 4}, "3 episodes.* 4;"),
        ({"minari_version": "2.0.0"}, "from Minari 2.0.0.*upgrade"),
        ({"latentnav": {"version": 2}}, "metadata.json: format version 2.*upgrade"),
        ({"latentnav": {"version": 1}}, "metadata.json: damaged"),
        (3, "metadata.json: damaged"),
    ],
)
def test_invalid_minari_metadata_is_rejected(tmp_path, metadata, cause):
    save_arrays(tmp_path / "main_data.hdf5", make_minari_arrays(EPISODES))
    (tmp_path / "metadata.json").write_text(json.dumps(metadata))
    with pytest.raises(FormatError, match=cause):
        read_episodes(tmp_path)


def test_virtual_dataset_is_rejected(tmp_path):
    path = save_arrays(tmp_path / "a.h5", omit_arrays(make_flat_d4rl_arrays([EPISODE]), "mask"))
    layout = h5py.VirtualLayout((4, 64, 64), "u1")
    layout[:] = h5py.VirtualSource("gone.h5", "mask", (4, 64, 64))
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("observations/mask", layout)
    with pytest.raises(FormatError, match=r"mask .*another file"):
        read_episodes(path)


def test_pickled_array_is_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    arrays, pickled = make_dreamer_arrays(EPISODE), np.array([Marker()] * 5)
    assert_episodes_equal(
        read_episodes(save_arrays(tmp_path / "a.npz", arrays | {"info": pickled})), [EPISODE]
    )
    with pytest.raises(FormatError, match="tilt is pickled"):
        read_episodes(save_arrays(tmp_path / "a.npz", arrays | {"tilt": pickled}))
    assert not (tmp_path / "ran").exists()
