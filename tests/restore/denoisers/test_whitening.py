"""Noise that is stronger in some directions than in others."""

import numpy as np
import pytest
from scipy import ndimage

from dictlearn_cli import denoise
from dictlearn_cli.noise.estimator import true_noise
from dictlearn_cli.restore.denoisers import whitening
from dictlearn_cli.restore.denoisers.base import Denoiser


class Recorder(Denoiser):
    def __call__(self, noisy, noise):
        self.given = noisy
        return noisy


def smeared(widths):
    rng = np.random.default_rng(0)
    clean = ndimage.gaussian_filter(rng.normal(0, 500, (128, 120, 3)), (8, 8, 0))
    noise = ndimage.gaussian_filter(rng.normal(size=clean.shape), (*widths, 0))
    return clean, clean + 20 * noise / noise.std()


def given_and_returned(widths):
    clean, noisy = smeared(widths)
    noise, inner = true_noise(noisy, clean), Recorder()
    errors = noise.normalise(noisy[None]) - noise.normalise(clean[None])
    back = whitening.Whitening(inner).fitted(noisy[None], noise)(errors, noise)
    return errors, inner.given, back


def test_the_denoiser_gets_noise_with_less_direction_and_the_filter_is_undone():
    def slant(image):
        return np.diff(image, axis=1).std() / np.diff(image, axis=2).std()

    errors, given, back = given_and_returned((0, 1))
    assert slant(errors) > 2
    assert slant(given) < 1.5
    np.testing.assert_allclose(back, errors, atol=1e-4)


@pytest.mark.parametrize("width", [0, 0.7])
def test_noise_without_direction_is_not_filtered(width):
    errors, given, _ = given_and_returned((width, width))
    assert given is errors


@pytest.mark.parametrize("widths", [(0, 1.2), (1.2, 0)])
def test_the_filter_lowers_the_error_that_smeared_noise_leaves(widths, monkeypatch):
    clean, noisy = smeared(widths)

    def error():
        return np.std(denoise(noisy, quality="draft", threads=1) - clean)

    filtered = error()
    monkeypatch.setattr(whitening, "_MIN_ANISOTROPY", np.inf)
    assert filtered < 0.95 * error()
