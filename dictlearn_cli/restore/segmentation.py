"""Labelling patches by the dictionary that explains them best, with a Potts model.

    minimise Σᵢ cost(i, labelᵢ) + β Σᵢⱼ gᵢⱼ [labelᵢ ≠ labelⱼ],   g = a Gaussian of the distance

One patch says little, and a patch of one texture often looks like another. The second term makes
neighbours agree. Mean-field iteration minimises it approximately: each patch holds a probability
for each label, which it updates from its costs and its neighbours' smoothed probabilities
(Krähenbühl and Koltun 2011). Mairal, Bach, Ponce, Sapiro and Zisserman (2008) segment textures by
the errors of dictionaries in a like way, with a graph cut.
"""

import math

import numpy as np

# These were chosen by trial, on mosaics of photographed and synthetic textures.
# A cost of 1 is an objective that exceeds the patch's lowest by this share of their mean.
_COST_UNIT = 0.035
# The cap keeps a texture of strong evidence from spreading over the border with a weak one.
_MAX_COST = 3.0
_COST_WIDTH = 3 / 8  # Costs are smoothed over this share of the width of g.
_COUPLING = 6.0  # β: a higher one rounds corners, and a lower one leaves specks.
_FIRST_SHARPNESS = 8.0  # The first probabilities are the softmax of the smoothed costs, times this.
_ROUNDS = 4

_TRUNCATION = 3.0  # Gaussians end at this many standard deviations.


def reach(width: float, stride: int) -> int:
    """How many pixels away a patch can affect a label, for a Gaussian g of `width` pixels."""
    return (_ROUNDS + 1) * stride * math.ceil(_TRUNCATION * width / stride)


def smoothed(values: np.ndarray, weights: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The Gaussian mean of `values` (n, *grid) under `weights` (*grid); 0 where all weights are 0.

    `widths` are standard deviations along the axes of the grid.
    """
    from scipy.ndimage import gaussian_filter

    sums, totals = (
        gaussian_filter(array, (0, *widths), mode="constant", truncate=_TRUNCATION)
        for array in (values * weights, weights[None])
    )
    return np.divide(sums, totals, out=np.zeros_like(sums), where=totals > 0)


def label_energies(objectives: np.ndarray, weights: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """For each dictionary and patch (n, *grid), an energy that is lowest for the patch's label."""
    excess, unit = objectives - objectives.min(axis=0), _COST_UNIT * objectives.mean(axis=0)
    costs = np.divide(excess, unit, out=np.zeros_like(excess), where=unit > 0).clip(None, _MAX_COST)
    energies = _FIRST_SHARPNESS * smoothed(costs, weights, widths)
    costs = smoothed(costs, weights, _COST_WIDTH * widths)
    for _ in range(_ROUNDS):
        probabilities = np.exp(energies.min(axis=0) - energies)
        probabilities /= probabilities.sum(axis=0)
        energies = costs - _COUPLING * smoothed(probabilities, weights, widths)
    return energies
