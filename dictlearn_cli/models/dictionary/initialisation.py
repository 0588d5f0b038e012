"""Initial atoms: an overcomplete DCT or Gaussian noise. The caller normalises them."""

import math
from functools import reduce

import numpy as np

from dictlearn_cli.optimise.randomness import Purpose, generator


def noise_atoms(n_atoms: int, n_features: int, seed: int) -> np.ndarray:
    """Directions drawn uniformly from the sphere."""
    return generator(seed, Purpose.INITIALISATION).standard_normal(
        (n_atoms, n_features), np.float32
    )


def padded_with(atoms: np.ndarray, spare: np.ndarray) -> np.ndarray:
    """`atoms`, with its zero or missing rows taken from `spare`."""
    rows = np.flatnonzero(atoms.any(axis=1))
    filled = spare.copy()
    filled[rows] = atoms[rows]
    return filled


def dct_atoms(n_atoms: int, size: tuple[int, ...], channels: int) -> np.ndarray:
    """Products of one cosine per axis, lowest frequencies first (Elad and Aharon 2006).

    An axis with more frequencies than pixels is overcomplete: 256 atoms of 8×8 have 16 on each.
    """
    if math.prod(size) == 1:  # A spectrum's only axis is that of its channels.
        size, channels = (channels,), 1
    counts = [1] * len(size)
    while math.prod(counts) * channels < n_atoms or any(map(int.__lt__, counts, size)):
        # Two pixels have room for no more than two cosines.
        growing = [axis for axis, side in enumerate(size) if side > 2 or counts[axis] < side]
        growing = growing or [size.index(max(size))]
        counts[min(growing, key=lambda axis: counts[axis] / size[axis])] += 1
    sides, counts = (*size, channels), [*counts, channels]
    waves = [_cosines(count, side) for count, side in zip(counts, sides, strict=True)]
    choices = np.indices(counts).reshape(len(counts), -1).T
    lowest = np.argsort(np.square(choices / counts).sum(axis=1), kind="stable")[:n_atoms]
    products = [
        reduce(np.kron, [wave[number] for wave, number in zip(waves, choice, strict=True)])
        for choice in choices[lowest]
    ]
    return np.array(products, np.float32)


def _cosines(count: int, side: int) -> np.ndarray:
    waves = np.cos(np.pi * np.outer(np.arange(count) / count, np.arange(side) + 0.5))
    waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
    return waves
