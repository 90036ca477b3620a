import json
from pathlib import Path

import numpy as np
import pytest
from benchmarks.recorder import Message, make_image_fields, write_bag

from helpers.builders import CAMERA
from helpers.rosbags import (
    IMAGE,
    SPEED,
    TURN_RATE,
    make_command_messages,
    make_imu_messages,
    make_log_messages,
)
from latentnav.data.manifest import get_twist_per_command
from latentnav.data.store import Store
from latentnav.utils.exceptions import ConfigError

pytestmark = pytest.mark.slow


def test_ros1_bag_ros2_directory_and_mcap_file_give_same_store(run_cli, project):
    write_bag(Path("one.bag"), make_log_messages())
    write_bag(Path("two"), make_log_messages())
    for arguments in (["one.bag"], ["two"], ["two/two.mcap", "--name", "three"]):
        assert "8 steps" in run_cli("data", "import", *arguments)
    stores = list(map(Store, Path("datasets/imported").glob("*.zarr")))
    assert (len(stores), len({store.sha256 for store in stores})) == (3, 1)
    nominal = (0.65 * SPEED / 0.30, 0, 0.65 * TURN_RATE / 0.5)
    assert stores[0].read("frames/command")[1] == pytest.approx(nominal)


def test_import_accepts_log_directory_and_metadata_file(run_cli, project):
    Path("day").mkdir()
    write_bag(Path("day/one.bag"), make_log_messages())
    write_bag(Path("day/2"), make_log_messages())
    assert "2 episodes of 16 steps" in run_cli("data", "import", "day")
    assert 'add "2" to' in run_cli("data", "import", "day/2/metadata.yaml")


def test_directory_named_like_a_bag_is_read_with_or_without_metadata(run_cli, project):
    directory = write_bag(Path("lab"), make_log_messages(), "SQLITE3", "FILE").rename("lab.bag")
    assert "1 episode of 8 steps" in run_cli("data", "import", directory)
    (directory / "metadata.yaml").unlink()
    assert "1 episode of 8 steps" in run_cli("data", "import", directory, "--force")


def test_mounting_frame_and_timing_options_are_recorded_in_the_store(run_cli, project):
    options = "--imu-mounting 0 0.1 0 --base-frame base_link --timestamps header"
    run_cli("data", "import", write_bag(Path("lab.bag"), make_log_messages()), *options.split())
    store = Store(Path("datasets/imported/lab.zarr"))
    settings = store.provenance["imported"]["options"]["log"]
    expected = {"imu_mounting": [0, 0.1, 0], "base_frame": "base_link", "timestamps": "header"}
    assert settings.items() >= expected.items()
    assert store.read("frames/tilt")[0] == pytest.approx((0, -0.1))


def test_import_gives_specific_hint_for_unsupported_log(run_failing_cli, project):
    Path("a.bag.active").touch()
    assert "rosbag reindex" in run_failing_cli("data", "import", "a.bag.active")
    Path("a.zarr").mkdir()
    assert "copy it into datasets/imported/" in run_failing_cli("data", "import", "a.zarr")
    file = next(write_bag(Path("other"), make_log_messages()).glob("*.mcap"))
    file.write_bytes(file.read_bytes().replace(b"ros2", b"ros1", 1))
    assert "ROS 2 did not record" in run_failing_cli("data", "import", file)


def test_camera_settings_survive_export(run_cli, project):
    run_cli("data", "import", write_bag(Path("lab.bag"), make_log_messages()))
    run_cli("data", "export", "lab", "shared.hdf5")
    run_cli("data", "import", "shared.hdf5")
    stores = (Store(Path(f"datasets/imported/{name}.zarr")) for name in ("lab", "shared"))
    first, second = (store.provenance["imported"]["options"]["log"] for store in stores)
    assert first == second


def test_camera_file_is_applied_and_recorded(run_cli, project):
    focal = CAMERA.compute_focal_length(64)
    settings = {
        "calibration": {"width": 64, "height": 64, "k": [focal, 0, 31.5, 0, focal, 31.5, 0, 0, 1]},
        "mounting": {"position": CAMERA.position, "pitch": CAMERA.pitch},
        "obstacles": {"method": "mask"},
    }
    file = project / "head.json"
    file.write_text(json.dumps(settings))
    run_cli("data", "import", write_bag(Path("lab.bag"), make_log_messages()), "--camera", file)
    store = Store(Path("datasets/imported/lab.zarr"))
    assert store.provenance["imported"]["options"]["log"]["camera_file"] == "head.json"
    assert store.read("frames/mask").any()


def test_get_twist_per_command_returns_import_scale(run_cli, project):
    stores = []
    for name, forward in (("a", 0.5), ("b", 0.5), ("c", 1)):
        bag = write_bag(Path(f"{name}.bag"), make_log_messages())
        run_cli("data", "import", bag, "--velocity-per-command", forward, 0.2, 0.8)
        stores.append(Store(Path(f"datasets/imported/{name}.zarr")))
    assert get_twist_per_command([]) is None
    assert get_twist_per_command(stores[:2]) == [0.5, 0.2, 0.8]
    with pytest.raises(ConfigError, match=r"b\.zarr and .*c\.zarr .* --velocity-per-command"):
        get_twist_per_command(stores)


def test_color_options_are_applied_and_late_error_leaves_no_store(
    run_cli, run_failing_cli, project
):
    red = np.full((48, 48, 3), (200, 0, 0), np.uint8)
    red[24:] = 128
    images = [Message(t, "/image", IMAGE, make_image_fields(t, red, "rgb8")) for t in (0, 0.25)]
    write_bag(Path("red.bag"), images + make_imu_messages() + make_command_messages())
    assert "--hue FROM TO" in run_failing_cli("data", "import", "red.bag")
    assert "--value needs --hue" in run_failing_cli("data", "import", "red.bag", "--value", 0, 1)
    options = ("--hue", 340, 20, "--map", "camera_info=none")
    run_cli("data", "import", "red.bag", *options, "--velocity-per-command", 1, 1, 1)
    frames = Store(Path("datasets/imported/red.zarr")).episodes()[0].frames
    assert frames.mask[:, :32].all()
    assert not frames.mask[:, 32:].any()
    assert frames.command[1] == pytest.approx((SPEED, 0, TURN_RATE))
    assert "--value is (1.0, 0.0)" in run_failing_cli(
        "data", "import", "red.bag", "--force", *options, "--value", 1, 0
    )

    invalid_image = Message(2, "/image", IMAGE, make_image_fields(2, red // 2, "64FC1"))
    write_bag(
        Path("late.bag"), [*images, invalid_image, *make_imu_messages(), *make_command_messages()]
    )
    assert "/image at 2.00 s" in run_failing_cli("data", "import", "late.bag", *options)
    assert [path.name for path in Path("datasets/imported").glob("*.zarr")] == ["red.zarr"]
    assert not list(Path("datasets").rglob(".partial*"))


def test_retrain_rejects_invalid_imported_store_before_changing_settings(run_failing_cli, project):
    before = Path("params.yaml").read_bytes()
    assert "lab.zarr: missing" in run_failing_cli("retrain", "--set", "imported=[lab]")
    assert "NAME alone" in run_failing_cli("retrain", "--set", "imported=[lab.zarr]")
    assert "listed twice" in run_failing_cli("retrain", "--set", "imported=[lab, lab]")
    assert Path("params.yaml").read_bytes() == before
