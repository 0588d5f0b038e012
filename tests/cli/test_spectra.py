"""`--patch-size 1`: the channels of each pixel are one signal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from dictlearn_cli import load_dictionary

BANDS = np.arange(20)
SPECTRA = np.array([np.exp(-(((BANDS - centre) / 2) ** 2)) for centre in (4, 15)])


@pytest.fixture
def cube(dictlearn, folder, rng):
    np.save("cube.npy", values := rng.dirichlet([0.1, 0.1], (12, 14)) @ SPECTRA)
    flags = "--axes YXC --patch-size 1 --atoms 2 --positive-codes --steps 40"
    dictlearn("train", "cube.npy", *flags.split())
    return values


def test_pure_spectra_are_found_and_rebuild_the_cube(dictlearn, cube):
    atoms = load_dictionary("dictionary.h5").atoms
    assert (SPECTRA @ atoms.T).max(axis=1).min() > 0.99 * np.linalg.norm(SPECTRA[0])
    dictlearn("encode", "cube.npy", "-d", "dictionary.h5", "--lambda", 0.01)
    dictlearn("reconstruct", "codes.h5", "-o", "again.npy")
    assert_allclose(np.load("again.npy"), cube, atol=0.06)


def test_atoms_are_drawn_as_curves(dictlearn, folder):
    np.save("atoms.npy", SPECTRA)
    dictlearn("show-atoms", "atoms.npy", "--patch-size", 1, "--columns", 1)
    for tile, spectrum in zip(
        np.split(np.array(Image.open("atoms.png"))[1:], 2), SPECTRA, strict=True
    ):
        inside = tile[:-1, 1:-1]
        columns = np.linspace(0, inside.shape[1] - 1, len(BANDS)).round().astype(int)
        assert np.corrcoef(inside.argmin(axis=0)[columns], spectrum)[0, 1] < -0.99


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train cube.npy --patch-size 1", "--axes YXC"),
        ("train cube.npy --patch-size 1 --axes YXC --remove-mean", "leave nothing"),
        ("denoise cube.npy -d dictionary.h5 -o out.npy", "single pixels"),
        ("encode cube.npy -d dictionary.h5 --axes ZYX", "20 channels"),
        ("score cube.npy -d dictionary.h5 --axes ZYX", "20 channels"),
    ],
)
def test_what_one_pixel_cannot_do_is_named(dictlearn, cube, line, message):
    refusal = dictlearn(*line.split(), status=None)
    assert refusal.status and message in refusal.stderr
