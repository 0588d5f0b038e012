"""Giving back what shrinkage took from spikes and dim spots, which are there to be measured.

The functions change an `estimate` (N, H, W) in place. `noisy` has unit noise.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter

from dictlearn_cli.restore.stacks.cells import CELL, around, by_pixel, cell_means

# A change is an event if its energy passes so many variances of the noise, on top of so many times
# the energy that is usual at its place.
_EVENT_ENERGY, _EVENT_RARITY = 5, 3
# The mean square of the strongest blotches that a denoiser leaves of unit noise.
_BLOTCH = 0.03
# The σ in pixels over which a spot's light is returned.
_SPOT = 2
# Half of it is, where the RMS detail is this many σ of the noise in the mean of the planes.
_PLAIN_DETAIL = 0.5


def keep_events(estimate: np.ndarray) -> None:
    """Of images that were nearly pure noise, drop the faint blotches that denoising left."""
    energy = around(cell_means(estimate**2))
    estimate *= by_pixel(around(_gate(maximum_filter(energy, (1, 3, 3)), _BLOTCH)), estimate.shape)


def refit_events(estimate: np.ndarray, noisy: np.ndarray) -> None:
    """Scale what stands out in a few planes to the height that fits the data best."""
    change = estimate - estimate.mean(axis=0)
    energy = around(cell_means(change**2)).clip(1e-6)
    lacking = (around(cell_means((noisy - estimate) * change)) / energy).clip(0, 1)
    usual = _EVENT_ENERGY / (3 * CELL) ** 2 + _EVENT_RARITY * energy.mean(axis=0)
    change *= by_pixel(around(lacking * _gate(energy, usual)), change.shape)
    estimate += change


def return_light(estimate: np.ndarray, noisy: np.ndarray) -> None:
    """Around detail that lasts, add the smooth part of what was removed from all planes."""
    mean = estimate.mean(axis=0)
    detail = gaussian_filter((mean - gaussian_filter(mean, _SPOT)) ** 2, _SPOT)
    lost = (noisy.mean(axis=0) - mean) * _gate(detail, _PLAIN_DETAIL**2 / len(estimate))
    estimate += gaussian_filter(lost, _SPOT)


def _gate(energy: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    """A soft step from zero to one."""
    ratio = np.minimum(energy / threshold, 100) ** 4
    return ratio / (1 + ratio)
