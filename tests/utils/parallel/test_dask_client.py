import os
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from helpers.builders import CAMERA, make_box, make_scene
from helpers.dask_cluster import (
    LOOPBACK_ONLY,
    Cluster,
    create_marker_file,
    read_path_and_content,
    start_agent_and_kill_worker,
)
from helpers.disc_robot import GAIT, write_puck
from latentnav.data.store import write_store
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.sim.robot import Robot
from latentnav.sim.rollout import keep_episode, run_episodes
from latentnav.task.agent import EpisodeSpec
from latentnav.task.scenes.io import write_scenes
from latentnav.task.scripted_agents import GoalSeekingAgent, NoisyGoalSeekingAgent
from latentnav.utils.exceptions import DependencyError, FormatError
from latentnav.utils.io import hash_files
from latentnav.utils.parallel.pool import map_jobs

dask = pytest.importorskip("dask")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def running_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(running_cluster, monkeypatch, tmp_path):
    running_cluster.scale_workers(1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LATENTNAV_SCHEDULER", running_cluster.address)
    monkeypatch.setenv("LATENTNAV_WORKERS", "1")
    return running_cluster


def set_short_timeout():
    return dask.config.set({"distributed.comm.timeouts.connect": "1s"})


def test_store_bytes_are_identical_when_worker_is_killed(cluster, monkeypatch, tmp_path):
    monkeypatch.setattr("latentnav.sim.rollout.EPISODE_BATCH_SIZE", 1)
    episode_specs = [
        EpisodeSpec(make_scene(id=str(i), time_limit=2, obstacles=[make_box(2, 0)]), i)
        for i in range(12)
    ]

    def collect_and_hash(agent, name):
        store = write_store(
            Path(name), run_episodes(agent, CAMERA, episode_specs, "", keep_episode), {}
        )
        return hash_files([store.path], store.path)

    cluster.scale_workers(2)
    workers = [worker.pid for worker in cluster.workers]
    remote_hash = collect_and_hash(
        partial(
            start_agent_and_kill_worker, NoisyGoalSeekingAgent, workers, str(tmp_path / "killed")
        ),
        "a",
    )
    assert {worker.poll() for worker in cluster.workers} == {None, -9}
    monkeypatch.delenv("LATENTNAV_SCHEDULER")
    assert remote_hash == collect_and_hash(NoisyGoalSeekingAgent, "b")


def test_bundle_scores_are_identical_and_only_scheduler_is_contacted(cluster):
    write_scenes(Path("scenes.jsonl"), [make_scene(time_limit=3, obstacles=[make_box(2, 0)])])
    for name, address in {"remote": cluster.address, "local": ""}.items():
        options = ["--policy", TEMPLATE_DIRECTORY / "models/bundle", "--scenes", "scenes.jsonl"]
        subprocess.run(
            [sys.executable, TEMPLATE_DIRECTORY / "cli.py", "evaluate", *options, "--json", name],
            env=os.environ | {"LATENTNAV_SCHEDULER": address, "PYTHONPATH": str(LOOPBACK_ONLY)},
            check=True,
        )
    assert Path("remote").read_text() == Path("local").read_text()


def test_socket_guard_exits_before_connecting_to_another_address():
    with socket.create_server(("127.0.0.2", 0)) as listener:
        code = f"import socket; socket.socket().connect({listener.getsockname()})"
        environment = os.environ | {"PYTHONPATH": str(LOOPBACK_ONLY)}
        assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == 70
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_worker_reads_current_copy_of_file(cluster):
    (file := Path("un robot élève/r1.ckpt")).parent.mkdir()
    for content in ("first", "second"):
        file.write_text(content)
        ((worker_path, actual),) = map_jobs(read_path_and_content, [file])
        assert actual == content
        assert Path(worker_path).is_relative_to(cluster.directory)


def test_worker_receives_edit_to_module_imported_by_gait(cluster):
    gait = "from tuning import GAIN\n" + GAIT.replace("(command *", "(GAIN * command *")
    write_puck(Path("robots"), gait=gait)
    robot = Robot.from_names("robots/puck.xml", "robots/gait.py:Slide", Path(), Path("robots"))
    distances = []
    for gain in (1, 0):
        Path("robots/tuning.py").write_text(f"GAIN = {gain}")
        (episode,) = run_episodes(
            GoalSeekingAgent,
            CAMERA,
            [EpisodeSpec(make_scene(time_limit=3), 0)],
            "",
            keep_episode,
            robot,
        )
        distances.append(np.hypot(*episode.frames.pose[-1, :2]))
    assert distances[0] > 0.15
    assert distances[1] < 0.01


def test_worker_with_different_source_is_rejected_until_corrected(cluster):
    assert list(map_jobs(abs, [-1])) == [1]
    original = (file := cluster.source / "task/robot_spec.py").read_bytes()
    file.write_bytes(original + b"ROBOT_RADIUS = 1\n")
    try:
        with pytest.raises(DependencyError, match=r"task/robot_spec\.py"):
            list(map_jobs(abs, [-1]))
    finally:
        file.write_bytes(original)
    assert list(map_jobs(abs, [-1])) == [1]


def test_map_jobs_limits_pending_jobs(cluster, tmp_path):
    names = [str(tmp_path / f"job {i}") for i in range(20)]
    results = map_jobs(create_marker_file, names)
    first = next(results)
    time.sleep(0.5)
    assert len(list(tmp_path.iterdir())) <= 4
    assert [first, *results] == names


@pytest.mark.parametrize(
    ("function", "job", "error", "message"),
    [
        (
            Robot().validate_file_path,
            Path("/gone/body.xml"),
            FormatError,
            "^/gone/body.xml: no such file",
        ),
        (int, "x", RuntimeError, "(?s)on a worker.*ValueError"),
        (os._exit, 1, DependencyError, "died repeatedly"),
    ],
    ids=["user error", "error", "crash"],
)
def test_map_jobs_reports_cause_of_failed_job(cluster, function, job, error, message):
    with pytest.raises(error, match=message):
        list(map_jobs(function, [job]))


def test_map_jobs_raises_when_cluster_has_no_workers(cluster):
    results = map_jobs(abs, range(20))
    assert next(results) == 0
    cluster.scale_workers(0)
    for iterator in (results, map_jobs(abs, [1])):
        with set_short_timeout(), pytest.raises(DependencyError, match="no workers for 1 s"):
            list(iterator)


def test_map_jobs_raises_when_scheduler_is_lost(tmp_path, monkeypatch):
    private_cluster = Cluster(tmp_path)
    try:
        private_cluster.scale_workers(1)
        monkeypatch.setenv("LATENTNAV_SCHEDULER", private_cluster.address)
        results = map_jobs(abs, range(20))
        assert next(results) == 0
        private_cluster.scheduler.kill()
        with pytest.raises(DependencyError, match="scheduler was lost"):
            list(results)
    finally:
        private_cluster.close()


def test_map_jobs_raises_when_scheduler_port_is_closed(monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LATENTNAV_SCHEDULER", f"127.0.0.1:{unused.getsockname()[1]}")
        with set_short_timeout(), pytest.raises(DependencyError, match="cannot connect"):
            list(map_jobs(abs, [1]))
