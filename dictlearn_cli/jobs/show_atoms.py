"""The atoms that `show-atoms` draws."""

import numpy as np

from dictlearn_cli.dictionary import Dictionary
from dictlearn_cli.storage.dictionary_file import load_dictionary
from dictlearn_cli.storage.formats import format_of_contents
from dictlearn_cli.storage.hdf5 import hdf5_kind


def atoms_to_show(path: str, patch_size: tuple[int, ...] | None) -> Dictionary:
    """A dictionary, or the synthesis atoms of a tuned denoiser, iteration after iteration."""
    if format_of_contents(path) != "hdf5" or hdf5_kind(path) != "denoiser":
        return load_dictionary(path, patch_size)
    from dictlearn_cli.restoration.colour import from_opponent
    from dictlearn_cli.storage.denoiser_file import load_denoiser

    model = load_denoiser(path)
    patches = model.as_patches(model.parts(model.weights).synthesis)
    atoms = from_opponent(np.moveaxis(patches, 2, -1)).reshape(model.iterations * model.n_atoms, -1)
    return Dictionary(atoms, (model.patch_size,) * 2, model.channels)
