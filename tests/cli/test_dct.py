"""`dct` stands for the overcomplete cosine dictionary wherever a dictionary is taken."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import idctn

from dictlearn_cli import denoise, load_codes, load_dictionary, sparse_encode


def test_it_holds_the_orthogonal_cosines_and_more():
    atoms = load_dictionary("dct").atoms
    basis = idctn(np.eye(64).reshape(64, 8, 8), axes=(1, 2), norm="ortho").reshape(64, 64)
    assert atoms.shape == (256, 64)
    assert_allclose((basis @ atoms.T).max(axis=1), 1, atol=1e-5)
    assert sparse_encode(basis, "dct", solver="omp", max_error=1e-4).nnz == 64


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ("", (8, 8)),
        ("--patch-size 4x6", (4, 6)),
        ("--vectors", (10,)),
        ("--vectors --patch-size 1", (1, 1, 10)),
        ("--patch-size whole", (9, 10)),
    ],
)
def test_encode_fits_it_to_the_signals(dictlearn, folder, rng, flags, shape):
    np.save("a.npy", rng.random((9, 10)))
    dictlearn("encode", "a.npy", "-d", "dct", *flags.split())
    assert load_codes("codes.h5").dictionary.patch_shape == shape


def test_the_word_equals_its_export_and_is_no_folder(dictlearn, folder, rng):
    np.save("a.npy", noisy := rng.normal(0, 1, (16, 16)))
    dictlearn("export", "dct", "-o", "d.npy")
    flags = "--sigma", 0.5, "--quality", "fast", "--skip-existing", "--json"
    runs = [dictlearn("denoise", "a.npy", "-d", "dct", "-o", "dct/", *flags) for _ in range(2)]
    assert [run.records[0]["status"] for run in runs] == ["written", "skipped"]
    for name in ("dct", "d.npy"):
        expected = denoise(noisy, sigma=0.5, quality="fast", dictionary=name)
        assert_allclose(np.load("dct/a.npy"), expected, atol=1e-5)


def test_a_file_of_that_name_comes_first(folder):
    with Path("dct").open("wb") as file:
        np.save(file, np.eye(4))
    assert_array_equal(load_dictionary("dct").atoms, np.eye(4))
