import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from dictlearn_cli.models.tuned.pyramid import halved_powers, mend_coarse_scales
from dictlearn_cli.noise.spectrum import band_levels, coefficients, cut_blocks, levels_of

WHITE = np.ones((1, 64))


def test_the_spectrum_after_halving_is_that_of_halved_noise(rng):
    np.testing.assert_allclose(halved_powers(WHITE), 1 / 4)
    noise = gaussian_filter(rng.normal(size=(512, 512, 1)), (0.6, 0.6, 0))
    powers = (coefficients(cut_blocks(noise)) ** 2).mean(axis=(0, 1))
    measured = band_levels(noise.reshape(256, 2, 256, 2, 1).mean(axis=(1, 3)))
    np.testing.assert_allclose(levels_of(halved_powers(powers)), measured, rtol=0.2)


@given(st.integers(1, 90), st.integers(1, 90))
def test_estimates_that_agree_change_nothing(height, width):
    image = np.random.default_rng(height).normal(size=(height, width, 1))
    np.testing.assert_allclose(mend_coarse_scales(image, image, WHITE, lambda x, _: x), image)


def test_blotches_go_and_fine_detail_stays(rng):
    detail = np.indices((128, 128, 1)).sum(axis=0) % 2 - 0.5
    blotches = gaussian_filter(rng.normal(size=detail.shape), (5, 5, 0))
    mended = mend_coarse_scales(detail + blotches, detail + blotches, WHITE, lambda x, _: 0 * x)
    assert np.std(mended - detail) < 0.5 * np.std(blotches)
