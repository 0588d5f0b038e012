"""`dictlearn score` and the Python function, against the objective's formula and known mosaics."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from dictlearn_cli import load_dictionary, score, sparse_encode
from dictlearn_cli.arrays import chunks, tiles
from dictlearn_cli.models.dictionary.initialisation import dct_atoms
from dictlearn_cli.restore import score as score_module

# Atoms for stripes that run down and across, and a picture whose right half has the second kind.
DOWN = np.tile(dct_atoms(8, (4,), 1)[1:, None], (1, 4, 1))
ACROSS = DOWN.transpose(0, 2, 1)
RIGHT = np.indices((40, 64))[1] >= 32


@pytest.fixture
def stripes(rng, folder):
    np.save("down.npy", DOWN)
    np.save("across.npy", ACROSS)
    pixels = np.where(RIGHT, rng.normal(size=(40, 1)), rng.normal(size=64))
    return np.uint8(np.clip(128 + 30 * pixels + rng.normal(0, 5, RIGHT.shape), 1, 255))


BOTH = "-d", "down.npy", "-d", "across.npy"


@pytest.mark.parametrize(
    "coding", [{"lam": 0.2, "ridge": 0.1}, {"sparsity": 3}, {"lam": 0.3, "group_size": 4}]
)
def test_scores_and_the_map_follow_the_formula(grey, cosines, coding):
    image = grey[40:60, 50:78]
    rows = sliding_window_view(image, (8, 8))[::4, ::4].reshape(-1, 64)
    rows = rows - rows.mean(axis=1, keepdims=True)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    atoms = cosines / np.linalg.norm(cosines, axis=1, keepdims=True)
    codes = sparse_encode(rows, atoms, **coding).toarray()
    errors = objectives = ((rows - codes @ atoms) ** 2).sum(axis=1)
    if "lam" in coding:
        groups = np.linalg.norm(codes.reshape(24, -1, coding.get("group_size", 1)), axis=2)
        ridges = coding.get("ridge", 0) * (codes**2).sum(axis=1)
        objectives = (errors + ridges) / 2 + coding["lam"] * groups.sum(axis=1)
    found = score(image, atoms, **coding)
    expected = objectives.mean(), np.sqrt(errors.mean()), np.count_nonzero(codes) / 24
    assert_allclose([*found.objective, *found.relative_error, *found.nonzeros], expected, rtol=0.01)
    assert found.map.dtype == np.float32 and found.map.shape == image.shape
    covering = objectives[0], objectives.reshape(4, 6)[:2, 1:3].mean()
    assert_allclose([found.map[0, 0], found.map[5, 9]], covering, rtol=0.01)
    assert_allclose(score(1e200 * (image + 1e9), atoms, **coding).map, found.map, rtol=0.01)


def test_labels_follow_the_textures_and_are_0_where_pixels_are_invalid(dictlearn, stripes, rng):
    gone = rng.random(RIGHT.shape) < 0.3
    gone[:9, :9] = True
    Image.fromarray(stripes * ~gone).save("a.png")
    Image.fromarray(gone).save("mask.png")
    dictlearn("score", "a.png", *BOTH, "--mask", "mask.png", "-o", "labels.png")
    labels = np.asarray(Image.open("labels.png"))
    assert_array_equal(labels == 0, gone)
    assert np.mean(labels[~gone] == 1 + RIGHT[~gone]) > 0.96
    assert_array_equal(score(stripes * ~gone, [DOWN, ACROSS], nodata=0).map, labels)
    assert score(np.ma.array(stripes, mask=True), [DOWN, ACROSS]).best is None


def test_a_folder_is_classified_and_gets_maps_that_are_exact(dictlearn, stripes):
    Path("in").mkdir()
    Image.fromarray(stripes[:, :32]).convert("RGB").save("in/left.jpg", quality=95)
    Image.fromarray(stripes[:, 32:]).convert("LA").save("in/right.png")
    Path("in/torn.png").write_bytes(Path("in/right.png").read_bytes()[:99])
    records = dictlearn("score", "in", *BOTH, "--json", status=1).records
    assert [record.get("best") for record in records] == ["down.npy", "across.npy", None]
    assert list(records[0]["scores"][1]) == [
        "dictionary",
        "objective",
        "relative_error",
        "nonzeros",
    ]
    Path("in/torn.png").unlink()
    lines = dictlearn("score", "in", *BOTH, "--shard", "2/2").stdout.splitlines()
    assert lines[0].startswith("in/right.png: across.npy: objective") and len(lines) == 2
    dictlearn("score", "in", *BOTH, "-o", "labels")
    assert_array_equal(Image.open("labels/left.png"), np.ones((40, 32), np.uint8), strict=True)
    assert not dictlearn("score", "in", *BOTH, "-o", "labels", "--skip-existing").stdout
    assert dictlearn("score", "in", *BOTH[2:], *BOTH[:2], "-o", "labels", "--skip-existing").stdout
    dictlearn("score", "in", "-d", "dct", "-o", "maps")
    assert tifffile.imread("maps/right.tif").shape == (40, 32)


def test_a_stack_has_scores_for_each_plane_and_a_map_keeps_its_place(dictlearn, stripes):
    place = [(33550, "d", 3, (30, 30, 0), True), (42113, "s", 0, "0", True)]
    tifffile.imwrite("a.tif", np.stack([stripes[:, :32], stripes[:, 32:]]), extratags=place)
    [record] = dictlearn("score", "a.tif", *BOTH, "-o", "b.tif", "--json").records
    assert [plane["best"] for plane in record["planes"]] == ["down.npy", "across.npy"]
    with tifffile.TiffFile("b.tif") as file:
        assert_array_equal(file.asarray(), np.broadcast_to([[[1]], [[2]]], (2, 40, 32)))
        assert file.pages[0].tags[33550].value == (30, 30, 0)


@pytest.mark.parametrize("size", [(4, 4), (3, 4, 4)])
@pytest.mark.parametrize("count", [1, 2])
def test_chunks_and_threads_change_no_result(rng, monkeypatch, size, count):
    stack = rng.normal(size=(5 if len(size) == 3 else 1, 7, 900))
    stack[rng.random(stack.shape) < 0.01] = np.nan
    atoms = list(rng.normal(size=(count, 6, *size, 1)))
    options = {"axes": "ZYX", "stride": 3, "smooth": 2, "sparsity": 1}
    whole = score(stack, atoms, threads=1, **options)
    monkeypatch.setattr(score_module, "_SLAB", 2)
    for module in chunks, score_module:
        monkeypatch.setattr(module, "LARGEST_PLANE", 100)
    monkeypatch.setattr(chunks, "SIDE", tiles.MARGIN)
    parts = score(stack, atoms, threads=2, **options)
    assert_allclose(parts.map, whole.map, rtol=1e-4)
    assert_allclose([parts.objective, parts.nonzeros], [whole.objective, whole.nonzeros], rtol=1e-5)


def test_all_dictionaries_solve_the_problem_of_the_first_that_was_trained(
    dictlearn, folder, colour
):
    np.save("a.npy", colour[:24, :24])
    quick = "a.npy", "--atoms", 8, "--steps", 2, "--patch-size", 4
    dictlearn("train", *quick, "--lambda", 0.3, "-o", "a.h5")
    dictlearn("train", *quick, "--sparsity", 2, "-o", "b.h5")
    dictlearn("train", *quick, "--gray", "-o", "grey.h5")
    done = dictlearn("score", "a.npy", "-d", "dct", "-d", "a.h5", "-d", "b.h5", "--json")
    assert "b.h5: it is scored with the coding settings of a.h5" in done.stderr
    dictlearn("train", *quick, "--lambda", 0.300001, "-o", "c.h5")
    assert not dictlearn("score", "a.npy", "-d", "a.h5", "-d", "c.h5").stderr
    expected = score(colour[:24, :24], load_dictionary("b.h5"), lam=0.3).objective[0]
    assert done.records[0]["scores"][2]["objective"] == pytest.approx(expected)
    assert (
        "not compare" in dictlearn("score", "a.npy", "-d", "a.h5", "-d", "grey.h5", status=2).stderr
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-d dct -o map.png", "float32"),
        ("-d down.npy -d across.npy -o labels.jpg", "blur"),
        ("-d dct -o map.tif --stride 9", "gaps"),
        ("-d dct -o a.npy", "overwrite the input"),
        ("-d dct -d down.npy -o down.npy", "overwrite the input"),
    ],
)
def test_what_would_lose_something_is_refused(dictlearn, stripes, line, words):
    np.save("a.npy", stripes)
    assert words in dictlearn("score", "a.npy", *line.split(), status=2).stderr


def test_a_map_gets_the_images_place_but_not_the_scale_of_its_values(dictlearn, stripes):
    Image.fromarray(stripes).save("a.png")
    notes = "<PAMDataset><SRS>x</SRS>{}</PAMDataset>"
    band = '<PAMRasterBand band="1"><NoDataValue>1</NoDataValue><Scale>9</Scale></PAMRasterBand>'
    Path("a.png.aux.xml").write_text(notes.format(band))
    for _ in range(2):
        dictlearn("score", "a.png", *BOTH, "-o", "labels.png")
        assert Path("labels.png.aux.xml").read_text() == notes.format("")


def test_spectra_are_read_as_in_training_and_scored_against_cosines(dictlearn, folder, rng):
    np.save("a.npy", rng.random((12, 12, 2)) @ rng.normal(size=(2, 10)))
    line = "train a.npy --patch-size 1 --axes YXC --atoms 4 --steps 10 -o d.h5"
    dictlearn(*line.split())
    [record] = dictlearn("score", "a.npy", "-d", "dct", "-d", "d.h5", "--json").records
    assert record["best"] == "d.h5"


@pytest.mark.parametrize(("size", "channels"), [((1, 1), 5), ((1, 2), 1), ((1, 2, 2), 3)])
def test_the_cosines_of_the_smallest_patches_span_them(size, channels):
    atoms = dct_atoms(4 * np.prod(size) * channels, size, channels)
    assert np.linalg.norm(atoms, axis=1).min() > 0.01
    assert np.linalg.matrix_rank(atoms) == atoms.shape[1]
