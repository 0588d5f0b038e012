"""Debiasing: restoring the height that shrinkage took from brief events and from dim spots.

A brief event c, such as a calcium spike, is scaled to the height that fits the data y best:

    x̂ ← x̂ + c ⟨y − x̂, c⟩ / ⟨c, c⟩

with the products taken locally. Around a lasting spot, the smooth part of the mean residual is
added back. The functions change an `estimate` (N, H, W) in place, and `noisy` has unit noise.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter

from dictlearn_cli.restore.stacks.cells import CELL, by_pixel, cell_means, local_means

# These constants are empirical. Lower thresholds restore fainter signals, and more noise with them.
# A change is an event if its energy exceeds the first number times that which noise gives a local
# mean, plus the second times the energy that is usual at its place.
_EVENT_ENERGY, _EVENT_RARITY = 5, 3
# The mean square of the strongest blotches that a denoiser leaves of pure unit noise.
_BLOTCH_ENERGY = 0.03
# The σ, in pixels, of a spot and of the blur of the residual.
_SPOT = 2
# A spot gets half the residual if its RMS contrast is this many σ of the noise of the mean plane.
_SPOT_CONTRAST = 0.5


def keep_events(estimate: np.ndarray) -> None:
    """In images that were nearly pure noise, set all but the events to zero."""
    energy = local_means(cell_means(estimate**2))
    is_event = _gate(maximum_filter(energy, (1, 3, 3)), _BLOTCH_ENERGY)
    estimate *= by_pixel(local_means(is_event), estimate.shape)


def refit_events(estimate: np.ndarray, noisy: np.ndarray) -> None:
    """A spike of 4 σ in one plane keeps 90% of its height with this, and 84% without."""
    change = estimate - estimate.mean(axis=0)
    energy = local_means(cell_means(change**2)).clip(1e-6)
    lacking = (local_means(cell_means((noisy - estimate) * change)) / energy).clip(0, 1)
    usual = _EVENT_ENERGY / (3 * CELL) ** 2 + _EVENT_RARITY * energy.mean(axis=0)
    change *= by_pixel(local_means(lacking * _gate(energy, usual)), change.shape)
    estimate += change


def refit_spots(estimate: np.ndarray, noisy: np.ndarray) -> None:
    """Spots of two photons keep 99% of their flux with this, and 91% without."""
    mean = estimate.mean(axis=0)
    detail = gaussian_filter((mean - gaussian_filter(mean, _SPOT)) ** 2, _SPOT)
    lost = (noisy.mean(axis=0) - mean) * _gate(detail, _SPOT_CONTRAST**2 / len(estimate))
    estimate += gaussian_filter(lost, _SPOT)


def _gate(energy: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    """A smooth step from zero to one, which is a half at the threshold."""
    ratio = np.minimum(energy / threshold, 100) ** 4
    return ratio / (1 + ratio)
