"""A real scheduler and real workers, on loopback."""

import inspect
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import MagicMock

import h5py
import numpy as np
import pytest
import tifffile
from distributed import Client

from dictlearn_cli.batch import cluster as cluster_module
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.cluster import ClusterRunner
from dictlearn_cli.batch.failures import ClusterError
from dictlearn_cli.batch.runner import TASKS_PER_THREAD
from dictlearn_cli.tasks import restore

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
FAST = ("--quality", "fast")


class Cluster:
    def __init__(self, folder):
        self.folder, self.file, self.workers = folder, folder / "scheduler.json", []
        self.scheduler = self._start("scheduler", "--port", "0")

    def _start(self, *words, **environment):
        line = [sys.executable, "-m", "dask", *words, *LOOPBACK, "--scheduler-file", self.file]
        options = {"stderr": subprocess.DEVNULL, "env": os.environ | environment}
        return subprocess.Popen(line, cwd=self.folder, **options)

    def keep_workers(self, count, **environment):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        for _ in range(count - len(self.workers)):
            self.workers.append(self._start("worker", "--nthreads=1", "--no-nanny", **environment))
        deadline = time.monotonic() + 60
        while not self.file.exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        with self.client() as client:
            while len(client.nthreads()) != count:
                assert time.monotonic() < deadline
                time.sleep(0.05)

    def client(self):
        return Client(scheduler_file=str(self.file), set_as_default=False)

    def kill_last_worker(self):
        self.workers[-1].kill()
        self.workers[-1].wait()


@contextmanager
def running_cluster(folder):
    started = Cluster(folder)
    try:
        yield started
    finally:
        for process in (*started.workers, started.scheduler):
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.keep_workers(2)
    return shared_cluster


def contents(folder):
    return {at.relative_to(folder): at.read_bytes() for at in Path(folder).rglob("*.*")}


def test_denoise_gives_the_bytes_records_and_status_of_a_local_run(
    dictlearn, folder, picture, cluster, monkeypatch
):
    for number, name in enumerate(["a.png", "b.jpg", "cut.png", "sub/c.tif"]):
        picture(f"in/{name}", (40, 30, 3) if number % 2 else (40, 30), number, 10)
    os.truncate("in/cut.png", 100)
    planes = [picture("plane.png", (300, 300), seed, 10) for seed in range(3)]
    tifffile.imwrite("in/stack.tif", np.array(planes), imagej=True, metadata={"axes": "ZYX"})
    line = ("denoise", "in", "-o", "out", *FAST, "--stack", "planes", "--json", "-v")
    local = dictlearn(*line, status=1)
    Path("out").rename("local")

    splits, split = [], restore._restore_split
    monkeypatch.setattr(restore, "_restore_split", lambda *at: splits.append(1) or split(*at))
    remote = dictlearn(*line, "--scheduler", cluster.file, status=1)
    assert (contents("out"), len(splits)) == (contents("local"), 1)
    assert remote.records == local.records

    again = dictlearn(*line, "--scheduler", cluster.file, "--skip-existing", status=1)
    assert sorted(at["status"] for at in again.records) == ["failed"] + ["skipped"] * 4
    with cluster.client() as client:
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "dictlearn" not in str(plugins)


def test_inpaint_by_address(dictlearn, folder, picture, cluster):
    picture("in/a.png"), picture("in/b.png", seed=1)
    dictlearn("degrade", "in", "-o", "holed", "--missing", 0.3)
    line = ("inpaint", "holed", "--mask", "holed.masks", "-o")
    dictlearn(*line, "local")
    address = json.loads(cluster.file.read_text())["address"]
    result = dictlearn(*line, "out", "--scheduler", address)
    assert (result.stdout, result.stderr) == ("out/a.png\nout/b.png\n", "")
    assert contents("out") == contents("local")


def test_patches_training_and_codes(dictlearn, folder, picture, cluster):
    for number in range(3):
        picture(f"in/{number}.png", (40, 30), number, 10)
    for name, flags in {"local": (), "out": ("--scheduler", cluster.file)}.items():
        dictlearn("extract-patches", "in", "-o", f"{name}/patches.h5", "--max-patches", 50, *flags)
        dictlearn("train", "in", "-o", f"{name}.h5", "--atoms", 16, "--steps", 5, *flags)
        dictlearn("encode", "in", "-d", "local.h5", "-o", f"{name}/codes.h5", *flags)
    assert contents("out") == contents("local")
    with h5py.File("local.h5") as local, h5py.File("out.h5") as remote:
        assert np.array_equal(local["atoms"], remote["atoms"])


