import io

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from dictlearn_cli import denoise
from dictlearn_cli.arrays.colour import to_opponent
from dictlearn_cli.noise.estimator import estimate_joint_noise
from dictlearn_cli.noise.spectrum import band_levels


def bands(image):
    return np.array(estimate_joint_noise(image).describe()["bands"])


@pytest.fixture
def grain(colour, rng):
    return gaussian_filter(rng.normal(0, 20, colour.shape), (0.7, 0.7, 0))


def test_a_cameras_mid_tones_are_noisier_than_its_shadows(rng):
    ramp = np.linspace(10, 245, 192)[:, None, None] * np.ones((192, 192, 3))
    grain = gaussian_filter(rng.normal(0, 20, ramp.shape), (0.7, 0.7, 0))
    factors = 0.45 + 0.55 * np.sin(np.pi * ramp / 255) ** 2
    noise = estimate_joint_noise(ramp + grain * factors)
    assert noise.describe()["model"] == "correlated"
    np.testing.assert_allclose(noise.deviation(ramp), grain.std() * factors, rtol=0.25)


def test_colour_grain_gives_its_band_levels(colour, grain):
    """The photograph has a level or so of its own grain on top."""
    expected = band_levels(to_opponent(grain))
    np.testing.assert_allclose(bands(colour + grain), expected, rtol=0.12, atol=1)


def test_the_estimate_follows_the_scale_of_the_picture(colour, grain):
    noisy = colour + grain
    np.testing.assert_allclose(bands(257 * noisy + 1000), 257 * bands(noisy), rtol=0.01)


@pytest.mark.parametrize("side", [24, 48, 64, 96])
def test_small_pictures_gain_too(colour, grain, psnr, side):
    clean, noisy = colour[:side, :side], (colour + grain)[:side, :side]
    assert psnr(denoise(noisy), clean) > psnr(noisy, clean) + 1


def test_noise_that_went_through_jpeg_is_removed(colour, grain, psnr):
    noisy = Image.fromarray((colour + grain).clip(0, 255).round().astype(np.uint8))
    noisy.save(file := io.BytesIO(), "JPEG", quality=90)
    noisy = np.asarray(Image.open(file))
    assert psnr(denoise(noisy), colour) > psnr(noisy, colour) + 2


def test_a_clean_colour_picture_is_left_nearly_alone(colour):
    assert np.std(denoise(colour) - colour) < 2.5
