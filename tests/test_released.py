"""What was released keeps working: its files, flags, YAML keys, JSON keys and functions.

Each folder `fixtures/release-COMMIT` holds what that commit wrote for the lines of its
`interface.json`, and what it accepted. None of it may be edited to make a test pass.
"""

import inspect
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dictlearn_cli
from dictlearn_cli.cli.catalogue import load_command

FOLDERS = sorted((Path(__file__).parent / "fixtures").glob("release-*"))
every_release = pytest.mark.parametrize("release", FOLDERS, ids=lambda path: path.name)
# The only breaks: a flag's old word, and its new one. Each has its upgrade step in CHANGELOG.md.
RENAMED_WORDS = {("optimizer", "adam"): "soap"}
# So it is for a keyword whose default has changed: the old one, and the new.
NEW_DEFAULTS = {("hot_pixels", "'keep'"): "'auto'", ("destripe", "False"): "None"}


def interface(release):
    return json.loads((release / "interface.json").read_bytes())


def keys_of(value, path=""):
    """The paths of all the keys in a JSON value."""
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, path)}
    if isinstance(value, dict):
        inner = (keys_of(item, f"{path}{key}/") | {path + key} for key, item in value.items())
        return set().union(*inner)
    return set()


def test_each_break_has_its_upgrade_step():
    changelog = (Path(__file__).parents[1] / "CHANGELOG.md").read_text("utf-8")
    for (flag, old), new in RENAMED_WORDS.items():
        assert f"--{flag} {old}" in changelog and f"--{flag} {new}" in changelog
    for keyword, old in NEW_DEFAULTS:
        assert f"{keyword}={old}" in changelog.replace('"', "'")


@every_release
def test_flags_and_their_words(release):
    for name, flags in interface(release)["flags"].items():
        offered = {
            flag: getattr(option.type, "words", None)
            for option in load_command(name).params
            for flag in option.opts + option.secondary_opts
        }
        for flag, words in flags.items():
            words = [RENAMED_WORDS.get((flag.lstrip("-"), word), word) for word in words]
            assert flag in offered and set(words) <= set(offered[flag] or words), (name, flag)


@every_release
def test_printed_settings_are_still_read(dictlearn, folder, release):
    for name, text in interface(release)["yaml"].items():
        for (key, old), new in RENAMED_WORDS.items():
            text = text.replace(f"{key}: {old}", f"{key}: {new}")
        printed = dictlearn(name, "-c", "-", "--print-config", stdin=text.encode()).stdout
        keys = [{line.partition(":")[0] for line in its.splitlines()} for its in (text, printed)]
        assert keys[0] <= keys[1]


@every_release
def test_json_keys(dictlearn, folder, release):
    shutil.copytree(release, folder, dirs_exist_ok=True)
    for line, keys in interface(release)["json"].items():
        assert set(keys) <= keys_of(dictlearn(*line.split(), "--json").records), line


@every_release
def test_functions_take_the_same_arguments(release):
    for name, pinned in interface(release)["functions"].items():
        offered = inspect.signature(getattr(dictlearn_cli, name)).parameters
        for place, (parameter, (kind, default)) in enumerate(pinned.items()):
            assert (offered[parameter].kind.name, repr(offered[parameter].default)) == (
                kind,
                NEW_DEFAULTS.get((parameter, default), default),
            )
            assert kind == "KEYWORD_ONLY" or list(offered)[place] == parameter
        added = [offered[parameter] for parameter in offered.keys() - pinned.keys()]
        assert all(parameter.default is not parameter.empty for parameter in added)


@every_release
def test_stored_files_open_whole(dictlearn, folder, release):
    shutil.copytree(release, folder, dirs_exist_ok=True)
    dictlearn("reconstruct", "codes.h5", "-o", "again.png")
    again, rebuilt = (np.asarray(Image.open(name), int) for name in ("again.png", "rebuilt.png"))
    assert abs(again - rebuilt).max() <= 1
    for line, steps in (("train patches.h5", 8), ("tune picture.png", 3)):
        result = dictlearn(*line.split(), "--resume", "--steps", steps)
        assert f"resuming at step {steps // 2}" in result.stderr
    for prior in ("dictionary.h5", "denoiser.h5"):
        dictlearn("denoise", "noisy.png", "-d", release / prior, "-o", "clean.png")
