"""Whole pictures and plain vectors, through `train`, `encode`, `reconstruct` and `show-atoms`."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import loadmat, savemat
from scipy.sparse import csr_array, save_npz
from sklearn.datasets import load_digits

from dictlearn_cli import learn_atoms, load_codes, load_dictionary, sparse_encode
from dictlearn_cli.io import codes_writing
from dictlearn_cli.tasks import encode, reconstruct
from dictlearn_cli.tasks.vector_hint import looks_like_vectors

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUICK = ["--atoms", 12, "--steps", 5]
WHOLE = ["--patch-size", "whole"]
EXACT = ["--solver", "omp", "--sparsity", 30]


@pytest.fixture
def pictures(folder, rng):
    """Twelve of 5×6, as an array, a matrix and a folder, and atoms that code them exactly."""
    pixels = rng.integers(0, 256, (12, 5, 6), np.uint8)
    np.save("all.npy", pixels)
    np.save("rows.npy", pixels.reshape(12, 30))
    Path("in").mkdir()
    for number, picture in enumerate(pixels):
        Image.fromarray(picture).save(f"in/{number:02}.png")
    np.save("basis.npy", np.linalg.qr(rng.normal(size=(30, 30)))[0])
    return pixels


def save_matlab_73(path, matrix):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["data"], file["y"] = matrix.T, np.ones((len(matrix), 1))
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


SAVERS = {
    "fortran.npy": lambda path, rows: np.save(path, np.asfortranarray(rows, ">f8")),
    "labelled.npz": lambda path, rows: np.savez(path, a=rows, y=np.array([None] * len(rows))),
    "usual.npz": lambda path, rows: np.savez_compressed(path, X=rows, other=np.eye(3)),
    "sparse.npz": lambda path, rows: save_npz(path, csr_array(rows).tocoo()),
    "labelled.mat": lambda path, rows: savemat(path, {"fea": rows, "y": np.ones(9), "s": "a"}),
    "sparse.mat": lambda path, rows: savemat(path, {"fea": csr_array(rows * 1.0)}),
    "large.mat": save_matlab_73,
}


@pytest.mark.parametrize("name", SAVERS)
def test_vectors_are_the_rows_of_any_file_as_they_are(dictlearn, pictures, name):
    rows = pictures.reshape(12, 30)
    Path("own").mkdir()
    SAVERS[name](f"own/{name}", rows)
    assert dictlearn("train", "own", "--vectors", *QUICK, "--held-out", 0).stderr == ""
    dictionary = load_dictionary("dictionary.h5")
    assert_array_equal(dictionary.atoms, learn_atoms(rows, 12, steps=5))
    dictlearn("encode", "own", "-d", "dictionary.h5")
    expected = sparse_encode(rows, dictionary, lam=dictionary.settings["lambda"])
    assert_array_equal(load_codes("codes.h5").codes.toarray(), expected.toarray())


def test_vectors_come_back_in_their_format_and_type(dictlearn, pictures, monkeypatch):
    monkeypatch.setattr(encode, "VALUES_PER_TASK", 100)
    rows = pictures.reshape(12, 30)
    savemat("two.mat", {"train": rows, "test": rows[:3]})
    flags = ["--vectors", "-d", "basis.npy", *EXACT]
    dictlearn("encode", "two.mat", "--variable", "test", *flags)
    dictlearn("reconstruct", "codes.h5", "-o", "out")
    assert_array_equal(loadmat("out/two.mat")["test"], rows[:3], strict=True)
    dictlearn("encode", "-", *flags, stdin=Path("rows.npy").read_bytes())
    for name in ("a.npy", "a.npz"):
        dictlearn("reconstruct", "codes.h5", "-o", name)
    assert_array_equal([np.load("a.npy"), np.load("a.npz")["X"]], [rows, rows])
    assert "held vectors" in dictlearn("reconstruct", "codes.h5", "-o", "a.png", status=1).stderr


def test_imported_square_atoms_code_vectors_without_preprocessing(dictlearn, folder):
    np.save("atoms.npy", np.eye(16))
    np.save("rows.npy", rows := np.arange(32.0).reshape(2, 16))
    dictlearn("encode", "rows.npy", "--vectors", "-d", "atoms.npy", "--lambda", 2)
    assert_allclose(load_codes("codes.h5").codes.toarray(), (rows - 2).clip(0), atol=0.03)


def test_a_folder_an_array_and_shaped_rows_give_the_same_atoms_and_codes(dictlearn, pictures):
    results = []
    inputs = [["in"], ["all.npy", "--axes", "ZYX"], ["rows.npy", "--vectors"]]
    for source, size in zip(inputs, ["whole", "WHOLE", "5x6"], strict=True):
        dictlearn("train", *source, "--patch-size", size, *QUICK)
        dictlearn("encode", *source, "-d", "dictionary.h5")
        stored = load_codes("codes.h5")
        assert stored.dictionary.patch_shape == (5, 6)
        results.append(stored.codes @ stored.dictionary.atoms)
    assert results[0].shape == (12, 30) and results[0].any()
    assert_array_equal(results[1:], results[:1] * 2)


@pytest.mark.parametrize("atoms", ["basis.npy", "vectors.h5"])
def test_small_pictures_share_groups_and_come_back(dictlearn, pictures, monkeypatch, atoms):
    monkeypatch.setattr(codes_writing, "MAX_BYTES_IN_HEADER", 5 * len("00.png"))
    dictlearn("train", "rows.npy", "--vectors", "--init", "basis.npy", "--steps", 1)
    Path("dictionary.h5").rename("vectors.h5")
    for number in (2, 3):
        Image.fromarray(np.dstack([pictures[number], pictures[0]])).save(f"in/{number:02}.png")
    Path("in/05.png").write_bytes(Path("in/05.png").read_bytes()[:60])
    assert "05.png" in dictlearn("encode", "in", *WHOLE, "-d", atoms, *EXACT, status=1).stderr
    with h5py.File("codes.h5") as file:
        assert [len(stored["norms"]) for stored in file["images"].values()] == [2, 2, 5, 2]
    images = dictlearn("info", "codes.h5", "--json").records[0]["images"]
    assert [image["n_codes"] for image in images] == [1] * 11
    dictlearn("reconstruct", "codes.h5", "-o", "out")
    for image in images:
        assert_array_equal(*(Image.open(f"{at}/{image['name']}") for at in ("in", "out")))


@pytest.mark.parametrize("values", [100, 700, 10**6])
@pytest.mark.parametrize("size", ["5x6", "3x10"])
def test_many_small_planes_with_alpha_at_once(dictlearn, pictures, monkeypatch, values, size):
    monkeypatch.setattr(encode, "VALUES_PER_TASK", values)
    monkeypatch.setattr(reconstruct, "RUN_VALUES", values)
    frames = [Image.fromarray(np.dstack([one, one[::-1]])) for one in pictures]
    frames[0].save("a.tif", save_all=True, append_images=frames[1:])
    dictlearn("encode", "a.tif", "-d", "basis.npy", "--patch-size", size, *EXACT)
    dictlearn("reconstruct", "codes.h5", "-o", "b.npy")
    expected = np.array(frames)
    expected[expected[..., 1] == 0] = 0  # What a transparent pixel hides is not stored.
    assert_array_equal(np.load("b.npy"), expected)


def test_packing_changes_only_the_groups(dictlearn, pictures, monkeypatch):
    monkeypatch.setattr(encode, "VALUES_PER_TASK", 60)
    for name, flags in (("apart.h5", []), ("packed.h5", ["--pack"])):
        dictlearn(
            "encode", "in", "-d", "basis.npy", "--patch-size", "3x10", *EXACT, *flags, "-o", name
        )
    with h5py.File("apart.h5") as apart, h5py.File("packed.h5") as packed:
        assert (len(apart["images"]), len(packed["images"])) == (12, 1)
    for pool in (None, "mean"):
        one, other = (load_codes(name, pool=pool) for name in ("apart.h5", "packed.h5"))
        assert_array_equal(one.codes.toarray(), other.codes.toarray())
        assert one.rows.tolist() == other.rows.tolist()
    dictlearn("reconstruct", "packed.h5", "-o", "out")
    assert_array_equal([Image.open(path) for path in sorted(Path("out").iterdir())], pictures)


def test_version_2_of_the_codes_file_stays_readable(dictlearn, folder):
    dictlearn("reconstruct", FIXTURES / "codes-v2.h5", "-o", "pictures")
    dictlearn("reconstruct", FIXTURES / "codes-v2-vectors.h5", "-o", "vectors")
    ramps = np.arange(12).reshape(2, 2, 3) ** 2
    assert_array_equal([Image.open(f"pictures/{name}.png") for name in "ab"], ramps)
    assert_array_equal(np.load("vectors/ramps.npz")["ramps"], ramps.reshape(2, 6))


@pytest.mark.parametrize("name", ["norms", "indices"])
def test_zeros_in_a_file_without_checksums_are_refused(dictlearn, folder, name):
    Path("codes.h5").write_bytes((FIXTURES / "codes-v1.h5").read_bytes())
    with h5py.File("codes.h5", "r+") as file:
        file["images/000000"][name][-2:] = 0
    assert "damaged" in dictlearn("export", "codes.h5", "-o", "a.npz", status=1).stderr


@pytest.mark.parametrize(
    ("flags", "size"), [([], (32, 3)), (["--patch-size", "5x6"], (8, 7)), (WHOLE, (32, 3))]
)
def test_vectors_are_drawn_in_the_shape_that_is_given(dictlearn, pictures, flags, size):
    dictlearn("train", "rows.npy", "--vectors", "--atoms", 1, "--steps", 1)
    dictlearn("show-atoms", "dictionary.h5", "--zoom", 1, *flags)
    assert Image.open("atoms.png").size == size


def test_resuming_keeps_to_whole_pictures_and_vectors(dictlearn, pictures):
    for source, flags in (("in", WHOLE), ("rows.npy", ["--vectors"])):
        dictlearn("train", source, *flags, *QUICK)
        assert "at step 5" in dictlearn("train", source, "--resume", "--steps", 6).stderr


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("train all.npy --vectors", 1, "--patch-size whole"),
        ("train line.npy --vectors", 1, "the shape (9,)"),
        ("train inf.npy --vectors", 1, "row 7 (from 0) holds infinity"),
        ("train two.npz --vectors", 1, "it has a, b; choose one with --variable"),
        ("train two.npz --vectors --variable c", 1, "only a, b"),
        ("train two.npz --variable a", 2, "--vectors"),
        ("train two.npz", 1, "--vectors"),
        ("train in/00.png --vectors", 1, ".npy, .npz or .mat"),
        ("train rows.npy --vectors --patch-size 4", 1, "not patches of 4x4"),
        ("train rows.npy --vectors --patch-size whole", 2, "no effect"),
        ("train rows.npy --vectors --atoms 10 --group-size 4", 2, "does not divide"),
        ("train rows.npy --patch-size whole", 1, "--vectors for the rows"),
        ("train in --patch-size whole --stride 2", 2, "no effect"),
        ("train in/00.png rows.npy --patch-size whole", 1, "is 5x6 and rows.npy is 12x30"),
        ("encode inf.npy --vectors -d basis.npy", 1, "row 7 (from 0) holds infinity"),
        ("encode two.npz --vectors --variable a -d basis.npy", 1, "vectors of 3 values"),
        ("encode rows.npy -d basis.npy", 1, "--vectors"),
        ("encode rows.npy -d whole.h5", 1, "whole pictures of 5x6; give --vectors"),
        ("show-atoms whole.h5 --patch-size 6x5", 2, "leave patch-size out"),
    ],
)
def test_refusals(dictlearn, pictures, line, status, words):
    np.save("line.npy", np.ones(9))
    np.save("inf.npy", np.where(np.arange(9)[:, None] == 7, np.inf, np.ones(30)))
    np.savez("two.npz", a=np.eye(3), b=np.eye(3))
    dictlearn("train", "in", *WHOLE, *QUICK, "-o", "whole.h5")
    (message,) = dictlearn(*line.split(), "-o", "out.png", status=status).stderr.splitlines()
    assert words in message and not Path("out.png").exists()


def test_a_picture_of_another_size_fails_alone(dictlearn, pictures):
    Image.new("L", (9, 9)).save("in/0.png")
    result = dictlearn("train", "in", *WHOLE, *QUICK, "--json", status=1)
    assert "0.png: it gives 9x9" in result.stderr and result.records[-1]["n_patches"] == 12


def test_a_matrix_of_samples_gets_a_warning(dictlearn, folder):
    np.save("X.npy", load_digits().data[:200])
    assert "--vectors" in dictlearn("train", "X.npy", *QUICK).stderr
    assert "--vectors" in dictlearn("encode", "X.npy", "-d", "dictionary.h5").stderr
    assert dictlearn("train", "X.npy", *QUICK, "--axes", "YX").stderr == ""


def test_samples_are_told_from_pictures(grey, rng):
    digits = load_digits()
    by_class = digits.data[np.argsort(digits.target, kind="stable")]
    walks = rng.normal(size=(40, 1, 500)).cumsum(2) + rng.normal(size=(40, 10, 500)).cumsum(2) / 3
    for matrix in (digits.data, by_class, rng.normal(size=(300, 20)), walks.reshape(400, 500)):
        assert looks_like_vectors(matrix)
    for picture in (grey, grey[:, :30], grey + rng.normal(0, 50, grey.shape), np.ones((99, 9))):
        assert not looks_like_vectors(picture)
