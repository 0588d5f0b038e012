"""Telling text, charts and bar codes from noise, when they leave no block flat."""

import numpy as np

from dictlearn_cli.restoration.noise.blocks import Blocks, share_in_blocks
from dictlearn_cli.restoration.spectrum import levels_of

_RUN = 6
_SHARE_WITH_RUNS = 0.6
# The low band over the high one. Sparse photons have runs of zeros too, but stay near one.
_LEAST_STEEPNESS = 1.4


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


def _starts_run(windows: np.ndarray) -> np.ndarray:
    """The pixels (n, h, w) that equal the next few below them."""
    same = (windows[:, 1:] == windows[:, :-1]).all(axis=-1)
    same = np.pad(same, ((0, 0), (0, _RUN - 1), (0, 0)))
    return np.all([same[:, step : step + windows.shape[1]] for step in range(_RUN - 1)], axis=0)
