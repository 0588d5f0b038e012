"""The commands in the opening comment of each file in configs/ run, and obey the file."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from dictlearn_cli.io.dictionary_file import load_dictionary

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", ["l1.yaml", "l0.yaml", "mbsgd.yaml", "pipeline.yaml"])
def test_config(dictlearn, folder, name):
    for linked in ("sample_data", "configs"):
        (folder / linked).symlink_to(ROOT / linked)
    text = (ROOT / "configs" / name).read_text()
    for line in re.findall(r"^# +dictlearn (.*)$", text, re.MULTILINE):
        shorter = ["--steps", 5, "--max-patches", 2000] if line.startswith("train") else []
        assert Path(dictlearn(*shlex.split(line), *shorter).stdout.strip()).is_file()
    stored, config = load_dictionary("dictionary.h5").settings, yaml.safe_load(text)
    for key, value in (config | config.get("train", {})).items():
        if key == "patch_size":
            assert stored[key] == [value, value]
        elif not isinstance(value, dict):
            assert stored[key] == type(stored[key])(value)
