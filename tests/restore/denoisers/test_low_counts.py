import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from dictlearn_cli.restore.denoisers.low_counts import _DEPTHS, _WIDTHS, _best_blur


@pytest.mark.parametrize("widths", [(0, 2, 2), (6, 1, 1), (0.5, 5, 5)])
def test_the_chosen_blur_is_about_the_best_against_the_truth(rng, widths):
    field = gaussian_filter(rng.normal(size=(12, 64, 64, 1)), widths, axes=(0, 1, 2))
    intensity = 0.5 * np.exp(0.7 * field / field.std())
    counts = rng.poisson(intensity).astype(float)

    def error(blur):
        return np.std(gaussian_filter(counts, blur, axes=(0, 1, 2)) - intensity)

    least = min(error((depth, width, width)) for depth in _DEPTHS for width in _WIDTHS)
    assert error(_best_blur(counts, np.ones(64))) < 1.02 * least
