import numpy as np

from dictlearn_cli import denoise
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.residual import return_texture

UNIT = Noise.white(np.ones(1), np.zeros(1))


def test_texture_that_went_with_the_noise_returns_and_noise_alone_does_not(rng):
    clean = np.zeros((96, 192, 1), np.float32)
    clean[:, 96:] = rng.normal(0, 2, (96, 96, 1))
    noisy, denoised = clean + rng.standard_normal(clean.shape, np.float32), np.zeros_like(clean)
    return_texture(denoised, noisy, UNIT)
    errors = (denoised - clean) ** 2
    assert errors[:, :86].mean() < 1e-3
    # No filter does better than Wiener's, whose error is 4 · 1 / (4 + 1).
    assert errors[:, 106:].mean() < 1.1 * 0.8


def test_the_rim_of_a_border_is_denoised_nearly_as_well_as_the_rest(rng):
    noisy = rng.standard_normal((160, 160))
    bars = np.arange(160) % 40 < 12
    noisy[bars] = np.nan
    squares = denoise(noisy, sigma=1, quality="draft") ** 2
    rim = ~bars & (np.roll(bars, 1) | np.roll(bars, -1))
    assert squares[rim].mean() < 0.01


def test_a_level_that_is_stated_a_fifth_too_low_brings_no_noise_back(rng):
    clean = np.add.outer(np.arange(96.0), 40 * (np.arange(96) > 48))
    noisy = clean + rng.normal(0, 25, clean.shape)
    right, low = (np.std(denoise(noisy, sigma=told, quality="fast") - clean) for told in (25, 20))
    assert low < 1.3 * right
