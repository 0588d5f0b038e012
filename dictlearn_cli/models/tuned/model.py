"""A tuned denoiser: an unrolled sparse-coding network, with two dictionaries in each iteration.

The image x is divided by its noise level. Each iteration takes the patches p at a stride of 2:

    u = A p                      coefficients, from the analysis atoms A
    e = W [|u| + n₊; d] + h e    the evidence: each coefficient's predicted signal-to-noise ratio
    c = clip(u) / (1 + e₊²)      Wiener shrinkage: c is the part of u that is taken to be noise
    x = x − average(Bᵀ c)        by the synthesis atoms B, averaged where patches overlap

Here v₊ is max(v, 0), so a coefficient with e ≤ 0 is removed whole. A diagonal W would give a fixed
threshold; a full W lets each threshold depend on the whole patch. The previous iteration's
evidence enters from the same patch, weighted by the memory h, and from `neighbours`, as n. The
vector d describes the noise spectrum. Some iterations work on a smaller image: see `scales`.

Beside its channels, x may have hidden planes, which start at zero and are dropped at the end. The
evidence has only sizes, so they are where an iteration can leave a signed value for later ones
without putting it in the picture.

The analysis atoms have zero mean, so the result follows any offset and scale of the image. And c
is bounded, so the change to the image vanishes with the noise, also outside the trained range.

A, B, W and h are trained end to end, as in Gregor and LeCun, "Learning fast approximations of
sparse coding" (LISTA), 2010, and in CDLNet (Janjušević, Khalilian-Gourtani and Wang, 2022).
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.colour import from_opponent
from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.compute.devices import Array
from dictlearn_cli.noise.spectrum import BANDS

# The image is halved at most twice. That makes `cell` 8, and tiles start at multiples of 8.
MAX_SCALE = 2


class Matrices(NamedTuple):
    """Views of the weights of all iterations, or of one. Each has a row per atom."""

    analysis: Array
    synthesis: Array
    evidence: Array
    memory: Array


@dataclass(frozen=True, eq=False)
class TunedDenoiser:
    """`weights` is (iterations, atoms, columns): the four `Matrices`, side by side.

    An atom is a flattened (planes, size, size) patch. Three channels are in opponent colours.
    `scales` says how often the image is halved for each iteration; by default never.
    `kernel` keeps what it derives from a denoiser, so the weights must not be changed in place.
    """

    weights: Array
    patch_size: int
    channels: int
    settings: dict[str, Any] = field(default_factory=dict)
    history: dict[str, np.ndarray] = field(default_factory=dict)
    scales: tuple[int, ...] = ()
    hidden_planes: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "scales", self.scales or (0,) * self.iterations)

    @property
    def cell(self) -> int:
        """The stride of the patches of the coarsest scale, in pixels of the full image."""
        return 2 << max(self.scales)

    @property
    def iterations(self) -> int:
        return self.weights.shape[0]

    @property
    def n_atoms(self) -> int:
        return self.weights.shape[1]

    @property
    def planes(self) -> int:
        return self.channels + self.hidden_planes

    @property
    def atom_length(self) -> int:
        return self.planes * self.patch_size**2

    @property
    def overlap_weight(self) -> float:
        """One over the number of patches that each pixel is in."""
        return 4 / self.patch_size**2

    def matrices(self, weights: Array) -> Matrices:
        """Split an array whose last axis is laid out like that of the weights."""
        length = self.atom_length
        analysis, synthesis = weights[..., :length], weights[..., length : 2 * length]
        return Matrices(analysis, synthesis, weights[..., 2 * length : -1], weights[..., -1:])

    def centre(self, weights: Array) -> None:
        """Give every plane of every analysis atom zero mean, in place."""
        analysis, area = self.matrices(weights).analysis, self.patch_size**2
        for first in range(0, analysis.shape[-1], area):
            plane = analysis[..., first : first + area]
            plane -= plane.mean(axis=-1, keepdims=True)

    def as_patches(self, atoms: Array) -> Array:
        return atoms.reshape(*atoms.shape[:-1], self.planes, self.patch_size, self.patch_size)

    def as_dictionary(self) -> Dictionary:
        """The analysis atoms of all iterations in turn, in RGB, for looking at."""
        patches = self.as_patches(self.matrices(self.weights).analysis)
        atoms = np.moveaxis(patches[:, :, : self.channels], 2, -1)
        rows = from_opponent(atoms).reshape(self.iterations * self.n_atoms, -1)
        size = self.patch_size, self.patch_size
        return Dictionary(rows, size, self.channels, settings=self.settings, history=self.history)


def descriptor_length(channels: int) -> int:
    return 1 + BANDS * channels


def describe_noise(levels: np.ndarray) -> np.ndarray:
    """The vector d for band levels (C, 3): a one, then numbers that are zero for white noise."""
    # The bounds are round guesses. The shipped denoisers were trained with them, so they are fixed.
    channel_ratios = np.clip(np.log(levels[:, :1] / levels[0, 0]), -1.5, 1)
    band_falloff = np.clip(1 - levels[:, 1:] / levels[:, :1], -0.3, 1)
    return np.concatenate([[1], np.hstack([channel_ratios, band_falloff]).ravel()]).astype(
        np.float32
    )
