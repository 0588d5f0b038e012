"""A tuned denoiser: one pair of dictionaries for each of a few thresholding iterations.

The image x is in units of its noise level. Each iteration takes the patches p at every second
pixel and computes

    u = A p                      coefficients, from the analysis atoms A
    e = W [|u| + n₊; d] + h e    evidence that each one is signal
    c = u / (1 + e₊²)            a smooth threshold: c is the part that is removed
    x = x − average(Bᵀ c)        by the synthesis atoms B, averaged where patches overlap

A coefficient with e ≤ 0 is set to zero. Above that it is shrunk by the Wiener rule, with e as its
ratio of signal to noise. With a diagonal W that is a fixed threshold; a full W lets the atoms of a
patch vouch for each other. The last iteration's evidence comes in from the same patch, by h, and
from the `neighbours`, as n; d describes the noise. All weights are trained through the iterations,
as in LISTA (Gregor and LeCun 2010) and CDLNet (Janjušević, Khalilian-Gourtani and Wang 2022).
Some iterations work on the image at a half or a quarter of its size: see `scales`.

The analysis atoms have zero mean, so the result follows any offset and scale of the image, and c is
bounded, so what is removed vanishes with the noise. That keeps it sound outside the trained range.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.colour import from_opponent
from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.compute.devices import Array
from dictlearn_cli.noise.spectrum import BANDS

# Tiles begin at multiples of the `cell` that this gives.
MAX_SCALE = 2


class Matrices(NamedTuple):
    """Views of the weights of all iterations, or of one. Each has a row per atom."""

    analysis: Array
    synthesis: Array
    evidence: Array
    memory: Array


@dataclass(frozen=True)
class TunedDenoiser:
    """`weights` is (iterations, atoms, columns): the four `Matrices`, side by side.

    An atom is a flattened (channels, size, size) patch, in opponent colours if there are three.
    `scales` says how often the image is halved for each iteration; by default never.
    """

    weights: Array
    patch_size: int
    channels: int
    settings: dict[str, Any] = field(default_factory=dict)
    history: dict[str, np.ndarray] = field(default_factory=dict)
    scales: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "scales", self.scales or (0,) * self.iterations)

    @property
    def cell(self) -> int:
        """The pixels between the patches of the coarsest scale."""
        return 2 << max(self.scales)

    @property
    def iterations(self) -> int:
        return self.weights.shape[0]

    @property
    def n_atoms(self) -> int:
        return self.weights.shape[1]

    @property
    def share(self) -> float:
        """One over the number of patches that each pixel is in."""
        return 4 / self.patch_size**2

    def parts(self, weights: Array) -> Matrices:
        """Split an array whose last axis is laid out like that of the weights."""
        length = self.channels * self.patch_size**2
        analysis, synthesis = weights[..., :length], weights[..., length : 2 * length]
        return Matrices(analysis, synthesis, weights[..., 2 * length : -1], weights[..., -1:])

    def as_patches(self, atoms: Array) -> Array:
        return atoms.reshape(*atoms.shape[:-1], self.channels, self.patch_size, self.patch_size)

    def as_dictionary(self) -> Dictionary:
        """The analysis atoms of all iterations in turn, in RGB, for looking at."""
        atoms = np.moveaxis(self.as_patches(self.parts(self.weights).analysis), 2, -1)
        rows = from_opponent(atoms).reshape(self.iterations * self.n_atoms, -1)
        size = self.patch_size, self.patch_size
        return Dictionary(rows, size, self.channels, settings=self.settings, history=self.history)


def descriptor_length(channels: int) -> int:
    return 1 + BANDS * channels


def describe_noise(levels: np.ndarray) -> np.ndarray:
    """The vector d for band levels (C, 3): a one, then numbers that are zero for white noise."""
    balance = np.clip(np.log(levels[:, :1] / levels[0, 0]), -1.5, 1)
    fall = np.clip(1 - levels[:, 1:] / levels[:, :1], -0.3, 1)
    return np.concatenate([[1], np.hstack([balance, fall]).ravel()]).astype(np.float32)
