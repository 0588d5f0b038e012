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
        NaN marks a missing value and stays; the mean and the norm are estimated from the others.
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
        # NaN has spread to whatever was measured, which finds its patches at no cost.
        if len(rows := np.flatnonzero(np.isnan(norms + means.sum(axis=1)))):
            signals[rows], means[rows], norms[rows] = self._incomplete(patches[rows], channels)
        return signals, means, norms

    def _incomplete(self, patches: np.ndarray, channels: int) -> tuple[np.ndarray, ...]:
        known = ~np.isnan(patches)
        means = known_means(patches, known, channels) * self.remove_mean
        signals = patches - np.tile(means, patches.shape[1] // channels)
        norms = np.ones(len(patches))
        if self.normalize:
            norms = whole_norms(signals)
            norms[norms == 0] = 1
        return signals / norms[:, None], means, norms

    def free_means(self, channels: int) -> int:
        """How many means are fitted along with the code of a patch that has missing values."""
        return channels if self.remove_mean else 0

    @staticmethod
    def undo(signals: np.ndarray, means: np.ndarray, norms: np.ndarray) -> np.ndarray:
        """The inverse of `apply`."""
        patches = signals * norms[:, None]
        channels = means.shape[1]
        for channel in range(channels):
            patches[:, channel::channels] += means[:, channel, None]
        return patches


def known_means(patches: np.ndarray, known: np.ndarray, channels: int) -> np.ndarray:
    """The float64 mean (n, channels) of the known values of each channel, or 0 if it has none."""
    by_channel = (len(patches), -1, channels)
    known = np.broadcast_to(known, patches.shape).reshape(by_channel)
    sums = np.einsum("npc->nc", np.where(known, patches.reshape(by_channel), 0), dtype=np.float64)
    return sums / np.count_nonzero(known, axis=1).clip(1)


def known_residuals(
    differences: np.ndarray, known: np.ndarray, free_means: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows (n, m) with 0 where they are not known, and the means that were taken out of them.

    Those are (n, free_means) means of the known values of each channel, or else (n, 1) zeros.
    """
    channels = max(free_means, 1)
    means = known_means(differences, known, channels).astype(differences.dtype) * bool(free_means)
    centred = differences - np.tile(means, differences.shape[1] // channels)
    return np.where(known, centred, 0), means


def whole_norms(rows: np.ndarray) -> np.ndarray:
    """The norm that each row would have if its NaN values were as large as its others."""
    norms = row_norms(rows)
    if len(incomplete := np.flatnonzero(np.isnan(norms))):
        known = ~np.isnan(rows[incomplete])
        weights = rows.shape[1] / np.count_nonzero(known, axis=1).clip(1)
        norms[incomplete] = row_norms(np.where(known, rows[incomplete], 0)) * np.sqrt(weights)
    return norms


def row_norms(rows: np.ndarray) -> np.ndarray:
    """The norm of each row, right even where the squares are too large or small for float32."""
    norms = np.sqrt(np.einsum("nm,nm->n", rows, rows))
    extreme = ~((norms > 1e-15) & (norms < 1e15))
    norms[extreme] = np.linalg.norm(rows[extreme].astype(np.float64), axis=1)
    return norms
