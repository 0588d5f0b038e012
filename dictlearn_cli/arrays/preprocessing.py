"""Preparing patches for coding, and undoing that: x ↦ (x − mean) / ‖x − mean‖.

Mean removal and contrast normalisation make a patch independent of the image's brightness, scale
and sample type, so one λ means the same for all images.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Preprocessing:
    """What was done to the patches that a dictionary was trained on."""

    remove_mean: bool = True
    normalize: bool = True

    def apply(self, patches: np.ndarray, channels: int) -> tuple[np.ndarray, ...]:
        """Patches (n, m), channels last → float32 signals (n, m), means (n, channels), norms (n,).

        A step that is off gives means of 0 or norms of 1. Flat patches become zeros of norm 1.
        """
        signals = np.array(patches, np.float32, order="C")
        means = np.zeros((len(signals), channels), np.float32)
        norms = np.ones(len(signals), np.float32)
        for channel in range(channels if self.remove_mean else 0):
            values = signals[:, channel::channels]
            # Measured from the first pixel, a flat patch leaves exact zeros and no rounding noise.
            first = values[:, 0].copy()
            values -= first[:, None]
            rest = np.einsum("nm->n", values) / values.shape[1]
            values -= rest[:, None]
            means[:, channel] = first + rest
        if self.normalize:
            norms = row_norms(signals)
            norms[norms == 0] = 1
            signals /= norms[:, None]
        return signals, means, norms

    @staticmethod
    def undo(signals: np.ndarray, means: np.ndarray, norms: np.ndarray) -> np.ndarray:
        """The inverse of `apply`."""
        patches = signals * norms[:, None]
        channels = means.shape[1]
        for channel in range(channels):
            patches[:, channel::channels] += means[:, channel, None]
        return patches


def fill_missing(patches: np.ndarray, missing: np.ndarray, channels: int) -> None:
    """Set the missing values of patches (n, m) to the mean of the others in their channel, or 0."""
    rows = np.flatnonzero(missing.any(axis=1))
    for channel in range(channels):
        values, known = patches[rows, channel::channels], ~missing[rows, channel::channels]
        sums = values.sum(axis=1, dtype=float, where=known, keepdims=True)
        means = sums / known.sum(axis=1, keepdims=True).clip(1)
        patches[rows, channel::channels] = np.where(known, values, means)


def row_norms(rows: np.ndarray) -> np.ndarray:
    """The norm of each row, right even where the squares are too large or small for float32."""
    norms = np.sqrt(np.einsum("nm,nm->n", rows, rows))
    extreme = ~((norms > 1e-15) & (norms < 1e15))
    norms[extreme] = np.linalg.norm(rows[extreme].astype(np.float64), axis=1)
    return norms
