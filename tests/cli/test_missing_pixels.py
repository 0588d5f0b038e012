"""Learning, coding and rebuilding from the known values alone, by command and from Python."""

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from dictlearn_cli import learn_atoms, load_dictionary, sparse_encode

QUICK = "--patch-size", 4, "--atoms", 8, "--steps", 3


@pytest.fixture
def planted(rng):
    """Atoms, signals that each use two of them, and a mask of two values in five."""
    atoms = rng.normal(size=(12, 24))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = rng.permuted(np.pad(rng.normal(size=(1500, 2)), ((0, 0), (0, 10))), axis=1)
    return atoms, codes @ atoms, rng.random((1500, 24)) < 0.4


@pytest.fixture
def gone(rng, grey, folder):
    """Half of the pixels of `grey`, which `holed.tif` lacks and `mask.png` marks."""
    gone = rng.random(grey.shape) < 0.5
    tifffile.imwrite("holed.tif", np.float32(np.where(gone, np.nan, grey)))
    Image.fromarray(gone).save("mask.png")
    return gone


@pytest.mark.parametrize("coding", [{"lam": 0.1}, {"sparsity": 2}], ids=["l1", "l0"])
def test_planted_atoms_are_learned_though_no_signal_is_complete(planted, coding):
    atoms, signals, mask = planted
    learned = learn_atoms(signals, 12, mask=mask, steps=150, batch_size=128, **coding)
    assert abs(atoms @ learned.T).max(axis=1).min() > 0.99


def test_a_mask_and_a_masked_array_hide_their_values_alike(planted):
    atoms, signals, mask = planted
    ways = [
        {"signals": np.where(mask, np.nan, signals), "mask": 255 * mask},
        {"signals": np.ma.array(np.where(mask, 1e99, signals), mask=mask)},
    ]
    codes = [sparse_encode(atoms=atoms, sparsity=2, **way) @ atoms for way in ways]
    assert_array_equal(*codes)
    assert np.median(abs(codes[0] - signals).max(axis=1)) < 1e-4
    assert_array_equal(*(learn_atoms(n_atoms=5, steps=2, threads=n, **ways[n - 1]) for n in (1, 2)))
    unmasked = sparse_encode(signals, atoms, mask=np.zeros(24))
    assert_array_equal(unmasked.toarray(), sparse_encode(signals, atoms).toarray())
    for wrong, words in (mask.T, "shape"), (mask | True, "every value"), (~mask, "NaN"):
        with pytest.raises(ValueError, match=words):
            sparse_encode(ways[0]["signals"], atoms, mask=wrong)


def test_vectors_with_gaps_are_learned_from_and_completed(dictlearn, folder, planted):
    _, signals, mask = planted
    np.save("gaps.npy", np.where(mask, np.nan, signals))
    np.save("marked.npy", np.where(mask, -99, signals))
    flags = "--vectors --atoms 12 --sparsity 2 --steps 150 --batch-size 128"
    dictlearn("train", "gaps.npy", *flags.split())
    dictlearn("encode", "gaps.npy", "-d", "dictionary.h5")
    dictlearn("reconstruct", "codes.h5", "-o", "out.npy")
    assert np.median(abs(np.load("out.npy") - signals)[mask]) < 0.02
    dictlearn("encode", "marked.npy", "-d", "dictionary.h5", "--nodata", -99)
    dictlearn("reconstruct", "codes.h5", "-o", "out.npy")
    assert_array_equal(np.load("out.npy") == -99, mask)


def test_a_patch_file_can_keep_incomplete_patches_for_train(dictlearn, gone):
    assert "--keep-incomplete" in dictlearn("extract-patches", "holed.tif", status=1).stderr
    dictlearn("extract-patches", "holed.tif", "--keep-incomplete", "--patch-size", 4)
    with h5py.File("patches.h5") as file:
        row, column = file["position"][7]
        assert_array_equal(np.isnan(file["patches"][7]), gone[row : row + 4, column : column + 4])
    dictlearn("train", "patches.h5", "-o", "a.h5", *QUICK)
    dictlearn("train", "holed.tif", "-o", "b.h5", *QUICK)
    atoms = load_dictionary("a.h5").atoms
    assert_array_equal(atoms, load_dictionary("b.h5").atoms)
    assert abs(atoms.mean(axis=1)).max() < 1e-6


def test_reconstruct_fills_in_what_was_missing(dictlearn, grey, gone, psnr):
    Image.fromarray(np.uint8(grey * ~gone)).save("zeros.png")
    dictlearn("encode", "holed.tif", "-d", "dct")
    dictlearn("reconstruct", "codes.h5", "-o", "filled.tif")
    filled = tifffile.imread("filled.tif")
    assert psnr(filled[gone], grey[gone]) > 24
    dictlearn("reconstruct", "codes.h5", "-o", "gaps.tif", "--no-fill")
    assert_array_equal(tifffile.imread("gaps.tif"), np.where(gone, np.nan, filled))
    dictlearn("encode", "zeros.png", "-d", "dct", "--mask", "mask.png")
    dictlearn("reconstruct", "codes.h5", "-o", "filled.png")
    assert_allclose(Image.open("filled.png"), filled.clip(0, 255), atol=0.501)


def test_nodata_comes_back_and_no_other_pixel_takes_its_value(dictlearn, grey, gone):
    Image.fromarray(np.uint8((grey - 30).clip(1) * ~gone)).save("a.png")
    dictlearn("encode", "a.png", "-d", "dct", "--nodata", 0)
    dictlearn("reconstruct", "codes.h5", "-o", "b.png")
    assert_array_equal(np.asarray(Image.open("b.png")) == 0, gone)
    dictlearn("reconstruct", "codes.h5", "-o", "c.png", "--fill")
    assert np.asarray(Image.open("c.png"))[gone & (grey > 150)].all()


def test_a_hole_that_a_patch_fits_in_stays_missing(dictlearn, folder, colour):
    holed = np.float32(colour[:40, :40])
    holed[8:24, 8:24, 1] = holed[30, 30] = np.nan
    np.save("a.npy", holed)
    dictlearn("train", "a.npy", *QUICK)
    dictlearn("encode", "a.npy", "-d", "dictionary.h5")
    assert "inpaint" in dictlearn("reconstruct", "codes.h5", "-o", "b.npy").stderr
    holed[30, 30] = 0
    assert_array_equal(np.isnan(np.load("b.npy")), np.isnan(holed))


@pytest.mark.parametrize("kind", [[], ["--noisy"]], ids=["clean", "noisy"])
def test_tune_takes_a_mask_and_a_nodata_value(dictlearn, folder, picture, kind):
    pixels, marked = picture("a.png", (120, 128), sigma=8), np.zeros((120, 128), bool)
    marked[:21, :70] = True
    Image.fromarray(marked).save("mask.png")
    np.save("b.npy", np.where(marked, -5, np.int16(pixels)))
    tiny = *kind, "--init", "dct", "--iterations", 2, "--atoms", 16, "--patch-size", 4, "--steps", 1
    objectives = []
    for marking in ["a.png", "--mask", "mask.png"], ["b.npy", "--nodata", -5], ["a.png"]:
        [record] = dictlearn("tune", *marking, *tiny, "--json").records
        objectives.append(record["objective"])
    assert objectives[0] == objectives[1] != objectives[2]
