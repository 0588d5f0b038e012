"""Coding patches as a dictionary prescribes: preprocess, code the known values, and measure."""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import known_residuals, row_norms
from dictlearn_cli.arrays.tally import Tally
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

    @property
    def known_shares(self) -> np.ndarray:
        return np.ones(len(self.codes)) if self.missing is None else 1 - self.missing.mean(axis=1)

    def objectives(self, coder: Coder) -> np.ndarray:
        """What the `coder` minimised for each patch."""
        settings, length = coder.settings, self.signals.shape[1]
        errors = row_norms(self.residuals).astype(float) ** 2 / self.known_shares.clip(1 / length)
        if settings.max_error:  # The non-zeros, and by how many times a code misses the target.
            return self.codes.counts + (errors / (length * settings.max_error**2) - 1).clip(0)
        if settings.lam is None:
            return errors
        ridges = (settings.ridge or 0) * row_norms(self.codes.values).astype(float) ** 2
        penalties = coder.penalty.value(self.codes.to_dense()).sum(axis=1)
        return (errors + ridges) / 2 + settings.lam * penalties

    def tally(
        self, rows: np.ndarray | slice = slice(None), objectives: np.ndarray | None = None
    ) -> Tally:
        """The sums over some of the patches."""
        counts = np.rint(self.known_shares[rows] * self.signals.shape[1])
        lengths, errors = (
            row_norms(at)[rows].astype(float) for at in (self.signals, self.residuals)
        )
        return Tally(
            signals=float(lengths @ lengths),
            residuals=float(errors @ errors),
            errors=float(np.square(errors * self.norms[rows]).sum()),
            n_values=int(counts.sum()),
            n_codes=int(np.count_nonzero(counts)),
            n_nonzeros=int(self.codes.counts[rows].sum()),
            objectives=0 if objectives is None else float(objectives[rows] @ counts),
        )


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
