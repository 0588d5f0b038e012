from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from dictlearn_cli.io.denoiser_file import save_denoiser
from dictlearn_cli.models.tuned.tuning import new_denoiser

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_the_most_used_atom_comes_first(dictlearn, folder):
    source = FIXTURES / "dictionary-v1.h5"
    assert dictlearn("show-atoms", source, "--zoom", 1).stdout == "atoms.png\n"
    with h5py.File(source) as file:
        atom = file["atoms"][np.argmax(file["usage"])]
    tile = np.asarray(Image.open("atoms.png"))[1:4, 1:4]
    np.testing.assert_allclose(tile / 127.5 - 1, atom / np.abs(atom).max(), atol=0.005)


def test_imported_atoms_take_a_patch_size(dictlearn, folder):
    np.save("atoms.npy", np.eye(24)[:1])
    dictlearn("show-atoms", "atoms.npy", "--patch-size", "4x6", "--zoom", 1)
    assert Image.open("atoms.png").size == (8, 6)


def test_a_tuned_denoiser_shows_every_iteration(dictlearn, folder):
    save_denoiser("denoiser.h5", new_denoiser(3, 2, 8, 4, np.random.default_rng(0)))
    assert dictlearn("show-atoms", "denoiser.h5", "--zoom", 1, "--json").records[0]["n_atoms"] == 16
    assert np.asarray(Image.open("atoms.png")).shape == (21, 21, 3)


def test_the_wrong_kind_of_file_is_named(dictlearn, folder):
    result = dictlearn("show-atoms", FIXTURES / "patches-v1.h5", status=1)
    assert "this is a patches file; give a dictionary file" in result.stderr
    assert not list(folder.iterdir())
