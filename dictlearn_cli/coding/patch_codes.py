"""Coding patches as a dictionary prescribes: preprocess, code the known values, and measure."""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import known_residuals
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.coding.codes import SparseCodes


class PatchCodes(NamedTuple):
    """A patch is `norm * (code @ atoms + residual) + mean`."""

    codes: SparseCodes
    means: np.ndarray  # (n, channels)
    norms: np.ndarray  # (n,)
    signals: np.ndarray  # (n, m): the preprocessed patches, with 0 where a value is missing
    residuals: np.ndarray  # (n, m), likewise
    missing: np.ndarray | None  # (n, m); None if no value is


def code_patches(
    patches: np.ndarray, dictionary: Dictionary, coder: Coder, threads: int = 1
) -> PatchCodes:
    """Code float32 patches (n, m), in which what is not finite is missing."""
    preprocessing, channels = dictionary.preprocessing, dictionary.channels
    if (known := np.isfinite(patches)).all():
        signals, means, norms = preprocessing.apply(patches, channels)
        codes = coder.code(signals, threads)
        residuals = signals - codes.times(coder.given_atoms)
        return PatchCodes(codes, means, norms, signals, residuals, None)
    signals, means, norms = preprocessing.apply(np.where(known, patches, np.nan), channels)
    signals, free_means = np.where(known, signals, 0), preprocessing.free_means(channels)
    codes = coder.code(signals, threads, known, free_means)
    residuals = signals - codes.times(coder.given_atoms)
    rows = np.flatnonzero(~known.all(axis=1))
    residuals[rows], offsets = known_residuals(residuals[rows], known[rows], free_means)
    means[rows] += norms[rows, None] * offsets
    return PatchCodes(codes, means, norms, signals, residuals, ~known)
