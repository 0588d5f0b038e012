import os
import subprocess
import sys
from dataclasses import fields
from importlib.metadata import version

import pytest
import yaml

from dictlearn_cli.cli.catalogue import COMMANDS, load_command
from dictlearn_cli.settings.fields import name_of


def test_help_lists_every_command(dictlearn):
    listed = dictlearn("--help").stdout
    assert all(f"\n  {name} " in listed for name in COMMANDS)
    assert "Commands:" in dictlearn(status=2).stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_help_of_a_command_has_groups_and_an_example(dictlearn, name):
    text = dictlearn(name, "--help").stdout
    assert "On every command:" in text
    assert f"dictlearn {name} " in text.partition("Example:")[2]
    assert all(f"--{flag}" in text for flag in load_command(name).entries)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_two_settings_of_a_command_share_a_name(name):
    entries = [entry for group in load_command(name).groups for entry in fields(group)]
    assert len({name_of(entry) for entry in entries}) == len(entries)
    assert len({entry.name for entry in entries}) == len(entries)


@pytest.mark.parametrize("name", COMMANDS)
def test_printed_settings_read_back_the_same(dictlearn, folder, name):
    printed = dictlearn(name, "--print-config", "--threads", 3).stdout
    assert yaml.safe_load(printed)["threads"] == 3
    (folder / "all.yaml").write_text(printed)
    assert dictlearn(name, "--print-config", "-c", "all.yaml").stdout == printed


def test_help_and_wrong_settings_do_not_import_numpy(folder):
    (folder / "bad.yaml").write_text("sigmma: 3")
    script = f"""
import sys
from dictlearn_cli.cli.main import run
assert run(["--help"]) == 0
for name in {COMMANDS}:
    assert run([name, "--help"]) == 0
    assert run([name, "-c", "bad.yaml"]) == 2
assert run(["denoise", "a.png", "-o", "b.png", "--sigma", "-1"]) == 2
assert run(["train", "a.png", "--penalty", "l1", "--solver", "omp"]) == 2
assert "numpy" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_version(dictlearn):
    assert dictlearn("--version").stdout == f"dictlearn {version('dictlearn-cli')}\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("denois a.png", "did you mean denoise?"),
        ("show_atoms d.h5", "did you mean show-atoms?"),
        ("denoise a.png -o b.png --sigm 3", "--sigma"),
        ("denoise a.png -o b.png --sigma nan", "sigma is 'nan', but must be a number"),
        ("denoise a.png -o b.png --quality good", "one of draft, fast, best"),
        ("denoise a.png -o b.png --threads 0", "threads is '0'"),
        ("denoise a.png -o b.png --shard 5/4", "shard is '5/4'"),
        ("denoise a.png -o b.png --sigma", "--sigma"),
        ("denoise a.png", "-o (--output) is missing"),
        ("denoise -o b.png", "INPUT is missing"),
        ("denoise a.png -o - --json", "both need standard output"),
        ("inpaint - --mask - -o b.png", "both standard input"),
        ("compare a.png", "IMAGE is missing"),
        ("compare a.png b.png c.png", "c.png is one argument too many"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(dictlearn, folder, line, expected):
    result = dictlearn(*line.split(), status=2)
    assert expected in result.stderr
    assert (result.stderr.count("\n"), result.stdout) == (1, "")


@pytest.mark.parametrize(
    ("typed", "offer"),
    [
        ("den", "plain,denoise"),
        ("denoise --qua", "plain,--quality"),
        ("denoise --quality f", "plain,fast"),
        ("denoise -o cle", "file,cle"),
    ],
)
def test_shell_completion(start, typed, offer):
    request = {
        "_DICTLEARN_COMPLETE": "bash_complete",
        "COMP_WORDS": f"dictlearn {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert start(env=os.environ | request).communicate()[0].decode().split() == [offer]


@pytest.mark.parametrize("line", ["degrade in -o out --sigma 1", "degrade in -o - --sigma 1", "-h"])
def test_a_closed_pipe_ends_quietly(start, folder, picture, line):
    picture("in/a.png")
    reader, writer = os.pipe()
    os.close(reader)
    process = start(*line.split(), stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == (b"", 141)


def test_runs_in_the_bare_environment_of_cron(start, folder, picture):
    picture("in/é.png", sigma=10)
    process = start("denoise", "in", "-o", "out", env={"LC_ALL": "C"}, stdin=subprocess.DEVNULL)
    printed, messages = process.communicate()
    assert printed == "out/é.png\n".encode()
    assert all(line.startswith(b"compiling") for line in messages.splitlines())


def test_runs_with_its_standard_streams_closed(start, folder, picture):
    picture("a.png")
    line = ("degrade", "a.png", "-o", "b.png", "--sigma", 1)
    assert start(*line, preexec_fn=lambda: os.closerange(0, 3)).wait() == 0
    assert (folder / "b.png").read_bytes().startswith(b"\x89PNG")


def test_a_real_terminal_shows_a_bar(start, folder, picture):
    picture("a.png")
    screen, terminal = os.openpty()
    process = start("degrade", "a.png", "-o", "b.png", "--sigma", 1, stderr=terminal)
    assert process.communicate()[0] == b"b.png\n"
    os.write(terminal, b"\n")
    assert b"0/1" in os.read(screen, 4096)
    os.close(screen), os.close(terminal)


def test_help_opens_with_an_example_and_the_few_flags_that_most_people_need(dictlearn):
    example, most_used = dictlearn("denoise", "--help").stdout.split("Most used:")
    first = most_used.partition("\n\n")[0]
    assert "Example:" in example and "--threads" not in first
    assert all(flag in first for flag in ("--output", "--quality", "--sigma"))