def test_scores_maps_and_masked_codes(dictlearn, folder, picture, cluster):
    np.save("stack.npy", [picture("a.png", (520, 512), seed, 10) for seed in range(2)])
    np.save("mask.npy", np.eye(520, 512))
    np.save("atoms.npy", np.eye(4, 64))
    given, records = ("stack.npy", "--mask", "mask.npy", "-d", "atoms.npy", "--stride", 8), []
    for name, flags in {"local": (), "out": ("--scheduler", cluster.file)}.items():
        records.append(dictlearn("score", *given, "--json", *flags).records)
        dictlearn("score", *given, "-o", f"{name}/map.tif", *flags)
        dictlearn("encode", *given, "-o", f"{name}/codes.h5", *flags)
    assert (records[0], contents("out")) == (records[1], contents("local"))


def test_a_worker_killed_in_mid_run_loses_nothing(dictlearn, start, folder, picture, cluster):
    names = [f"{number:02}.png" for number in range(30)]
    for seed, name in enumerate(names):
        picture(f"in/{name}", (48, 48), seed, 10)
    dictlearn("denoise", "in", "-o", "local", *FAST)
    process = start("denoise", "in", "-o", "out", *FAST, "--scheduler", cluster.file, bufsize=0)
    first = process.stdout.readline()
    cluster.kill_last_worker()
    assert len(list(Path("out").glob("*.png"))) < len(names)
    rest, messages = process.communicate(timeout=120)
    assert (process.returncode, messages) == (0, b"")
    assert (first + rest).decode().split() == [f"out/{name}" for name in names]
    assert contents("out") == contents("local")


def test_a_signal_while_a_task_is_submitted_leaves_no_coroutine_to_warn_of(monkeypatch):
    schedule = MagicMock(side_effect=KeyboardInterrupt)
    monkeypatch.setattr("asyncio.run_coroutine_threadsafe", schedule)
    runner = MagicMock(**{"_connected.return_value.__exit__.return_value": False})
    with pytest.raises(KeyboardInterrupt):
        ClusterRunner._submit(runner, "payload", len, "item")
    assert inspect.getcoroutinestate(schedule.call_args.args[0]) == inspect.CORO_CLOSED


def test_a_signal_stops_the_run_and_leaves_no_payload(start, folder, picture, cluster):
    picture("in/first.png", (48, 48), sigma=10)
    for number in range(300):
        os.link("in/first.png", f"in/{number}.png")
    process = start("denoise", "in", "-o", "out", *FAST, "--scheduler", cluster.file)
    process.stdout.readline()
    process.terminate()
    assert (process.communicate(timeout=60)[1], process.returncode) == (
        b"stopped by SIGTERM\n",
        143,
    )
    with cluster.client() as client:
        assert "dictlearn" not in str(client.run(lambda dask_worker: list(dask_worker.plugins)))
    assert len(list(Path("out").iterdir())) < 300


def test_the_payload_goes_once_and_few_tasks_are_in_flight(cluster, monkeypatch):
    with open_runner(1, str(cluster.file)) as runner:
        calls = []
        for name in ("register_plugin", "submit"):
            method = getattr(runner.client, name)

            def counted(*words, method=method, **named):
                calls.append(method.__name__)
                return method(*words, **named)

            monkeypatch.setattr(runner.client, name, counted)
        payload = 7
        assert [at.value for at in runner.map(max, [3, 9], payload)] == [7, 9]
        assert next(runner.map(max, range(1000), payload)).value == 7
        assert calls.count("register_plugin") == 1
        assert calls.count("submit") == 2 + TASKS_PER_THREAD * runner.threads
        calls.clear()
        next(runner.map(max, range(1000), payload, size=lambda _: 10**9))
        assert calls.count("submit") == runner.threads + 1


def test_a_worker_of_another_version(dictlearn, folder, picture, cluster):
    picture("a.png")
    Path("dictlearn_cli-9.9.dist-info").mkdir()
    Path("dictlearn_cli-9.9.dist-info/METADATA").write_text("Name: dictlearn-cli\nVersion: 9.9\n")
    cluster.keep_workers(3, PYTHONPATH=str(folder))
    result = dictlearn("denoise", "a.png", "-o", "b.png", "--scheduler", cluster.file, status=None)
    cluster.kill_last_worker()
    assert (result.status, result.stderr.count("\n")) == (1, 1)
    assert "has dictlearn-cli 9.9, but this is" in result.stderr


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path per process")
@pytest.mark.parametrize("line", ["{}/a.png -o out/", "a.png -o {}/out/"])
def test_a_worker_that_cannot_see_the_files(dictlearn, folder, picture, cluster, line):
    picture("a.png")
    words = line.format("/proc/self/cwd").split()
    result = dictlearn("denoise", *words, "--scheduler", cluster.file, status=1)
    assert "cannot see /proc/self/cwd" in result.stderr
    assert list(folder.iterdir()) == [folder / "a.png"]


