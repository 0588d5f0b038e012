"""Running commands inside the test process, small pictures, and repeatable property tests."""

import io
import json
import logging
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

from dictlearn_cli.cli.main import run
from dictlearn_cli.models.dictionary.initialisation import dct_atoms

IMAGES = Path(__file__).parents[1] / "sample_data" / "images"

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("repeatable")
# Whether a test meets a kernel that is yet to be compiled depends on those before it.
logging.getLogger("dictlearn_cli.compute.kernel_cache").disabled = True


@dataclass(frozen=True)
class Result:
    status: int
    data: bytes  # standard output
    stderr: str

    @property
    def stdout(self):
        return self.data.decode()

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def run_command(*arguments, stdin=b"", status=0):
    """Run `dictlearn ARGUMENTS` and assert its exit status, unless `status` is None."""
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin), "utf-8"))
        patch.setattr(sys, "stdout", stdout)
        patch.setattr(sys, "stderr", stderr)
        exit_status = run([str(argument) for argument in arguments])
    assert status in (None, exit_status), f"exit status {exit_status}: {stderr.getvalue()}"
    return Result(exit_status, stdout.buffer.getvalue(), stderr.getvalue())


@pytest.fixture(scope="session")
def dictlearn():
    return run_command


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def save_picture(path, shape=(24, 24), seed=0, sigma=0):
    """Write smooth 8-bit waves with noise, in the format that `path` names, and return them."""
    random = np.random.default_rng(seed)
    rows, columns, *channel = np.indices(shape)
    waves = 128 + 70 * np.sin(rows / 7 + seed + sum(channel)) * np.cos(columns / 9)
    pixels = np.rint(waves + random.normal(0, sigma, shape)).clip(0, 255).astype(np.uint8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return pixels


@pytest.fixture(scope="session")
def picture():
    return save_picture


@pytest.fixture
def start():
    """Starts `dictlearn ARGUMENTS` as a real process, with pipes. None outlives the test."""
    processes = []

    def start_command(*arguments, **options):
        # Under a limit on the size of files, Python would leave truncated bytecode behind.
        line = [sys.executable, "-B", "-m", "dictlearn_cli", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(line, **pipes | options))
        return processes[-1]

    yield start_command
    for process in processes:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def grey():
    return np.asarray(Image.open(IMAGES / "camera.png"), float)[60:220, 160:360]


@pytest.fixture(scope="session")
def colour():
    return np.asarray(Image.open(IMAGES / "astronaut.png"), float)[20:180, 140:340]


@pytest.fixture(scope="session")
def cosines():
    return dct_atoms(256, (8, 8), 1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def psnr():
    return lambda image, clean: 10 * np.log10(255**2 / np.mean((image - clean) ** 2))
