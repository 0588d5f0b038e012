import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from dictlearn_cli.noise.differences import measured_noise
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.settings.restoration import DenoiseSettings

SHAPE = 4, 3, 96, 96, 1


def measured(runs, guess, shift=0):
    guess, shifts = Noise.white(np.array([guess]), np.zeros(1)), np.tile([0, shift], (4, 2, 1))
    return measured_noise(runs, np.isnan(runs), shifts, guess, DenoiseSettings()).noise


def test_the_spectrum_is_measured_under_any_still_texture(rng):
    white = rng.normal(size=SHAPE)
    noise = measured(rng.normal(0, 5, SHAPE[2:]) + white + 0.3 * np.roll(white, 1, axis=3), 1.0)
    powers = (noise.powers * noise.spread**2).reshape(8, 8).mean(axis=0)
    # The spectrum of that filter, which a block of eight smooths a little.
    assert powers == pytest.approx(1.09 + 0.6 * np.cos(np.pi * (np.arange(8) + 0.3) / 8), rel=0.12)


def test_the_gain_is_measured_under_texture(rng):
    photons = np.linspace(5, 200, 96)[:, None, None] * rng.uniform(0.5, 1.5, SHAPE[2:])
    noise = measured(3.0 * rng.poisson(np.broadcast_to(photons, SHAPE)), 25.0)
    assert noise.describe()["gain"] == [pytest.approx(3, rel=0.08)]


def test_the_changing_texture_of_a_volume_is_not_correlated_noise(rng):
    volume = gaussian_filter(rng.normal(0, 60, (16, 96, 96, 1)), (1, 1.5, 1.5, 0))[2:14]
    noise = measured(rng.normal(volume).reshape(SHAPE), 2.2)
    assert noise.levels[0, 0] < 2 * noise.levels[0, 2]  # The second difference alone has 4 times.


def test_moving_texture_and_repeated_planes_are_not_taken_for_the_noise(rng):
    texture = gaussian_filter(rng.normal(0, 60, SHAPE), (0, 0.5, 1, 1, 0))
    assert measured(rng.normal(texture), 1.0) is None
    assert measured(rng.normal(size=SHAPE)[:, :1].repeat(3, axis=1), 1.0) is None
    panned = np.stack([np.roll(texture[:, 0], 2 * step, axis=2) for step in range(3)], axis=1)
    assert measured(rng.normal(panned), 1.2, shift=2).describe()["sigma"] < [1.3]
