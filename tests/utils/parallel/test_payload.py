from functools import partial
from pathlib import Path

import pytest

from latentnav.sim.robot import BIPED
from latentnav.utils.exceptions import ConfigError, DependencyError
from latentnav.utils.parallel import payload
from latentnav.utils.parallel.payload import load_packed_object, pack_jobs


def test_pack_jobs_includes_whole_directory_but_no_package_file(tmp_path):
    (tmp_path / "robots/meshes").mkdir(parents=True)
    (tmp_path / "robots/meshes/foot.obj").write_text("foot")
    job_payload, (job,) = pack_jobs(partial(Path.joinpath, tmp_path / "robots"), [BIPED])
    mesh = job_payload.unpack_function(tmp_path / "worker")("meshes/foot.obj")
    assert mesh.is_relative_to(tmp_path / "worker")
    assert list(job_payload.files.values()) == [mesh.read_bytes()] == [b"foot"]
    assert load_packed_object(job, tmp_path / "worker") == BIPED


def test_pack_jobs_rejects_oversized_payload(tmp_path, monkeypatch):
    monkeypatch.setattr(payload, "MAX_PAYLOAD_BYTES", 3)
    (tmp_path / "large").write_text("four")
    with pytest.raises(ConfigError, match="large is the largest"):
        pack_jobs(str, [tmp_path])


def test_validate_environment_rejects_different_library_version():
    job_payload, _ = pack_jobs(abs, [])
    job_payload.environment["mujoco"] = "3.0"
    with pytest.raises(DependencyError, match=r"mujoco 4\..*, not 3\.0"):
        job_payload.validate_environment()
