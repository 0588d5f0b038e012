"""Preparing patches for coding, and undoing that: x ↦ (x − mean) / ‖x − mean‖.

Without its mean and its contrast, a patch is the same in a picture of any brightness, scale or
sample type, and so is the meaning of λ.
"""

from dataclasses import dataclass

import numpy as np

# What is left of a constant patch after its float32 mean is subtracted, relative to that mean.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Preprocessing:
    """What was done to the patches that a dictionary was trained on."""

    remove_mean: bool = True
    normalize: bool = True

    def apply(self, patches: np.ndarray, channels: int) -> tuple[np.ndarray, ...]:
        """Patches (n, m), channels last → float32 signals (n, m), means (n, channels), norms (n,).

        A step that is off gives means of 0 or norms of 1. Flat patches become zeros of norm 1.
        """
        count, length = patches.shape
        signals = np.array(patches, np.float32, order="C")
        means = np.zeros((count, channels), np.float32)
        norms = np.ones(count, np.float32)
        if self.remove_mean:
            for channel in range(channels):
                values = signals[:, channel::channels]
                means[:, channel] = np.einsum("nm->n", values) / values.shape[1]
                values -= means[:, channel, None]
        if self.remove_mean or self.normalize:
            lengths = row_norms(signals)
            flat = lengths <= _ROUNDING * length**0.5 * np.abs(means).max(axis=1)
            signals[flat] = 0
            if self.normalize:
                norms[~flat] = lengths[~flat]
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


def row_norms(rows: np.ndarray) -> np.ndarray:
    """The norm of each row, right even where the squares are too large or small for float32."""
    norms = np.sqrt(np.einsum("nm,nm->n", rows, rows))
    extreme = ~((norms > 1e-15) & (norms < 1e15))
    norms[extreme] = np.linalg.norm(rows[extreme].astype(np.float64), axis=1)
    return norms
