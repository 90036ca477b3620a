import sys

import pytest
from PIL import Image

from helpers.builders import make_logged_episode
from helpers.full_disk import limit_file_size
from latentnav.evaluation.visualization.episode_player import (
    write_episode_animation,
)
from latentnav.evaluation.visualization.video_writer import write_animation
from latentnav.utils.exceptions import DependencyError, OutputError


def test_mp4_without_ffmpeg_raises_dependency_error_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(DependencyError, match="imageio-ffmpeg"):
        write_episode_animation(tmp_path / "a.mp4", make_logged_episode(1), "", speed=1)
    assert list(tmp_path.iterdir()) == []


def test_full_disk_raises_output_error_and_keeps_existing_video(tmp_path):
    path, images = tmp_path / "a.mp4", [Image.new("RGB", (64, 64), "red")] * 4
    write_animation(path, images, 0.25)
    original_bytes = path.read_bytes()
    with pytest.raises(OutputError, match=r"a\.mp4"), limit_file_size(len(original_bytes) // 2):
        write_animation(path, images, 0.25)
    assert path.read_bytes() == original_bytes
