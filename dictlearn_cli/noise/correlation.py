"""The spectrum of noise, from the flattest blocks of a stabilised image."""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.noise.blocks import Blocks, around, lowest
from dictlearn_cli.noise.spectrum import BAND, BLOCK, levels_of

_FREQUENCIES = np.indices((BLOCK, BLOCK)).reshape(2, -1)
# A coefficient is even or odd under a half turn of the block. In stationary noise, those of one
# kind are uncorrelated with those of the other, so each kind can choose blocks for the other.
_ODD = _FREQUENCIES.sum(axis=0) % 2 == 1
_SLOPES = _FREQUENCIES.sum(axis=0) == 1
# Pictures show most in the low band, so it has the largest say in what is flat.
SAY = np.choose(BAND + 1, [0, 1, 0.35, 0.05]) * np.where(_SLOPES, 0.3, 1)
_FLAT_SHARE = 0.04
_TINY = 1e-12
_OUTER = np.hypot(*_FREQUENCIES) > 7


class Spectrum(NamedTuple):
    """What the flattest blocks hold. In a picture with no flat area, that includes texture."""

    powers: np.ndarray  # (C, 64): the variance of each coefficient
    # Both of these are differences of log energy, which noise alone keeps near 0.2.
    unevenness: float  # between the flattest region and the tenth percentile
    scatter: float  # between single blocks in flat regions

    @property
    def is_plainly_noise(self) -> bool:
        """Whether it is even, and unlike soft structure, which raises the low band alone."""
        _, middle, high = levels_of(self.powers).T
        return self.unevenness < 0.3 and self.scatter < 0.3 and bool(np.any(middle > 1.15 * high))

    @property
    def is_correlated(self) -> bool:
        """Texture under white noise leaves the high band level; blurred noise keeps falling."""
        low, _, high = levels_of(self.powers).T
        outer = np.sqrt(self.powers[:, _OUTER].mean(axis=1))
        steep = low > (1.3 if self.is_plainly_noise else 2.5) * high
        return bool(np.any(steep | (high > 1.07 * outer)))

    def without_texture(self) -> np.ndarray:
        """The powers, drawn toward those of the high band as far as they look like texture.

        Texture has a steep spectrum and comes in bursts, and it lacks the colour of camera noise.
        """
        levels = levels_of(self.powers)
        low, middle, _ = levels[0]
        suspicion = max(self.scatter - 0.3, 0) / 0.3 * max(low / middle - 1.3, 0)
        if len(levels) == 3:
            colourless = low / (5 * np.sqrt(np.mean(levels[1:, 0] ** 2)))
            suspicion += max(colourless - 1.2, 0) * max(low / middle - 1.3, 0) * 2
        trust = np.clip(1.4 - suspicion, 0, 1)
        floor = levels[:, 2:] ** 2
        powers = np.minimum(self.powers, floor * (self.powers / floor) ** trust)
        if not self.is_plainly_noise:
            # Blur flattens toward low frequencies, where texture is strongest.
            low, middle, high = levels_of(powers)[0]
            powers[0, BAND <= 0] *= min(1.1 * middle * max(middle / high, 1) ** 0.7 / low, 1) ** 2
        return powers


def measure_spectrum(blocks: Blocks, usable: np.ndarray) -> Spectrum:
    """Choose flat blocks and measure them, twice: what is flat depends on the spectrum."""
    squares = blocks.squares.reshape(-1, *blocks.squares.shape[-2:])
    candidates = np.flatnonzero(usable)
    powers = np.ones(squares.shape[1:], np.float32)
    for _ in range(2):
        say = (SAY / powers).astype(np.float32)
        say[1:] *= 0.3
        halves = np.stack([say * ~_ODD, say * _ODD], axis=-1).reshape(-1, 2)
        energy = blocks.squares.reshape(*usable.shape, -1) @ halves
        total = energy[..., 0] + energy[..., 1]
        nearby = around(total)
        for half, measured in enumerate((_ODD, ~_ODD)):
            flat = candidates[lowest((energy[..., half] + nearby)[usable], _FLAT_SHARE, 100)]
            powers[:, measured] = _trimmed_mean(squares[flat])[:, measured]
        _mend_lowest(powers)
        np.maximum(powers, 1e-4 * powers.max() + _TINY, out=powers)
    flattest, tenth = np.quantile(np.log((total + 8 * nearby)[usable] + _TINY), [0.002, 0.1])
    calm = squares[candidates[lowest(nearby[usable], 1.5 * _FLAT_SHARE, 150)], 0][:, BAND > 0]
    bursts = np.log((calm / (calm.mean(axis=0) + _TINY)).mean(axis=1) + _TINY)
    scatter = np.subtract(*np.quantile(bursts, [0.75, 0.25])) / 1.35
    return Spectrum(powers.astype(float), float(tenth - flattest), float(scatter))


def _trimmed_mean(squares: np.ndarray) -> np.ndarray:
    """The mean, with values past three standard deviations or so cut back."""
    return np.minimum(squares, 9 * squares.mean(axis=0)).mean(axis=0)


def _mend_lowest(powers: np.ndarray) -> None:
    """Even a flat area has a mean and a slope, so those coefficients follow their neighbours."""
    beside = powers[:, (BAND == 0) & ~_SLOPES].mean(axis=1, keepdims=True)
    powers[:, _SLOPES] = np.minimum(powers[:, _SLOPES], 1.7 * beside)
    powers[:, 0] = powers[:, _SLOPES].mean(axis=1)
