"""What `-d` accepts when restoring: a dictionary in any format, or a tuned denoiser."""

from pathlib import Path

from dictlearn_cli.io import denoiser_file
from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.hdf5 import hdf5_kind
from dictlearn_cli.models.dictionary.model import Dictionary
from dictlearn_cli.models.tuned.model import Prior


def load_prior(path: Path | str, patch_size: tuple[int, ...] | None = None) -> Prior:
    """`patch_size` is for `.npy` and `.mat` atoms whose patches are not square."""
    if format_of_contents(path) == "hdf5" and hdf5_kind(path) == denoiser_file.KIND:
        return denoiser_file.load_denoiser(path)
    from dictlearn_cli.io.dictionary_file import load_dictionary

    return load_dictionary(path, patch_size)


def load_for_viewing(path: Path | str, patch_size: tuple[int, ...] | None = None) -> Dictionary:
    """A dictionary as it is, or a tuned denoiser's analysis atoms."""
    prior = load_prior(path, patch_size)
    return prior if isinstance(prior, Dictionary) else prior.as_dictionary()
