import json
import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from dictlearn_cli.cli.reporter import Reporter
from dictlearn_cli.settings.run import RunSettings


def say_everything(**settings):
    report = Reporter(RunSettings(**settings))
    with report.catching_notices(), report.progress(2, "file") as bar:
        warnings.simplefilter("always")
        logging.getLogger("dictlearn_cli.compute").info("compiling")
        logging.getLogger("dictlearn_cli.settings").warning("logged")
        logging.getLogger("tifffile").warning("odd tag")
        warnings.warn("warned", stacklevel=1)
        report.detail("detail")
        report.result(Path("a.png"), output=Path("a.png"), sigma=np.float32([2, np.inf]))
        bar.update()


def test_off_a_terminal_there_are_results_notices_and_warnings_only(capsys):
    say_everything()
    assert capsys.readouterr() == ("a.png\n", "compiling\nwarning: logged\nwarning: warned\n")


def test_verbose_adds_the_rest(capsys):
    say_everything(verbose=True)
    assert {"compiling", "odd tag", "detail"} < set(capsys.readouterr().err.splitlines())


@pytest.mark.parametrize("quiet", [False, True])
def test_a_terminal_gets_a_bar_and_the_compiling_notice_unless_quiet(capsys, monkeypatch, quiet):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    say_everything(quiet=quiet)
    out, err = capsys.readouterr()
    assert (out + err == "") if quiet else ("compiling\n" in err and "0/2" in err)


def test_json_is_strict(capsys):
    say_everything(json=True)
    assert json.loads(capsys.readouterr().out) == {"output": "a.png", "sigma": [2, None]}


def test_a_failure_is_one_line_whatever_the_name(capsys):
    Reporter(RunSettings(quiet=True)).failure("a\nb\x1b[2J.png", "cut short")
    assert capsys.readouterr().err == "error: a\\nb\\x1b[2J.png: cut short\n"