def test_a_scheduler_that_is_not_there(dictlearn, folder, picture, monkeypatch):
    picture("a.png")
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    line = ("denoise", "a.png", "-o", "b.png", "--scheduler")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = dictlearn(*line, f"127.0.0.1:{deaf.getsockname()[1]}", status=1)
    assert result.stderr.startswith("error: no Dask scheduler answers at 127.0.0.1:")
    assert result.stderr.count("\n") == 1
    assert "nor a readable Dask scheduler file" in dictlearn(*line, "none.json", status=2).stderr
    piped = dictlearn("denoise", "a.png", "-o", "-", "--scheduler", "none.json", status=2)
    assert "workers cannot use the stream -" in piped.stderr


@pytest.mark.parametrize("lost", ["worker", "scheduler"])
def test_losing_the_last_worker_or_the_scheduler_ends_the_run(tmp_path, monkeypatch, lost):
    monkeypatch.setattr(cluster_module, "WORKERLESS_SECONDS", 0.2)
    with running_cluster(tmp_path) as alone, pytest.raises(ClusterError, match=lost):
        alone.keep_workers(1)
        with open_runner(1, str(alone.file)) as runner:
            for _ in runner.map(max, range(1000), 7):
                (alone.scheduler if lost == "scheduler" else alone.workers[0]).kill()


class Slowly:
    """A task that workers can unpickle without importing this module."""

    def __reduce__(self):
        return eval, ("lambda item, *_: __import__('time').sleep(0.15) or item",)


def set_pause_limit(client, worker, share):
    """Dask's own monitor then finds the worker over its limit, or under it again."""

    def set_limit(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share

    client.run(set_limit, workers=[worker])
    while (client.scheduler_info()["workers"][worker]["status"] == "paused") != (share < 0.5):
        time.sleep(0.02)


@pytest.mark.parametrize("paused", [1, 2])
def test_workers_that_pause_for_memory_hang_nothing(cluster, monkeypatch, paused):
    monkeypatch.setattr(cluster_module, "WORKERLESS_SECONDS", 0.2)
    # Each item takes a moment, so that tasks wait on the workers as they pause.
    with cluster.client() as client, open_runner(1, str(cluster.file)) as runner:
        workers = list(client.nthreads())[:paused]
        outcomes = runner.map(Slowly(), range(16))
        first = next(outcomes)
        try:
            for worker in workers:
                set_pause_limit(client, worker, 1e-9)
            with pytest.warns(UserWarning, match="paused at its memory limit"):
                if paused == 1:
                    assert [at.value for at in (first, *outcomes)] == list(range(16))
                else:
                    with pytest.raises(ClusterError, match="--memory-limit"):
                        list(outcomes)
        finally:
            for worker in workers:
                set_pause_limit(client, worker, 0.8)


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path per process")
def test_a_late_worker_that_cannot_see_the_output_folder_runs_nothing(
    cluster, monkeypatch, tmp_path
):
    monkeypatch.chdir(cluster.folder)  # where the workers are, so that they see what we see
    with open_runner(1, str(cluster.file), writes=Path("/proc/self/cwd/out")) as runner:
        with monkeypatch.context() as elsewhere:
            elsewhere.setattr(cluster, "folder", tmp_path)
            cluster.keep_workers(3)
        try:
            with pytest.raises(ClusterError, match="cannot see /proc/self/cwd"):
                list(runner.map(max, range(100), 7))
        finally:
            cluster.kill_last_worker()


def test_every_run_hears_the_warnings_of_workers(dictlearn, folder, cluster):
    Path("in").mkdir()
    for name in "ab":
        np.save(f"in/{name}.npy", np.where(np.eye(9), np.nan, 200 * np.tri(9)))
    line = "denoise", "in", "-o", "out", "--sigma", 0, "--dtype", "uint8", "--json"
    for _ in range(3):  # By the third, a worker has given the same warning before.
        result = dictlearn(*line, "--scheduler", cluster.file)
        assert result.stderr.startswith("warning: 2 files") and result.stderr.count("\n") == 1
        assert [one["warnings"][0][:13] for one in result.records] == ["NaN becomes 0"] * 2
