import json
import logging
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dictlearn_cli.cli.reporter import Reporter
from dictlearn_cli.settings.run import RunSettings
from dictlearn_cli.settings.warning import DictlearnWarning, PassedOver, warn


def say_everything(**settings):
    report = Reporter(RunSettings(**settings))
    with report.catching_notices(), report.progress(2, "file") as bar:
        warnings.simplefilter("always")
        logging.getLogger("dictlearn_cli.compute").info("compiling")
        logging.getLogger("tifffile").warning("odd tag")
        warnings.warn("warned", stacklevel=1)
        report.detail("detail")
        report.result(Path("a.png"), output=Path("a.png"), sigma=np.float32([2, np.inf]))
        bar.update()


def test_off_a_terminal_there_are_results_notices_and_warnings_only(capsys):
    say_everything()
    assert capsys.readouterr() == ("a.png\n", "compiling\nwarning: warned\n")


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
    assert json.loads(capsys.readouterr().out) == {
        "output": "a.png",
        "sigma": [2, None],
        "warnings": ["warned"],
    }


def test_a_failure_is_one_line_whatever_the_name(capsys):
    Reporter(RunSettings(quiet=True)).failure("a\nb\x1b[2J.png", "cut short")
    assert capsys.readouterr().err == "error: a\\nb\\x1b[2J.png: cut short\n"


def warn_of_many(**settings):
    report = Reporter(RunSettings(**settings))
    with report.catching_notices():
        with ThreadPoolExecutor(2) as pool, warnings.catch_warnings(action="ignore"):
            list(pool.map(lambda n: warn("it is odd", f"{n % 5}.png"), range(10)))
        for n in (1, 0):
            warn(f"{n} values are clipped", Path(f"out/{n}.png").absolute(), kind="clipped")
        warn("it is unknown", "x.heic", category=PassedOver)
        for n in range(4):
            report.result(f"out/{n}.png", input=Path(f"{n}.png"), output=Path(f"out/{n}.png"))


def test_each_kind_of_warning_is_one_line(capsys):
    warn_of_many()
    first, second = (Path(f"out/{n}.png").absolute() for n in (0, 1))
    assert sorted(capsys.readouterr().err.splitlines()) == [
        f"warning: 2 files ({first}, {second}): for example, {first}: 0 values are clipped",
        "warning: 5 files (0.png, 1.png, 2.png and 2 more): it is odd",
        "warning: x.heic: it is unknown",
    ]


def test_verbose_names_every_file(capsys):
    warn_of_many(verbose=True)
    assert len(capsys.readouterr().err.splitlines()) == 5 + 2 + 1


def test_json_has_every_warning_also_when_quiet(capsys):
    warn_of_many(json=True, quiet=True)
    out, err = capsys.readouterr()
    assert err == "warning: x.heic: it is unknown\n"
    assert {one["input"]: one["warnings"] for one in map(json.loads, out.splitlines())} == {
        "0.png": ["it is odd", "0 values are clipped"],
        "1.png": ["it is odd", "1 values are clipped"],
        **{f"{n}.png": ["it is odd"] for n in (2, 3, 4)},
        "x.heic": ["it is unknown"],
    }


def test_one_output_of_many_inputs_has_the_warnings_of_all(capsys):
    report = Reporter(RunSettings(json=True))
    with report.catching_notices():
        warn("it is odd", "a.png")
        report.result("d.h5", output="d.h5")
    assert json.loads(capsys.readouterr().out)["warnings"] == ["a.png: it is odd"]


def test_a_warning_comes_from_a_worker_whole():
    with pytest.warns(DictlearnWarning, match=r"^a\.png: it is odd$") as caught:
        warn("it is odd", Path("a.png"), kind="odd")
    sent = pickle.loads(pickle.dumps(caught[0].message))
    assert (sent.message, sent.file, sent.kind) == ("it is odd", "a.png", "odd")
