"""Each test runs a small package in fresh processes, with cron's bare environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import dictlearn_cli

CALLER = """
from dictlearn_cli.compute.compiled import kernel
from toy.callee import number

@kernel
def answer():
    return number()
"""
CALLEE = "from dictlearn_cli.compute.compiled import loop\n@loop\ndef number():\n    return {}\n"
SCRIPT = """
import logging, sys
logging.basicConfig(level="INFO", stream=sys.stdout)
from toy.caller import answer
print(answer())
"""


@pytest.fixture
def run(tmp_path):
    """Give the kernel's answer, and whether it was compiled."""
    for folder in "toy", "temporary":
        (tmp_path / folder).mkdir()
    for name, text in ("__init__", ""), ("caller", CALLER), ("callee", CALLEE.format(1)):
        (tmp_path / "toy" / f"{name}.py").write_text(text)
    # A file where a folder should be is unwritable even for root.
    (tmp_path / "file").touch()
    environment = {"HOME": str(tmp_path / "file"), "TMPDIR": str(tmp_path / "temporary")}
    environment["PYTHONPATH"] = str(Path(dictlearn_cli.__file__).parents[1])

    def run_once():
        command = [sys.executable, "-B", "-c", SCRIPT]
        printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        return int(printed.split()[-1]), "compiling" in printed

    return run_once


def test_a_kernel_is_compiled_again_when_its_callee_changes_or_its_file_is_damaged(run, tmp_path):
    assert [run(), run()] == [(1, True), (1, False)]
    assert not any((tmp_path / "temporary").iterdir())
    (tmp_path / "toy" / "callee.py").write_text(CALLEE.format(2))
    assert run() == (2, True)
    (saved,) = tmp_path.rglob("*.kernel")
    saved.write_bytes(saved.read_bytes()[:500])
    assert run() == (2, True)
    code = saved.read_bytes()
    saved.write_bytes(code[:1024] + bytes(512) + code[1536:])
    assert run() == (2, True)


@pytest.mark.skipif(
    sys.platform != "linux" or Path(f"/run/user/{os.getuid()}").exists(),
    reason="the private folder would lie outside the test's own",
)
def test_a_read_only_install_without_a_home_uses_only_a_private_folder(run, tmp_path):
    (tmp_path / "toy" / "__pycache__").touch()
    assert [run(), run()] == [(1, True), (1, False)]
    (folder,) = (tmp_path / "temporary").iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    assert run() == (1, True)
