import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_nl_means

from dictlearn_cli import denoise
from dictlearn_cli.arrays import tiles
from dictlearn_cli.models.dictionary.initialisation import dct_atoms


@pytest.fixture
def colour(unseen):
    return unseen[20:180, 300:500]


@pytest.fixture
def grey(colour):
    return colour.mean(axis=2)


@pytest.mark.parametrize("kind", ["grey", "colour"])
def test_it_beats_non_local_means_and_best_beats_fast(request, rng, psnr, kind):
    clean = request.getfixturevalue(kind)
    noisy = clean + rng.normal(0, 25, clean.shape)
    peer = denoise_nl_means(
        noisy, 5, 6, h=15, sigma=25, channel_axis=2 if kind == "colour" else None
    )
    fast, best = (psnr(denoise(noisy, quality=quality), clean) for quality in ("fast", "best"))
    assert best > fast > psnr(peer, clean) + 0.8


def test_knowing_the_kind_of_noise_helps(grey, rng, psnr):
    blurred = grey + gaussian_filter(rng.normal(0, 20, grey.shape), 0.7)
    photons = 6.0 * rng.poisson(grey / 6)
    for noisy in blurred, photons:
        as_white = denoise(noisy, noise="white", quality="fast")
        assert psnr(denoise(noisy, quality="fast"), grey) > psnr(as_white, grey) + 0.25


def test_a_clean_picture_is_hardly_changed(grey, colour):
    assert np.std(denoise(grey) - grey) < 2.5
    assert np.std(denoise(colour) - colour) < 2.5


@pytest.mark.parametrize("sigma", [0.01, 0.5, 300])
def test_noise_far_outside_the_trained_range(grey, rng, sigma):
    noisy = grey + rng.normal(0, sigma, grey.shape)
    assert np.std(denoise(noisy, sigma=sigma) - grey) < (0.15 if sigma > 100 else 1.2) * sigma


@pytest.mark.parametrize(
    ("scale", "offset"), [(2000, 0), (1e-9, 0), (1, -128), (1, 1e9), (1e30, 0)]
)
def test_the_result_follows_scale_and_offset(grey, rng, scale, offset):
    noisy = grey[:80, :90] + rng.normal(0, 10, (80, 90))
    moved = (denoise(noisy * scale + offset) - offset) / scale
    np.testing.assert_allclose(moved, denoise(noisy), atol=0.1)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "float32", ">u2"])
def test_sample_types_agree_and_the_input_is_left_alone(rng, dtype):
    values = np.asfortranarray(rng.integers(0, 100, (30, 40)))
    given = values.astype(dtype)
    given.flags.writeable = False
    np.testing.assert_allclose(denoise(given), denoise(values), atol=1e-3)


@pytest.mark.parametrize("plain", [False, True])
def test_tiles_leave_no_seam(rng, monkeypatch, cosines, plain):
    ramp = np.linspace(0, 255, 420) + rng.normal(0, 20, (70, 420))
    whole = denoise(ramp, dictionary=cosines if plain else None)
    monkeypatch.setattr(tiles, "SIDE", 100)
    tiled = denoise(ramp, dictionary=cosines if plain else None)
    assert np.abs(tiled - whole)[:, 24:-24].max() < 0.5
    # At the two ends, a tuned denoiser sees a trace of the far side of its tile.
    assert np.abs(tiled - whole).max() < 1.5


def test_threads_change_no_byte(colour, rng):
    noisy = colour + rng.normal(0, 20, colour.shape)
    assert denoise(noisy, threads=1).tobytes() == denoise(noisy, threads=3).tobytes()


@given(st.integers(1, 45), st.integers(1, 45), st.integers(1, 5), st.sampled_from([None, 5]))
def test_any_shape_keeps_its_shape_and_gets_no_noisier(height, width, channels, sigma):
    noisy = np.random.default_rng(height).normal(100, 5, (height, width, channels))
    denoised = denoise(noisy, sigma=sigma)
    assert denoised.shape == noisy.shape
    assert np.mean((denoised - 100) ** 2) <= 1.05 * np.mean((noisy - 100) ** 2) + 1


@pytest.mark.parametrize("shape", [(1, 256), (5, 40), (200, 3)])
def test_thin_images_are_denoised_with_no_flags(rng, shape):
    assert np.std(denoise(rng.normal(100, 5, shape))) < 4.5


def test_grey_stored_as_rgb_stays_grey_and_equals_the_grey_result(grey, rng):
    noisy = grey + rng.normal(0, 20, grey.shape)
    np.testing.assert_array_equal(denoise(np.dstack([noisy] * 3)), np.dstack([denoise(noisy)] * 3))


def test_constant_images_and_strength_0_change_nothing(grey):
    for flat in np.zeros((20, 20)), np.full((20, 20, 3), [1, 2, 3.0]):
        np.testing.assert_array_equal(denoise(flat), flat)
        np.testing.assert_allclose(denoise(flat, sigma=1), flat, atol=0.05)
    np.testing.assert_array_equal(denoise(grey, strength=0), grey)


def test_plain_dictionaries_and_adapting_to_the_image(grey, colour, rng, psnr, cosines):
    noisy = grey + rng.normal(0, 25, grey.shape)
    fixed = psnr(denoise(noisy, dictionary=cosines, quality="fast"), grey)
    assert fixed > psnr(noisy, grey) + 5.5
    assert psnr(denoise(noisy, dictionary=cosines, adapt=True, quality="fast"), grey) > fixed + 0.1
    assert psnr(denoise(noisy, dictionary=cosines), grey) > fixed + 0.3
    noisy = colour + rng.normal(0, 25, colour.shape)
    for atoms in cosines, dct_atoms(108, (6, 6), 3):
        assert psnr(denoise(noisy, dictionary=atoms, quality="fast"), colour) > 27


@pytest.mark.parametrize(
    ("image", "options", "words"),
    [
        (np.ones(9), {}, "shape"),
        (np.ones((0, 9)), {}, "shape"),
        (np.ones((9, 9), complex), {}, "real numbers"),
        (np.ones((9, 9)), {"sigma": -1}, "sigma"),
        (np.ones((9, 9)), {"quality": "good"}, "fast, best"),
        (np.ones((9, 9)), {"dictionary": np.ones((5, 4, 4, 3))}, "3 channels"),
        (np.ones((9, 9)), {"dictionary": np.ones((5, 20))}, "vectors"),
    ],
)
def test_refusals(image, options, words):
    with pytest.raises(ValueError, match=words):
        denoise(image, **options)


def test_too_few_atoms_do_no_harm(grey, rng, psnr):
    noisy = grey + rng.normal(0, 5, grey.shape)
    denoised = denoise(noisy, dictionary=dct_atoms(9, (8, 8), 1), quality="fast")
    assert psnr(denoised, grey) > psnr(noisy, grey)


def test_an_empty_channel_stays_empty(colour, rng):
    noisy = (colour + rng.normal(0, 20, colour.shape))[:64, :64] * [1, 1, 0]
    assert not denoise(noisy, quality="fast")[..., 2].any()
