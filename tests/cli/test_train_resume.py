import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dictlearn_cli.io.dictionary_file import load_dictionary
from dictlearn_cli.io.resume_group import load_progress
from dictlearn_cli.optimise.loop import Training

CAMERA = Path(__file__).parents[2] / "sample_data/images/camera.png"
SMALL = [CAMERA, "--atoms", 24, "--patch-size", 5, "--max-patches", 900, "--batch-size", 200]
CHECKPOINT = Path("dictionary.h5.checkpoint")


def assert_same_training(first, second):
    assert Path(first).read_bytes() == Path(second).read_bytes()


def before_step(monkeypatch, number, action):
    """Run `action` once, as a step begins."""
    step, pending = Training.step, [action]

    def stepping(training, state):
        if state.step == number and pending:
            pending.pop()()
        step(training, state)

    monkeypatch.setattr(Training, "step", stepping)


@pytest.mark.parametrize("stop_at", [0, 9, 23])
@pytest.mark.parametrize(
    "flags", ["--penalty l0", "--nesterov --min-gain 0.1 --max-gain 3 --momentum-gain 0.001"]
)
def test_resuming_needs_no_settings_and_is_exact(dictlearn, folder, monkeypatch, flags, stop_at):
    options = [*SMALL, *flags.split(), "--steps", 50, "--evaluate-every", 7, "--seed", 5]
    dictlearn("train", *options, "-o", "unbroken.h5", "--threads", 1)
    before_step(monkeypatch, stop_at, lambda: signal.raise_signal(signal.SIGINT))
    assert "--resume" in dictlearn("train", *options, status=130).stderr
    assert not Path("dictionary.h5").exists()
    assert f"step {stop_at + 1}" in dictlearn("train", CAMERA, "--resume", "--threads", 2).stderr
    assert_same_training("dictionary.h5", "unbroken.h5")
    assert not CHECKPOINT.exists()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_real_signal(dictlearn, folder, number, status):
    options = [*SMALL, "--steps", 600]
    dictlearn("train", *options, "-o", "unbroken.h5", "--threads", 1)
    command = [sys.executable, "-m", "dictlearn_cli", "train", *options, "--checkpoint-every", 0]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE) as process:
        while not CHECKPOINT.exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert not Path("dictionary.h5").exists()
    assert 0 < load_progress(CHECKPOINT).state.step < 600
    dictlearn("train", *options, "--resume", "--threads", 1)
    assert_same_training("dictionary.h5", "unbroken.h5")
    assert sorted(path.name for path in folder.iterdir()) == ["dictionary.h5", "unbroken.h5"]


def test_a_full_disk_leaves_the_last_checkpoint(dictlearn, folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "full")

    options = [*SMALL, "--steps", 12]
    dictlearn("train", *options, "-o", "unbroken.h5")
    with monkeypatch.context() as patch:
        before_step(patch, 4, lambda: patch.setattr(os, "fsync", full))
        assert "free some" in dictlearn("train", *options, "--checkpoint-every", 0, status=1).stderr
    assert sorted(path.name for path in folder.iterdir()) == [CHECKPOINT.name, "unbroken.h5"]
    dictlearn("train", *options, "--resume")
    assert_same_training("dictionary.h5", "unbroken.h5")


def test_resume_starts_afresh_repeats_nothing_and_extends(dictlearn, folder):
    dictlearn("train", *SMALL, "--steps", 8, "--resume")
    finished = load_dictionary("dictionary.h5").atoms
    dictlearn("train", CAMERA, "--resume")
    np.testing.assert_array_equal(load_dictionary("dictionary.h5").atoms, finished)
    (record,) = dictlearn("train", CAMERA, "--resume", "--epochs", 3, "--json").records
    assert (record["steps"], record["stopped_by"]) == (15, "epochs")
    assert load_dictionary("dictionary.h5").history["step"].tolist() == [4, 8, 12, 15]


@pytest.mark.parametrize("change", [["other.png"], [CAMERA, "--atoms", 25], [CAMERA, "--seed", 1]])
def test_another_run_is_not_resumed(dictlearn, folder, change):
    Image.open(CAMERA).rotate(90).save("other.png")
    dictlearn("train", *SMALL, "--steps", 2)
    assert "cannot be resumed" in dictlearn("train", *change, "--resume", status=2).stderr


def test_two_runs_at_once_leave_one_whole_output(dictlearn, folder):
    options = [*SMALL, "--steps", 40, "--threads", 1]
    dictlearn("train", *options, "-o", "unbroken.h5")
    command = [sys.executable, "-m", "dictlearn_cli", "train", *options, "--checkpoint-every", 0]
    processes = [subprocess.Popen([*map(str, command), "-q"]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert_same_training("dictionary.h5", "unbroken.h5")
    assert sorted(path.name for path in folder.iterdir()) == ["dictionary.h5", "unbroken.h5"]
