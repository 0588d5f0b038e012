"""The arguments that the functions on images share."""

import os

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.io.foreign_atoms import dictionary_of
from dictlearn_cli.io.priors import load_prior, prior_of
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.settings.errors import InputError

DictionaryLike = str | os.PathLike[str] | ArrayLike | None


def checked_image(array: ArrayLike, name: str) -> np.ndarray:
    image = np.asarray(array)
    if image.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {image.dtype} values; pass an array of real numbers")
    if image.ndim not in (2, 3) or image.size == 0:
        raise InputError(f"{name} has the shape {image.shape}; pass (H, W) or (H, W, C) pixels")
    return image


def chosen_prior(dictionary: DictionaryLike) -> Prior:
    if dictionary is None or isinstance(dictionary, str | os.PathLike):
        return load_prior(None if dictionary is None else os.fspath(dictionary))
    return prior_of(dictionary_of(np.asarray(dictionary)))
