"""Telling text, charts and bar codes from noise, when they leave no block flat."""

import numpy as np

from dictlearn_cli.noise.blocks import Blocks, share_in_blocks
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK, levels_of, patch_covariance

_RUN = 6
_SHARE_WITH_RUNS = 0.6
# The low band over the high one. Sparse photons have runs of zeros too, but stay near one.
_LEAST_STEEPNESS = 1.4
_CELL = 16
# The median of the mean of four squared standard normal variables.
_MEDIAN_SQUARES = 0.839
# In an image of unit contrast, a weaker estimate does print no harm, even if it is wrong.
_HARMLESS_VARIANCE = 0.06**2


def is_drawing(windows: np.ndarray, blocks: Blocks, usable: np.ndarray) -> bool:
    """Whether most blocks hold runs of equal pixels, which noise would break, between edges."""
    if ((windows == windows.min()) | (windows == windows.max())).all():
        return True  # Two levels: dithered or thresholded.
    runs = _starts_run(windows) | _starts_run(windows.swapaxes(1, 2)).swapaxes(1, 2)
    if np.mean(share_in_blocks(runs[..., None])[usable] > 0) < _SHARE_WITH_RUNS:
        return False
    low, _, high = levels_of(blocks.squares[..., 0, :][usable]).T
    busy = high > 1e-5
    return bool(np.sum(low[busy] > _LEAST_STEEPNESS * high[busy]) >= busy.sum() / 2)


def variance_between_lines(windows: np.ndarray, estimate: Noise) -> np.ndarray | None:
    """The variance (C,) between lines of noisy print, if that print has passed for `estimate`.

    Real noise would make the gaps between the lines as rough as all the rest.
    """
    covariance = estimate.floor.mean() * patch_covariance(estimate.powers, BLOCK)[0]
    variance = covariance.diagonal().mean()
    if estimate.gain.any() or variance < _HARMLESS_VARIANCE or min(windows.shape[1:3]) < _CELL:
        return None
    pairs, calmer = np.arange(BLOCK**2).reshape(BLOCK, BLOCK)[:-1, :-1].ravel(), []
    for view, step in (windows, 1), (windows.swapaxes(1, 2), BLOCK):
        expected = variance - covariance[pairs, pairs + step].mean()
        found = _in_calmest_rows(view)
        if found is not None and found.sum() < expected / 2:
            calmer.append(found)
    return min(calmer, key=np.sum, default=None)


def _in_calmest_rows(windows: np.ndarray) -> np.ndarray | None:
    """Half the squared step between pixels, in the calmest row of a typical cell."""
    n, height, width, channels = windows.shape
    rows, columns = height // _CELL, width // _CELL
    cells = windows[:, : rows * _CELL, : columns * _CELL]
    cells = cells.reshape(n, rows, _CELL, columns, _CELL, channels).swapaxes(2, 3)
    cells = cells.reshape(-1, _CELL, _CELL, channels)
    steps = (cells[:, :, 1::2] - cells[:, :, ::2]) ** 2 / 2
    # Half of the steps choose the row, and the others measure it.
    calmest = steps[:, :, ::2].sum(axis=(2, 3)).argmin(axis=1)
    measured = steps[np.arange(len(steps)), calmest, 1::2].mean(axis=1, dtype=float)
    measured = measured[measured.any(axis=1)]  # Clipping has hidden the noise in the others.
    return np.median(measured, axis=0) / _MEDIAN_SQUARES if len(measured) >= 8 else None


def _starts_run(windows: np.ndarray) -> np.ndarray:
    """The pixels (n, h, w) that equal the next few below them."""
    same = (windows[:, 1:] == windows[:, :-1]).all(axis=-1)
    same = np.pad(same, ((0, 0), (0, _RUN - 1), (0, 0)))
    return np.all([same[:, step : step + windows.shape[1]] for step in range(_RUN - 1)], axis=0)
