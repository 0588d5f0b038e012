import inspect
import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_nl_means

from dictlearn_cli import denoise
from dictlearn_cli.models.dictionary.initialisation import dct_atoms
from dictlearn_cli.models.tuned.prior import TunedPrior
from dictlearn_cli.restore.denoisers import vst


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


@pytest.fixture
def calls(monkeypatch):
    """For each call of a tuned denoiser: the image's shape, and the functions that led to it."""
    seen, original = [], TunedPrior.denoise_with_error

    def spy(self, noisy, noise, effort):
        seen.append((noisy.shape, [frame.function for frame in inspect.stack(0)]))
        return original(self, noisy, noise, effort)

    monkeypatch.setattr(TunedPrior, "denoise_with_error", spy)
    return seen


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("turned", [False, True])
def test_tiles_leave_no_seam(rng, monkeypatch, cosines, plain, turned):
    ramp = np.linspace(0, 255, 420) + rng.normal(0, 20, (70, 420))
    ramp, dictionary = ramp.T if turned else ramp, cosines if plain else None
    whole = denoise(ramp, dictionary=dictionary)
    monkeypatch.setattr(vst, "SIDE", 100)
    difference = np.abs(denoise(ramp, dictionary=dictionary) - whole)
    assert difference.any(), "both runs used one tile"
    # A seam runs along a whole line. Rounding may change one group of patches, and so a few pixels.
    assert np.quantile(difference, 0.75, axis=int(turned))[48:-48].max() < 0.1
    # At the picture's two ends, a tuned denoiser sees a trace of the far side of its tile.
    assert difference.max(axis=int(turned))[40:-40].max() < 1.5
    assert difference.max() < (4 if plain else 1.5)


def test_a_wide_picture_is_denoised_in_tiles_with_no_worse_a_join(rng, calls):
    clean = 128 + 80 * np.sin(np.arange(2200) / 40) * np.ones((64, 1))
    errors = denoise(rng.normal(clean, 20), sigma=20, quality="fast") - clean
    assert [shape[1] < 1200 for shape, _ in calls] == [True] * 3
    steps = np.abs(np.diff(errors, axis=1)).mean(axis=0)
    assert steps[[727, 1463]].max() < np.quantile(steps, 0.95)


def test_a_picture_reaches_the_prior_through_two_wrappers(grey, rng, calls):
    denoise(rng.normal(grey, 20), threads=1)
    [(_, functions)] = calls
    assert functions[:4] == ["spy", "__call__", "__call__", "apply"]


# Each floor is 0.05 to 0.1 dB under what the shipped denoisers reach.
@pytest.mark.parametrize(
    ("kind", "floors"),
    [
        ("grey", (27.25, 27.66, 27.71)),
        ("colour", (28.8, 29.27, 29.38)),
        ("counts", (18.85, 18.82, 18.85)),
    ],
)
def test_the_quality_with_no_settings(colour, grey, psnr, kind, floors):
    rng, clean = np.random.default_rng(0), colour if kind == "colour" else grey
    noisy = 200.0 * rng.poisson(clean / 200) if kind == "counts" else rng.normal(clean, 25)
    found = [psnr(denoise(noisy, quality=one), clean) for one in ("draft", "fast", "best")]
    assert np.greater(found, floors).all(), found


def peak_memory(image, **settings):
    """The most bytes that NumPy held at once, beside the input and the result."""
    run = partial(denoise, image, sigma=10, quality="draft", threads=1, **settings)
    run()  # This loads the code, and makes the work space that the kernel keeps.
    tracemalloc.start()
    try:
        result = run()
        return tracemalloc.get_traced_memory()[1] - result.nbytes
    finally:
        tracemalloc.stop()


def test_a_larger_picture_needs_no_more_memory_than_one_more_copy(rng):
    small, large = (rng.normal(99, 10, (128, width)).astype(np.uint8) for width in (3072, 9216))
    assert peak_memory(large) - peak_memory(small) < 4.5 * (large.size - small.size)


def test_a_longer_stack_needs_no_more_memory(grey, rng):
    stack = rng.normal(grey[:64, :64], 10, (164, 64, 64)).astype(np.float32)
    assert peak_memory(stack, axes="TYX") < 1.15 * peak_memory(stack[:44], axes="TYX")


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


@pytest.mark.parametrize("shape", [(1, 400), (2, 400), (400, 3)])
def test_the_mirrored_noise_of_a_thin_image_is_not_taken_for_lines(rng, shape):
    assert np.std(denoise(rng.normal(100, 5, shape), sigma=5)) < 2.5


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
