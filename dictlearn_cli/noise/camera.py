"""The noise of a colour camera, for which the flattest blocks are too good to be true.

A tone curve makes mid-tones several times as noisy as highlights and shadows, and JPEG wipes some
blocks clean. Busier blocks tell more, but hold texture too. How to weigh the two is learned: a
small network reads statistics of blocks of every brightness and activity, and says how far the
noise in each band is from that of the flattest. `tools/fit_camera.py` fits it to simulated cameras.
"""

from functools import cache
from pathlib import Path

import numpy as np

from dictlearn_cli.noise.blocks import Blocks, around
from dictlearn_cli.noise.correlation import SAY, Spectrum
from dictlearn_cli.noise.spectrum import AVERAGES, BAND

WEIGHTS = Path(__file__).with_name("camera.npz")
BAND_MEANS = AVERAGES.astype(np.float32)
# The quantiles of activity that part the blocks into tiers, overall and at one brightness.
_TIERS = (0, 0.05, 0.15, 0.35, 0.65, 1)
_TIERS_BY_BRIGHTNESS = (0, 0.2, 0.6)
_BRIGHTNESSES = 5
FEWEST_BLOCKS = 200
_TINY = 1e-4


def camera_powers(blocks: Blocks, usable: np.ndarray, flattest: Spectrum) -> np.ndarray:
    """The variances (3, 64) of the noise in opponent colours, over the whole picture."""
    if usable.sum() < FEWEST_BLOCKS:
        return flattest.without_texture()
    network = _network()
    values = statistics(blocks, usable, flattest).clip(network["least"], network["most"])
    for layer in range(3):
        values = values @ network[f"weights{layer}"] + network[f"bias{layer}"]
        values = np.maximum(values, 0) if layer < 2 else values
    return flattest.powers * np.exp(values.reshape(3, 4))[:, BAND + 1]


@cache
def _network() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS) as file:
        return dict(file)


def statistics(blocks: Blocks, usable: np.ndarray, flattest: Spectrum) -> np.ndarray:
    """What the network reads. None of it changes with the scale or the offset of the image."""
    flat = (flattest.powers @ BAND_MEANS).astype(np.float32)
    energy = np.einsum("...ck,ck->...c", blocks.squares, (SAY / flattest.powers).astype(np.float32))
    activity = around(energy @ np.array([1, 0.3, 0.3], np.float32))[usable]
    traits, brightness = _traits(blocks, usable, flat), blocks.means[..., 0][usable]

    def tiers(some: np.ndarray, quantiles: tuple[float, ...]) -> list[np.ndarray]:
        ranked = some[np.argsort(activity[some], kind="stable")]
        parts = np.split(ranked, (np.array(quantiles) * len(ranked)).astype(int))[1:-1]
        return [np.quantile(traits[part], [0.2, 0.5, 0.8], axis=0) for part in parts]

    by_brightness = np.argsort(brightness, kind="stable")
    found = [np.log(flat / flat[0, 1]), [flattest.unevenness, flattest.scatter]]
    found += [np.log(blocks.means[usable].var(axis=0) / flat[0, 1] + 1)]
    found += [[middle, high - low] for low, middle, high in tiers(by_brightness, _TIERS)]
    for some in np.array_split(by_brightness, _BRIGHTNESSES):
        found += [middle for _, middle, _ in tiers(some, _TIERS_BY_BRIGHTNESS)]
    return np.concatenate([np.ravel(part) for part in found])


def _traits(blocks: Blocks, usable: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """For each block: its log power in each band, and two things that tell noise from detail."""
    values, squares = blocks.values[usable], blocks.squares[usable]
    powers = squares @ BAND_MEANS
    nearby = np.stack([around(blocks.means[..., at]) for at in range(3)], axis=-1)
    powers[..., 0] = 64 * (blocks.means - nearby)[usable] ** 2
    # Detail in colour follows detail in brightness, and noise does not.
    coarse = values[..., np.isin(BAND, (0, 1))] / np.sqrt(flat[0, 1])
    products = np.einsum("nk,nck->nc", coarse[:, 0], coarse[:, 1:])
    energies = np.einsum("nck,nck->nc", coarse, coarse) + _TINY
    explained = products**2 / (energies[:, :1] * energies[:, 1:])
    # An edge puts its energy into few coefficients, and noise spreads it.
    middle = squares[:, 0, BAND == 1] / flat[0, 2] + _TINY
    sparseness = np.log((middle**2).mean(axis=1) / middle.mean(axis=1) ** 2)
    return np.c_[np.log(powers / flat + _TINY).reshape(-1, 12), explained, sparseness]
