"""The input of the noise network: 8×8 blocks of the sample, and 81 features of each.

Each 16×16 cell of the sample gives four blocks. The features are log powers in the DCT domain and
simple statistics of the pixels. None changes with the picture's scale or a channel's offset.

The constants and factors here are round guesses that bring the features to a range near one. The
network was trained with them, so changing any means training it again (`make noise-network`).
"""

from dataclasses import dataclass

import numpy as np

from dictlearn_cli.noise.colours import opponent_axes
from dictlearn_cli.noise.spectrum import AVERAGES, BAND, BLOCK, cosine_basis

CELL = 2 * BLOCK
_BASIS = cosine_basis(BLOCK)
# Its rows average over the block's mean and over each band.
_BAND_AVERAGES = AVERAGES.T.astype(np.float32)
# The same for the mean and for 2×2 groups of frequencies, which also show direction.
_SQUARE = np.r_[0, 1 + np.add.outer(np.arange(BLOCK) // 2 * 4, np.arange(BLOCK) // 2).ravel()[1:]]
SQUARES = (np.eye(17)[_SQUARE] / np.bincount(_SQUARE)).T.astype(np.float32)
# Added to powers before a logarithm or a division, in units of a flat block's power.
_POWER_FLOOR = np.float32(1e-3)
# A flat block is one at this quantile of the high-frequency power. A round guess: a lower one
# avoids more texture, but rests on fewer blocks.
_FLAT_QUANTILE = 0.2
# The network was trained on samples of up to this many pixels.
_TRAINING_AREA = 128**2


@dataclass(frozen=True)
class Blocks:
    """The last axis counts the blocks, so that sums over a block are quick."""

    pixels: np.ndarray  # (C, 64, n), float32 of moderate size
    positions: np.ndarray  # (2, n): the row and the column, each from 0 to 1
    cells: np.ndarray  # (n,): the number of the cell that each is from

    @classmethod
    def of(cls, cells: np.ndarray, positions: np.ndarray) -> "Blocks":
        """From cells (n, 16, 16, C) at `positions` (n, 2)."""
        count, channels = len(cells), cells.shape[-1]
        pixels = cells.reshape(count, 2, BLOCK, 2, BLOCK, channels).transpose(5, 2, 4, 0, 1, 3)
        numbers = np.arange(count).repeat(4)
        return cls(pixels.reshape(channels, BLOCK**2, -1), positions.T[:, numbers], numbers)

    def __getitem__(self, chosen: np.ndarray) -> "Blocks":
        pixels = self.pixels.take(chosen, axis=-1)
        return Blocks(pixels, self.positions[:, chosen], self.cells[chosen])

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def means(self) -> np.ndarray:
        return self.pixels.mean(axis=1)

    def over_cell(self, values: np.ndarray) -> np.ndarray:
        """For each block, the mean of `values` (..., n) over its cell."""
        starts = np.flatnonzero(np.diff(self.cells, prepend=-1))
        counts = np.diff(starts, append=len(self))
        means = np.add.reduceat(values, starts, axis=-1) / counts.astype(np.float32)
        return means.repeat(counts, axis=-1)

    def coefficients(self) -> np.ndarray:
        """The DCT coefficients (C, 64, n).

        The first has the mean over the cell's four blocks taken out. That leaves ¾ of the variance
        of noise, which the factor makes up for.
        """
        values = _BASIS @ self.pixels
        values[:, 0] = (values[:, 0] - self.over_cell(values[:, 0])) * np.float32(4 / 3) ** 0.5
        return values


def features(
    blocks: Blocks, area: int, flatness: np.ndarray, scale: np.ndarray, raw: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The features (C, n, 81) of blocks from `area` pixels, and the power (C,) that is their unit.

    The first feature is the logarithm of the block's power, and the second the rank of its mean.
    `flatness` is `Sample.flatness`, which tells of the constant blocks that were left out.
    `scale` is `Sample.scale`, and `raw` says that three channels are the colours of one sensor.
    """
    values = blocks.coefficients()
    power = np.einsum("ckn,ckn->cn", values[:, 1:], values[:, 1:]) / (BLOCK**2 - 1)
    fine = (BAND > 0).astype(np.float32) @ values**2 / np.float32((BAND > 0).sum())
    unit = np.array(
        [_flat_power(0.98 * some + 0.02 * every) for some, every in zip(fine, power, strict=True)]
    )
    spread = np.sqrt(unit)[:, None]
    values /= spread[:, None]
    squares, means = values**2, blocks.means / spread
    bands = _log(_BAND_AVERAGES @ squares)
    some_values = _some_sorted(blocks.pixels)
    ranks = means.argsort(axis=1, kind="stable").argsort(axis=1) / max(len(blocks) - 1, 1)
    scalars = [
        _log(power / unit[:, None]),
        ranks,
        np.log1p(means - means.min(axis=1, keepdims=True)),
        np.log1p(means.max(axis=1, keepdims=True) - means),
        np.full_like(
            means, np.log(min(area, len(blocks) * BLOCK**2, _TRAINING_AREA) / _TRAINING_AREA)
        ),
        _log_kurtosis(squares[:, BAND == 1]),
        *_pixel_features(blocks.pixels, spread),
        *(np.full_like(means, value) for value in flatness),
        np.broadcast_to(_log_distinct(some_values)[:, None], means.shape),
    ]
    columns = [
        np.stack(scalars, axis=1, dtype=np.float32),
        _log(SQUARES @ squares),
        blocks.over_cell(bands),
    ]
    colour = _colour_features(blocks, values, spread[:, 0])
    columns.append(np.broadcast_to(colour, (len(values), *colour.shape)))
    sparsity, ratios = _sparsity(blocks.pixels, spread), _channel_ratios(power, unit, scale)
    overall = 3 * (raw and len(means) == 3), _log_step(some_values, spread)
    by_cell = map(blocks.over_cell, (*sparsity[2:], ratios[0]))
    rest = np.broadcast_arrays(*sparsity, *ratios, *overall, *by_cell)
    columns.append(np.stack(rest, axis=1, dtype=np.float32))
    return np.concatenate(columns, axis=1).swapaxes(1, 2), unit


def _flat_power(powers: np.ndarray) -> np.float32:
    """The power of a flat block. Blocks that hold only rounding error do not count."""
    some = powers[powers > np.finfo(np.float32).eps ** 2 * powers.max()]
    at = int(_FLAT_QUANTILE * len(some))
    return np.partition(some, at)[at] if len(some) else np.float32(1)


def _log(powers: np.ndarray) -> np.ndarray:
    return np.log(powers + _POWER_FLOOR)


def _log_kurtosis(squares: np.ndarray) -> np.ndarray:
    """The log kurtosis along axis 1. An edge has its energy in few values, and noise in many."""
    shares = (squares + _POWER_FLOOR) / (squares.mean(axis=1, keepdims=True) + _POWER_FLOOR)
    return np.log(np.einsum("ckn,ckn->cn", shares, shares) / squares.shape[1])


def _pixel_features(pixels: np.ndarray, spread: np.ndarray) -> list[np.ndarray]:
    """What a spectrum hides: clipping, equal neighbours, single photons, smooth patches."""
    found = []
    for end in np.min, np.max:
        at_end = pixels == end(pixels, axis=(1, 2), keepdims=True)
        found.append(np.sqrt(at_end.mean(axis=1, dtype=np.float32)))
    centred = (pixels - pixels.mean(axis=1, keepdims=True)) / spread[:, None]
    squares = centred**2
    third = np.einsum("ckn,ckn->cn", squares, centred) / BLOCK**2
    found += [third / (squares.mean(axis=1) + _POWER_FLOOR) ** 1.5 / 2, _log_kurtosis(squares)]
    grid = centred.reshape(len(pixels), BLOCK, BLOCK, -1)
    for lines in grid, grid.swapaxes(1, 2):
        steps = np.diff(lines, axis=2) ** 2
        ties = (steps == 0).mean(axis=(1, 2), dtype=np.float32)
        along = steps.mean(axis=2)
        halves = steps[:, :, :3].mean(axis=2), steps[:, :, 4:].mean(axis=2)
        quarters = np.concatenate(halves, axis=1).reshape(len(pixels), 4, 4, -1).mean(axis=2)
        roughness = along.mean(axis=1) / (squares.mean(axis=1) + _POWER_FLOOR) - 2
        found += [3 * ties, _log(along.min(axis=1)), _log(quarters.min(axis=1)), 3 * roughness]
    return found


def _sparsity(pixels: np.ndarray, spread: np.ndarray) -> list[np.ndarray]:
    """The mean log power of differences of rising order. Unlike a power, it ignores a few edges."""
    grid = (pixels / spread[:, None]).reshape(len(pixels), BLOCK, BLOCK, -1)
    down, across = np.diff(grid, axis=1), np.diff(grid, axis=2)
    both = np.diff(down, axis=2) / 2
    twice = np.diff(np.diff(both, axis=1), axis=2) / 3
    return [
        _log(steps**2).mean(axis=(1, 2)) + 1
        for steps in (down[:, ::2], across[:, :, ::2], both, twice)
    ]


def _channel_ratios(power: np.ndarray, unit: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
    """Log powers against those of the other channels, in the picture's own units.

    Noise is often as strong in every channel, where texture is stronger in the brighter ones.
    """
    units = np.log(unit) + 2 * np.log(np.maximum(scale / scale.max(), _POWER_FLOOR))
    logs = _log(power / unit[:, None]) + units[:, None]
    overall = (units - units.min())[:, None]
    return [
        2 * one.clip(-3, 3) for one in (logs - logs.min(axis=0), logs - logs.max(axis=0), overall)
    ]


def _log_step(ordered: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The log of the least gap (C, 1) between values, which is one grey level if they are whole."""
    gaps = np.diff(ordered) / spread
    least = gaps.min(axis=1, keepdims=True, where=gaps > _POWER_FLOOR, initial=1 / _POWER_FLOOR)
    return np.log(least).clip(-4, 3) + 2


def _some_sorted(pixels: np.ndarray) -> np.ndarray:
    """A few hundred of each channel's values, in rising order."""
    return np.sort(pixels[..., :: pixels.shape[-1] // 64 + 1][:, ::9].reshape(len(pixels), -1))


def _log_distinct(ordered: np.ndarray) -> np.ndarray:
    """The log share (C,) of the values that are distinct. Palettes and counts have few."""
    return np.log((1 + np.count_nonzero(np.diff(ordered), axis=1)) / ordered.shape[1])


def _colour_features(blocks: Blocks, values: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The band powers in opponent colours, and the squared correlation of chroma with luma."""
    if len(values) == 1:
        return np.zeros((27, len(blocks)), np.float32)
    opponent = (opponent_axes(spread) @ values.reshape(3, -1)).reshape(values.shape)
    bands = _log(_BAND_AVERAGES @ opponent**2).reshape(12, -1)
    coarse = opponent[:, np.isin(BAND, (0, 1))]
    products = np.einsum("kn,ckn->cn", coarse[0], coarse)
    energies = np.einsum("ckn,ckn->cn", coarse, coarse) + _POWER_FLOOR
    explained = (products[1:] / energies[0]) * (products[1:] / energies[1:])
    return np.vstack([bands, blocks.over_cell(bands), 3 * explained, np.ones_like(bands[:1])])
