"""Dictionary and patch files: old ones open, and damaged ones get a clear error."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dictlearn_cli.io import patch_file
from dictlearn_cli.io.dictionary_file import load_dictionary

FIXTURES = Path(__file__).parents[1] / "fixtures"
DICTIONARY, PATCHES = FIXTURES / "dictionary-v1.h5", FIXTURES / "patches-v1.h5"


def test_version_1_opens_and_resumes(dictlearn, folder):
    assert patch_file.read_header(PATCHES) == (40, (3, 3), 1)
    dictionary = load_dictionary(DICTIONARY)
    assert (dictionary.shaped_atoms.shape, dictionary.coding.lam) == ((4, 3, 3), 0.1)
    shutil.copy(DICTIONARY, "dictionary.h5")
    dictlearn("train", PATCHES, "--resume", "--steps", 5)
    assert load_dictionary("dictionary.h5").history["step"].tolist() == [3, 4, 5]


@pytest.mark.parametrize(("typed", "expected"), [("null", None), ("false", False)])
def test_version_1_keeps_no_refit_only_if_it_was_chosen(folder, typed, expected):
    shutil.copy(FIXTURES / "release-0c5981e" / "dictionary.h5", "d.h5")
    with h5py.File("d.h5", "r+") as file:
        file.attrs["provenance"] = np.bytes_(f'{{"settings": {{"refit": {typed}}}}}')
    assert load_dictionary("d.h5").coding.refit is expected


def test_rows_are_read_across_spans(monkeypatch):
    monkeypatch.setattr(patch_file, "_VALUES_AT_ONCE", 40)
    rows = np.array([0, 1, 3, 4, 17, 38, 39])
    with h5py.File(PATCHES) as file:
        expected = file["patches"][()][rows].reshape(7, 9)
    np.testing.assert_array_equal(patch_file.read_rows(PATCHES, rows), expected)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("atoms", np.full((4, 3, 3), np.nan), "NaN"),
        ("atoms", np.ones((4, 9)), "contradict"),
        ("atoms", np.ones((0, 3, 3)), "0 atoms"),
        ("atoms", h5py.ExternalLink("other.h5", "atoms"), "link"),
        ("usage", np.ones(5), "usage"),
        ("history/objective", np.ones(9), "history"),
        ("resume/weights", np.ones((4, 8), "f4"), "resume"),
        ("resume/weights", np.zeros((4, 9), "f4"), "unit norm"),
        ("resume/optimiser/velocity", np.full((4, 9), np.inf, "f4"), "resume"),
        ("resume/memory/uses", np.ones(3, "f4"), "resume"),
        ("@settings", '{"lambda": -1}', "lambda"),
        ("@format_version", 3, "upgrade"),
        ("@format", "dictlearn.codes", "a codes file"),
    ],
)
def test_what_is_wrong_is_named(dictlearn, folder, name, value, message):
    shutil.copy(DICTIONARY, "bad.h5")
    with h5py.File("bad.h5", "r+") as file:
        members = file.attrs if name[0] == "@" else file
        del members[name.lstrip("@")]
        members[name.lstrip("@")] = value
    refusal = dictlearn("train", PATCHES, "-o", "bad.h5", "--resume", status=None)
    assert refusal.status and re.search(f"bad.h5.*{message}", refusal.stderr)


@given(st.data(), st.sampled_from([DICTIONARY, PATCHES]))
def test_any_member_may_be_lost_or_replaced(dictlearn, folder, data, original):
    shutil.copy(DICTIONARY, "dictionary.h5")
    shutil.copy(PATCHES, "patches.h5")
    with h5py.File(original.name.replace("-v1", ""), "r+") as file:
        entries = [(file.attrs, name) for name in file.attrs]
        file.visit(lambda name: entries.append((file, name)))
        members, name = entries[data.draw(st.integers(0, len(entries) - 1))]
        del members[name]
        value = data.draw(st.sampled_from([None, "text", -1, 2**40, np.nan, [], [[1.5, 2]]]))
        if value is not None:
            members[name] = value
    result = dictlearn("train", "patches.h5", "--resume", "--steps", 5, "-q", status=None)
    if result.status:
        assert result.stderr.count("\n") == 1
        assert ".h5" in result.stderr
    else:
        assert np.isfinite(load_dictionary("dictionary.h5").atoms).all()
