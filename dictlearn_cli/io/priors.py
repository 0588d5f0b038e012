"""What `-d` accepts when restoring: a dictionary in any format, or a tuned denoiser."""

from pathlib import Path
from pkgutil import resolve_name

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.io.dictionary_file import load_dictionary
from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.hdf5 import hdf5_kind
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import names_dct
from dictlearn_cli.settings.patches import is_one_pixel, size_text

# By the kind of an HDF5 file: the function that makes a `Prior` of its path. Any other file is
# read as a dictionary. They are named, so that only the kernels of the one in use are imported.
PRIOR_READERS = {
    "denoiser": "dictlearn_cli.io.denoiser_file:load_tuned_prior",
}


def load_prior(path: Path | str | None, patch_size: tuple[int, ...] | None = None) -> Prior:
    """The shipped one for no path. `patch_size` is for `.npy` and `.mat` atoms, if not square."""
    if path is None:
        from dictlearn_cli.io.shipped import ShippedPrior

        return ShippedPrior()
    if reader := _reader_of(path):
        return resolve_name(reader)(path)
    return prior_of(load_dictionary(path, patch_size))


def prior_of(dictionary: Dictionary) -> Prior:
    from dictlearn_cli.models.dictionary.prior import DictionaryPrior

    if is_one_pixel(dictionary.patch_size):
        raise SettingsError(
            "the dictionary's patches are single pixels, and restoring needs their neighbours; "
            "train one with a larger patch-size"
        )
    return DictionaryPrior(dictionary, rival=load_prior(None))


def load_for_viewing(path: Path | str, patch_size: tuple[int, ...] | None = None) -> Dictionary:
    """A dictionary as it is, or the atoms of any other prior."""
    if _reader_of(path):
        return load_prior(path).as_dictionary()
    return load_dictionary(path, patch_size)


def _reader_of(path: Path | str) -> str | None:
    if names_dct(path) or format_of_contents(path) != "hdf5":
        return None
    return PRIOR_READERS.get(hdf5_kind(path) or "")


def in_shape(dictionary: Dictionary, size: tuple[int, ...] | None, path: str) -> Dictionary:
    """The atoms as patches of `size`, where that was given."""
    shaped = dictionary.shaped(size) if size else dictionary
    if size not in (None, shaped.patch_size):
        raise SettingsError(
            f"patch-size is {size_text(size or ())}, but {path} has {dictionary.describe()}; "
            "leave patch-size out"
        )
    return shaped
