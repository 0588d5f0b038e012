"""Real processes, real signals."""

import os
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dictlearn_cli.batch.signals import Interrupted, deferred_signals

COPY = ("degrade", "--sigma", 0)


def wait_for_temporary_file(process, folder):
    while not list(Path(folder).glob(".*")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)


@pytest.fixture
def long_stack(folder):
    """Enough planes that writing them takes a while; and an older output to keep."""
    np.save("stack.npy", np.ones((4000, 8, 8), np.uint8))
    Path("out").mkdir()
    Path("out/stack.npy").write_bytes(b"older")


@pytest.mark.parametrize(("number", "threads"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_signal_in_mid_file_keeps_the_older_output(start, long_stack, number, threads):
    process = start(*COPY, "stack.npy", "--overwrite", "-o", "out", "--threads", threads)
    wait_for_temporary_file(process, "out")
    process.send_signal(number)
    assert process.communicate() == (b"", f"stopped by {number.name}\n".encode())
    assert process.returncode == 128 + number
    assert {at.name: at.read_bytes() for at in Path("out").iterdir()} == {"stack.npy": b"older"}


@pytest.mark.parametrize("delay", [0, 0.2])
@pytest.mark.parametrize("line", ["degrade --sigma 0 stack.npy", "reconstruct codes.h5"])
def test_a_signal_while_a_zarr_is_written_leaves_nothing(start, dictlearn, folder, line, delay):
    np.save("stack.npy", np.ones((1500, 8, 8), np.uint8))
    np.save("atoms.npy", np.eye(64))
    if "codes.h5" in line:
        dictlearn("encode", "stack.npy", "-d", "atoms.npy", "--axes", "ZYX")
    process = start(*line.split(), "-o", "out/o.zarr")
    wait_for_temporary_file(process, "out")
    time.sleep(delay)
    process.terminate()
    process.communicate()
    assert (process.returncode, list(Path("out").iterdir())) == (143, [])


def test_a_full_temporary_folder_is_not_blamed_on_a_file(start, dictlearn, folder, picture):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, resource.RLIM_INFINITY))

    picture("a.png", (128, 128), sigma=20)
    dictlearn(*COPY, "a.png", "-o", "a.nii.gz")
    for source, output in ("a.nii.gz", "o.png"), ("-", "o.png"), ("a.png", "-"):
        with Path("a.png").open("rb") as piped:
            process = start(*COPY, source, "-o", output, stdin=piped, preexec_fn=limit_file_size)
            said = process.communicate()[1].decode()
        assert process.returncode == 1 and "TMPDIR" in said and "damaged" not in said, said


def test_the_run_after_a_sigkill_clears_its_temporary_file(start, dictlearn, long_stack):
    process = start(*COPY, "stack.npy", "--overwrite", "-o", "out")
    wait_for_temporary_file(process, "out")
    process.kill()
    process.wait()
    assert Path("out/stack.npy").read_bytes() == b"older"
    dictlearn(*COPY, "stack.npy", "--overwrite", "-o", "out", "--threads", 1)
    assert list(Path("out").iterdir()) == [Path("out/stack.npy")]


def test_a_signal_among_many_files_leaves_whole_ones_to_skip(start, dictlearn, folder, picture):
    pixels = picture("in/first.png", (100, 100), sigma=20)
    for number in range(200):
        os.link("in/first.png", f"in/{number}.png")
    process = start(*COPY, "in", "-o", "out", "--threads", 2)
    process.stdout.readline()
    process.terminate()
    process.communicate()
    done = list(Path("out").iterdir())
    assert (process.returncode, len(done) < 201) == (143, True)
    assert all(np.array_equal(Image.open(path), pixels) for path in done)
    rest = dictlearn(*COPY, "in", "-o", "out", "--skip-existing").stdout.split()
    assert len(rest) == 201 - len(done)


def test_two_runs_at_once_both_succeed(start, folder, picture):
    for number in range(60):
        pixels = picture(f"in/{number}.png", (64, 64), sigma=20)
    processes = [start(*COPY, "in", "-o", "out", "-q") for _ in range(2)]
    assert [(each.communicate()[1], each.returncode) for each in processes] == [(b"", 0)] * 2
    done = list(Path("out").iterdir())
    assert len(done) == 60
    assert all(np.array_equal(Image.open(path), pixels) for path in done)


def test_a_file_that_does_not_fit_on_the_disk_fails_alone(start, long_stack, picture):
    def leave_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    picture("small.png")
    line = (*COPY, "stack.npy", "small.png", "-o", "out", "--overwrite")
    process = start(*line, preexec_fn=leave_little_room)
    written, message = process.communicate()
    assert (process.returncode, written, message.count(b"\n")) == (1, b"out/small.png\n", 1)
    assert b"out/stack.npy: cannot be written" in message
    assert Path("out/stack.npy").read_bytes() == b"older"
    assert len(list(Path("out").iterdir())) == 2


def test_a_deferred_signal_waits_for_the_end_of_the_block_but_a_second_does_not():
    seen = []
    with pytest.raises(Interrupted, match="SIGTERM"), deferred_signals() as stop_requested:
        seen.append(stop_requested())
        signal.raise_signal(signal.SIGTERM)
        seen.append(stop_requested())
    with pytest.raises(Interrupted, match="SIGINT"), deferred_signals():
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGINT)
        seen.append("too late")
    assert seen == [False, True]
