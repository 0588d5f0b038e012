import errno
import fcntl
import os
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from dictlearn_cli.io.atomic import atomic_output, write_bytes
from dictlearn_cli.io.ownership import claim, releasing_claims
from dictlearn_cli.settings.errors import DictlearnError

KILLED = """
import os, signal
from dictlearn_cli.io.atomic import atomic_output
with atomic_output("out") as first, atomic_output("out") as second:
    first.write_bytes(b"half")
    os.kill(os.getpid(), signal.SIGKILL)
"""

# A limit on file size makes writes fail part of the way through, as a full disk does.
FULL_DISK = """
import resource, numpy as np
from dictlearn_cli.settings.errors import DictlearnError
from dictlearn_cli.io.hdf5 import create_hdf5
from dictlearn_cli.io.images import write_picture
from dictlearn_cli.io.ownership import claim

def write_hdf5(name, pixels):
    with create_hdf5(name, "codes", 1) as file:
        for number, row in enumerate(pixels):
            chunks = {"out.h5": None, "chunked.h5": (64, 3)}[name]
            file.create_group(str(number)).create_dataset("row", data=row, chunks=chunks)

pixels = np.random.default_rng(0).integers(0, 256, (100, 100, 3), np.uint8)
claim(NAMES, overwrite=True)
for limit in (0, 300, 2000, 5000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for name in NAMES:
        try:
            (write_hdf5 if name.endswith("h5") else write_picture)(name, pixels)
        except DictlearnError as error:
            print(error)
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(autouse=True)
def claims():
    with releasing_claims():
        yield


def test_a_failed_write_leaves_the_older_output(folder):
    Path("out").write_bytes(b"old")
    claim(["out"], overwrite=True)
    with pytest.raises(KeyboardInterrupt), atomic_output("out") as temporary:
        temporary.write_bytes(b"new")
        raise KeyboardInterrupt
    assert (names(folder), Path("out").read_bytes()) == (["out"], b"old")


def test_a_full_disk_is_one_line_for_an_hdf5_dataset(folder, picture):
    picture("a.png")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    script = f"{limit}; from dictlearn_cli.cli.main import main; main()"
    program = [sys.executable, "-B", "-c", script]
    line = "degrade a.png --sigma 1 -o out.h5:/image"
    ran = subprocess.run([*program, *line.split()], capture_output=True, text=True)
    assert ran.returncode == 1 and ran.stderr.count("\n") == 1 and "free some space" in ran.stderr
    assert names(folder) == ["a.png"]


def test_a_full_disk_is_one_line_in_every_format(folder):
    suffixes = ("png", "jpg", "tif", "webp", "bmp", "gif", "ppm", "npy", "h5")
    outputs = sorted(["chunked.h5", *(f"out.{suffix}" for suffix in suffixes)])
    for name in outputs:
        write_bytes(name, b"old")
    command = [sys.executable, "-B", "-c", f"NAMES = {outputs}" + FULL_DISK]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert [line.split(":")[0] for line in ran.stdout.splitlines()] == outputs * 4
    assert all("free some space" in line for line in ran.stdout.splitlines()), ran.stdout
    assert names(folder) == outputs
    assert {Path(name).read_bytes() for name in outputs} == {b"old"}


def test_killed_runs_leave_nothing_that_piles_up(folder):
    for _ in range(3):
        assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
        assert len(list(folder.glob(".*.partial"))) == 2 and "out" not in names(folder)
    write_bytes("out", b"whole")
    assert names(folder) == ["out"]


@pytest.mark.parametrize("locks", [True, False])
def test_overlapping_writers_and_a_reader_see_only_whole_files(folder, monkeypatch, locks):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    if not locks:
        monkeypatch.setattr(fcntl, "flock", refuse)
    Path("out").write_bytes(b"old")
    claim(["out"], overwrite=True)
    losing = pytest.raises(DictlearnError, match="out was written by someone else")
    with Path("out").open("rb") as reader, losing, atomic_output("out") as slow:
        slow.write_bytes(b"slow")
        write_bytes("out", b"quick")
        assert (reader.read(), Path("out").read_bytes()) == (b"old", b"quick")
    assert (names(folder), Path("out").read_bytes()) == (["out"], b"quick")


def test_of_racing_writers_only_the_one_whose_file_stays_succeeds(folder):
    def write(name, letter):
        with suppress(DictlearnError):
            with atomic_output(name) as temporary:
                temporary.write_bytes(letter)
                all_begun.wait()
            return letter
        return None

    all_begun = threading.Barrier(4)
    for name in "0123456789":
        with ThreadPoolExecutor(4) as pool:
            written = list(filter(None, pool.map(write, name * 4, [b"a", b"b", b"c", b"d"])))
        assert written == [Path(name).read_bytes()]
    assert names(folder) == list("0123456789")


def test_permissions_follow_the_umask_or_the_older_file(folder):
    before = os.umask(0o027)
    write_bytes("new/out", b"")
    os.umask(before)
    assert stat.S_IMODE(Path("new/out").stat().st_mode) == 0o640
    Path("new/out").chmod(0o600)
    write_bytes("new/out", b"")
    assert stat.S_IMODE(Path("new/out").stat().st_mode) == 0o600


def test_links_and_pipes_are_written_through_and_not_replaced(folder):
    Path("link").symlink_to("x" * 255)
    write_bytes("link", b"a")
    assert Path("link").is_symlink() and Path("x" * 255).read_bytes() == b"a"
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_bytes("pipe", b"b")
    assert os.read(reader, 9) == b"b" and Path("pipe").is_fifo()
    os.close(reader)


def test_a_folder_in_the_way_is_named(folder):
    Path("out").mkdir()
    with pytest.raises(DictlearnError, match="out: cannot be written"):
        write_bytes("out", b"")


@pytest.mark.parametrize(("module", "name"), [(os, "mkdir"), (fcntl, "flock"), (Path, "touch")])
def test_a_signal_just_as_the_temporary_file_appears_leaves_none(folder, monkeypatch, module, name):
    real = getattr(module, name)

    def interrupted_once(*arguments):
        real(*arguments)
        monkeypatch.setattr(module, name, real)
        raise KeyboardInterrupt

    monkeypatch.setattr(module, name, interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        write_bytes("a.bin", b"new")
    assert not list(folder.iterdir())
