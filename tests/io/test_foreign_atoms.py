import h5py
import numpy as np
import pytest
from scipy.io import loadmat, savemat

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.io.dictionary_file import load_dictionary
from dictlearn_cli.io.foreign_atoms import dictionary_of, export_atoms, size_to_import
from dictlearn_cli.settings.errors import InputError, SettingsError


def rows(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def test_npy_has_rows_and_mat_has_columns_and_the_size(folder):
    dictionary = Dictionary(rows(5, 256), (4, 8, 8))
    export_atoms("a.NPY", dictionary)
    export_atoms("a.mat", dictionary)
    np.testing.assert_array_equal(np.load("a.NPY"), dictionary.atoms)
    np.testing.assert_array_equal(loadmat("a.mat")["D"], dictionary.atoms.T)
    for back in (load_dictionary("a.mat"), load_dictionary("a.NPY", (4, 8, 8))):
        np.testing.assert_array_equal(back.shaped_atoms, dictionary.shaped_atoms)
    with pytest.raises(SettingsError, match=r"\.npy or \.mat"):
        export_atoms("a.txt", dictionary)


@pytest.mark.parametrize(
    ("shape", "size", "channels"),
    [((64,), (8, 8), 1), ((75,), (5, 5), 3), ((20,), (20,), 1), ((4, 6, 3), (4, 6), 3)],
)
def test_atoms_are_read_as_given(folder, shape, size, channels):
    atoms = rows(3, *shape).reshape(3, -1) * np.array([[0], [0.125], [8]])
    np.save("a.npy", np.asfortranarray(atoms.reshape(3, *shape)))
    dictionary = load_dictionary("a.npy")
    assert (dictionary.patch_size, dictionary.channels) == (size, channels)
    np.testing.assert_array_equal(dictionary.atoms, atoms)


def test_the_one_matrix_of_a_mat_file_may_have_any_name(folder):
    savemat(
        "a.mat", {"Dksvd": rows(64, 9), "errors": np.ones(30), "note": "x"}, do_compression=True
    )
    np.testing.assert_array_equal(load_dictionary("a.mat").atoms, rows(64, 9).T)


def test_a_version_7_3_mat_file(folder):
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file["A"] = rows(9, 64)  # MATLAB's 64×9
    with (folder / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    np.testing.assert_array_equal(load_dictionary("a.mat").atoms, rows(9, 64))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"A": rows(4, 4), "B": rows(4, 4)}, "several matrices, A, B"),
        ({"note": "x"}, "no dense matrix"),
        (np.full((2, 4), np.nan), "NaN"),
        (np.zeros((2, 4)), "every atom is zero"),
        (np.ones(4), "not a matrix"),
        (np.array([[{}]]), "Python objects"),
    ],
)
def test_refusals(folder, contents, message):
    name = "a.mat" if isinstance(contents, dict) else "a.npy"
    (savemat if name == "a.mat" else np.save)(name, contents)
    with pytest.raises(InputError, match=message):
        load_dictionary(name)


@pytest.mark.parametrize(
    ("name", "size", "expected"),
    [("a.npy", (8, 8), None), ("a.npy", (4, 4, 4), "4x4x4"), ("a.mat", (4, 16), None)],
)
def test_an_export_whose_shape_would_be_guessed_wrong_says_so(name, size, expected):
    assert size_to_import(name, dictionary_of(np.eye(64), size)) == expected


def test_whole_pictures_past_the_size_of_a_patch_come_back_from_matlab(folder):
    export_atoms("faces.mat", Dictionary(np.ones((2, 192 * 168), np.float32), (192, 168)))
    assert load_dictionary("faces.mat").patch_size == (192, 168)
