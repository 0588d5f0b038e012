"""`export` of codes and `load_codes`, against patches that are cut by hand."""

import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import loadmat
from scipy.sparse import load_npz

from dictlearn_cli import load_codes, load_dictionary
from dictlearn_cli.io import codes_table

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXACT = ["-d", "basis.npy", "--solver", "omp", "--sparsity", 16]


def table(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def images(dictlearn, folder, rng):
    """By name, as (planes, H, W, C); and coded exactly, with grey atoms of 4×4."""
    images = {"a.npy": rng.random((3, 9, 8, 1)), "b.npy": rng.random((1, 6, 11, 3))}
    for name, image in images.items():
        np.save(name, image.squeeze())
    np.save("basis.npy", np.linalg.qr(rng.normal(size=(16, 16)))[0])
    dictlearn("encode", *images, *EXACT)
    return images


def test_each_row_is_the_patch_that_the_table_names(dictlearn, images):
    assert dictlearn("export", "codes.h5", "-o", "c.npz").stdout == "c.npz\nc.npz.csv\n"
    signals, rows = load_npz("c.npz") @ np.load("basis.npy"), table("c.npz.csv")
    assert len(rows) == 3 * 4 * 3 + 2 * 5 * 3
    for signal, row in zip(signals, rows, strict=True):
        index, y, x, channel = (int(row[key]) for key in ("index", "y", "x", "channel"))
        patch = images[row["name"]][index, y : y + 4, x : x + 4, channel].ravel()
        assert_allclose(signal * float(row["norm"]) + float(row["mean"]), patch, atol=1e-3)


def test_volumes_have_a_depth(dictlearn, images):
    dictlearn("encode", "a.npy", *EXACT, "--patch-size", "2x2x4")
    stored = load_codes("codes.h5")
    patches = stored.codes @ stored.dictionary.atoms * stored.norms[:, None] + stored.means
    for patch, (_, _, z, y, x, _) in zip(patches, stored.rows, strict=True):
        assert_allclose(patch, images["a.npy"][z : z + 2, y : y + 2, x : x + 4].ravel(), atol=1e-3)


def test_all_formats_hold_the_same_rows(dictlearn, images):
    for name in ("c.npz", "c.npy", "c.MAT"):
        dictlearn("export", "codes.h5", "-o", name)
    piped = np.load(io.BytesIO(dictlearn("export", "codes.h5", "-o", "-", "--table", "t.csv").data))
    sparse = load_npz("c.npz"), loadmat("c.MAT")["codes"], load_codes("codes.h5").codes
    for matrix in (np.load("c.npy"), *(matrix.toarray() for matrix in sparse)):
        assert_array_equal(matrix, piped)
    assert table("t.csv") == table("c.npy.csv")
    assert sparse[2].indices.dtype == np.int32  # scikit-learn's classifiers take no others.


@pytest.mark.parametrize("pool", ["max", "mean"])
@pytest.mark.parametrize("at_once", [5, 30, 1000])
def test_pooling_gives_a_row_for_each_picture(dictlearn, images, monkeypatch, pool, at_once):
    monkeypatch.setattr(codes_table, "_PATCHES_PER_READ", at_once)
    dictlearn("export", "codes.h5", "--pool", pool, "-o", "f.npy")
    pictures = [(row["name"], int(row["index"])) for row in table("f.npy.csv")]
    assert pictures == [("a.npy", 0), ("a.npy", 1), ("a.npy", 2), ("b.npy", 0)]
    each = np.split(abs(load_codes("codes.h5").codes.toarray()), [12, 24, 36])
    assert_allclose(np.load("f.npy"), [getattr(np, pool)(rows, 0) for rows in each], rtol=1e-5)
    assert_array_equal(load_codes("codes.h5", pool=pool).codes.toarray(), np.load("f.npy"))


def test_names_stay_text_in_a_spreadsheet(dictlearn, images):
    plain = ["007.png", 'a,";=b\n.png', "é.png"]
    risky = ["=1+1.png", "+a.png", "-a.png", "@a.png", "\t=a.png", "＝a.png", "1e5", "3-4", ".5e1"]
    names = [*plain, *risky, os.fsdecode(b"a\xff.png")]
    for name in names:
        Image.new("L", (4, 4)).save(name, "png")
    dictlearn("encode", *EXACT, "--", *names)
    dictlearn("export", "codes.h5", "-o", "c.npz")
    written = [row["name"] for row in table("c.npz.csv")]
    assert written == [*plain, *(f"./{name}" for name in risky), "a\\xff.png"]
    assert load_codes("codes.h5").rows["name"].tolist() == names


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("codes.h5 -o c.csv", ".npz, .npy or .mat"),
        ("codes.h5 -o c.npz --table ./c.npz", "a file of its own"),
        ("codes.h5 -o c.npz --table codes.h5", "overwrite"),
        ("basis.npy -o c.npy --pool max", "for a codes file"),
    ],
)
def test_refusals(dictlearn, images, line, words):
    assert words in dictlearn("export", *line.split(), status=2).stderr
    assert not list(Path().glob("c.*"))


def test_loading_files_of_version_1_and_of_the_wrong_kind():
    dictionary = load_dictionary(FIXTURES / "dictionary-v1.h5")
    assert dictionary.patch_shape == (3, 3) and dictionary.remove_mean
    assert_allclose(np.linalg.norm(dictionary, axis=1), 1, atol=1e-6)
    assert set(load_codes(FIXTURES / "codes-v1.h5").rows["name"]) == {"ramp.png"}
    with pytest.raises(ValueError, match="give a codes file"):
        load_codes(FIXTURES / "dictionary-v1.h5")
