"""`info`, `export` and `report`."""

import sys
from html.parser import HTMLParser
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat
from scipy.sparse import csr_array
from sklearn.decomposition import SparseCoder

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.io.denoiser_file import save_denoiser
from dictlearn_cli.io.dictionary_file import save_dictionary
from dictlearn_cli.io.images import write_picture
from dictlearn_cli.models.tuned.model import TunedDenoiser, descriptor_length
from dictlearn_cli.tasks.report import page

MARKUP = '<img src=x onerror="alert(1)">&amp;'


def unit_rows(count, length):
    rows = np.random.default_rng(0).normal(size=(count, length)).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.fixture
def atoms(folder):
    atoms = unit_rows(20, 16)
    history = {"step": np.arange(3), "objective": np.array([3.0, 2.0, 1.0])}
    history["held_out_objective"] = np.array([np.nan, 2.5, np.nan])
    settings = {"lambda": 0.1, "init": MARKUP}
    usage = np.arange(20) / 20
    save_dictionary("d.h5", Dictionary(atoms, (4, 4), 1, Preprocessing(), settings, usage, history))
    return atoms


def test_info_describes_every_kind_of_file(dictlearn, atoms):
    write_picture("a.png", np.arange(270, dtype=np.uint16).reshape(9, 10, 3))
    dictlearn("extract-patches", "a.png", "--patch-size", 4)
    dictlearn("encode", "a.png", "-d", "d.h5", "--stride", 4)
    dictlearn("export", "d.h5", "-o", "d.mat")
    weights = np.zeros((2, 5, 2 * 16 + 5 + descriptor_length(1) + 1), np.float32)
    save_denoiser("denoiser.h5", TunedDenoiser(weights, 4, 1))
    expected = {
        "a.png": {"format": "png", "shape": [9, 10, 3], "dtype": "uint16"},
        "patches.h5": {"format": "dictlearn.patches", "n_patches": 42, "patch_shape": [4, 4, 3]},
        "d.h5": {"format": "dictlearn.dictionary", "format_version": 2, "unused_atoms": 1},
        "codes.h5": {"format": "dictlearn.codes", "n_images": 1, "n_codes": 27},
        "d.mat": {"format": "mat", "n_atoms": 20},
        "denoiser.h5": {"format": "dictlearn.denoiser", "iterations": 2, "n_atoms": 5},
    }
    records = dictlearn("info", *expected, "--json").records
    for record, (name, facts) in zip(records, expected.items(), strict=True):
        assert record["file"] == name and facts.items() <= record.items()
    text = dictlearn("info", *expected).stdout
    assert "held_out_objective: 2.5" in text and "shape: 9x10x3" in text


def test_info_goes_on_after_a_bad_file_and_reads_a_pipe(dictlearn, atoms):
    result = dictlearn("info", "missing.h5", "-", stdin=Path("d.h5").read_bytes(), status=1)
    assert "missing.h5" in result.stderr and "n_atoms: 20" in result.stdout


def test_export_writes_rows_for_numpy_and_columns_for_matlab(dictlearn, atoms):
    for name in ("a.npy", "a.mat"):
        dictlearn("export", "d.h5", "-o", name)
    assert_array_equal(np.load("a.npy"), atoms)
    assert_array_equal(loadmat("a.mat")["D"], atoms.T)
    assert ".npy or .mat" in dictlearn("export", "d.h5", "-o", "a.csv", status=2).stderr


@pytest.mark.parametrize("exported", [True, False])
def test_a_dictionary_passes_each_way_with_scikit_learn(dictlearn, folder, exported):
    signals, atoms = np.random.default_rng(1).normal(size=(30, 10)), unit_rows(15, 10)
    with h5py.File("p.h5", "w") as file:
        file["patches"] = signals
    if exported:
        dictlearn("train", "p.h5", "--atoms", 15, "--steps", 5, "-o", "d.h5")
        dictlearn("export", "d.h5", "-o", "d.npy")
    else:
        np.save("d.npy", atoms)
    coder = SparseCoder(
        np.load("d.npy").astype(float), transform_algorithm="lasso_lars", transform_alpha=0.3
    )
    flags = ("--lambda", 0.3, "--solver", "active-set")
    dictlearn("encode", "p.h5", "-d", "d.h5" if exported else "d.npy", *flags)
    with h5py.File("codes.h5") as file:
        arrays = tuple(file["images/000000"][name][()] for name in ("data", "indices", "indptr"))
    assert_allclose(csr_array(arrays, (30, 15)).toarray(), coder.transform(signals), atol=1e-3)


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.links, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_a_report_stands_alone_and_names_stay_text(dictlearn, atoms):
    Path("d.h5").rename(MARKUP)
    dictlearn("report", MARKUP)
    parsed = Parsed(Path("report.html").read_text("utf-8"))
    assert len(parsed.links) == 4 and all(link.startswith("data:image/") for link in parsed.links)
    assert parsed.texts.count(MARKUP) == 3  # The title, the heading and a setting.
    assert {"Objective", "Atom usage", "Coherence", "Settings"} <= set(parsed.texts)


def test_a_report_of_imported_atoms_has_no_curves(dictlearn, folder):
    np.save("d.npy", unit_rows(1, 16))
    texts = Parsed(dictlearn("report", "d.npy", "-o", "-").stdout).texts
    assert "Coherence" in texts and "Training" not in texts


def test_coherence_is_the_largest_cosine_with_another_atom(monkeypatch):
    monkeypatch.setattr(page, "ATOMS_PER_BLOCK", 7)
    atoms = unit_rows(20, 16)
    expected = np.abs(atoms @ atoms.T - np.eye(20)).max(axis=1)
    assert_allclose(page.nearest_correlations(10 * atoms), expected, atol=1e-6)


def test_without_matplotlib_the_message_says_how_to_get_it(dictlearn, atoms, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install" in dictlearn("report", "d.h5", status=1).stderr
