"""The noise of a colour camera, for which the flattest blocks are too good to be true.

A tone curve makes mid-tones up to twice as noisy as highlights and shadows, and JPEG wipes some
blocks clean. So every range of brightness is measured, in a large share of its blocks. Brightness
is full of texture there, but colour is not: detail in colour follows detail in brightness, and
noise does not. That tells whether this is a camera's noise, and how much more of it there is.
"""

import numpy as np

from dictlearn_cli.restoration.noise.blocks import Blocks, around, lowest
from dictlearn_cli.restoration.noise.correlation import SAY, Spectrum
from dictlearn_cli.restoration.spectrum import BAND, levels_of

_BINS = 6
_CALM_SHARE = 0.35
# The median of the square of a standard normal variable.
_MEDIAN_SQUARE = 0.455
# The share of a block's colour that its brightness explains: for noise, and for a picture.
_EXPLAINED = (0.09, 0.14)
# The low band of brightness over the middle one: for a camera's noise, and with texture in it.
_STEEPNESS = (1.7, 2.2)
# How far the noise in brightness may exceed that of the flattest blocks.
_MOST_RISE = 1.7


def camera_powers(blocks: Blocks, usable: np.ndarray, flattest: Spectrum) -> np.ndarray:
    """The variances (3, 64) of the noise in opponent colours, over the whole picture."""
    careful = flattest.without_texture()
    energy = np.einsum("...ck,ck->...c", blocks.squares, (SAY / flattest.powers).astype(np.float32))
    activity = around(energy @ np.array([1, 0.1, 0.1], np.float32))[usable]
    bins = np.array_split(np.argsort(blocks.means[..., 0][usable], kind="stable"), _BINS)
    if len(bins[-1]) < 30:
        return careful
    values = blocks.values[usable]
    calm = [values[some[lowest(activity[some], _CALM_SHARE, 30)]] for some in bins]
    trust = np.interp(_explained(np.concatenate(calm), flattest.powers[1]), _EXPLAINED, (1, 0))
    low, middle, _ = levels_of(flattest.powers)[0]
    trust *= np.interp(low / middle, _STEEPNESS, (1, 0.3))

    per_bin = np.stack([np.median(some**2, axis=0) for some in calm]) / _MEDIAN_SQUARE
    powers = np.minimum(per_bin, 2 * np.median(per_bin, axis=0)).mean(axis=0, dtype=float)
    powers = np.maximum(powers, flattest.powers)
    powers[:, 0] = powers[:, 1] / 2 + powers[:, 8] / 2
    colour = levels_of(powers)[1:, :1]
    powers[1:] *= np.minimum(1.2 * colour.min() / colour, 1) ** 2
    powers[0] = _brightness(flattest.powers, powers)
    return careful * (powers / careful) ** trust


def _explained(values: np.ndarray, colour_powers: np.ndarray) -> float:
    """The mean squared correlation of colour with brightness, within blocks (n, 3, 64)."""
    coarse = np.isin(BAND, (0, 1))
    values = values[..., coarse] / np.sqrt(colour_powers[coarse])
    products, energies = (values[:, :1] * values[:, 1:]).sum(axis=2), (values**2).sum(axis=2)
    shares = products**2 / (energies[:, :1] * energies[:, 1:] + 1e-20)
    # A picture that has no colour detail at all has no colour noise either.
    return float(np.where(energies[:, 1:] > 1e-3, shares, 1).mean())


def _brightness(flattest: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """The flattest blocks' spectrum, raised by as much as colour rises in typical blocks."""
    flat, usual = levels_of(flattest), levels_of(typical)
    rise = min(usual[1:, 0].mean() / flat[1:, 0].mean(), usual[0, 1] / flat[0, 1], _MOST_RISE)
    low, middle, high = rise * flat[0]
    # The steeper even the flattest blocks are, the more of them is texture. Under a Gaussian blur,
    # the step from the low band to the middle one is 0.4 of the next, in decibels.
    by_colour = np.interp(low / middle, (1.5, 2.3), (4, 1.4)) * usual[1:, 0].mean()
    most = min(by_colour, middle * max(middle / high, 1) ** 0.4)
    return flattest[0] * rise**2 * min(most / low, 1) ** np.choose(BAND + 1, [2, 2, 0.6, 0])
