"""Running commands inside the test process, and repeatable property tests."""

import io
import json
import sys
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from dictlearn_cli.cli.main import run

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("repeatable")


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
