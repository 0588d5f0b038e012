import numpy as np
import pytest
from scipy import ndimage

from dictlearn_cli.io.shipped import shipped_denoiser
from dictlearn_cli.models.tuned.apply import tuned_pass
from dictlearn_cli.models.tuned.kernel import fast_forward
from dictlearn_cli.models.tuned.model import describe_noise
from dictlearn_cli.settings.restoration import QUALITIES


@pytest.mark.parametrize("channels", [1, 3])
def test_the_larger_denoisers_beat_the_draft(rng, channels):
    clean = 3.0 * (ndimage.gaussian_filter(rng.normal(size=(96, 96, channels)), (4, 4, 1)) > 0)
    clean = ndimage.gaussian_filter(clean, (0.6, 0.6, 0))
    noisy, white = clean + rng.normal(size=clean.shape), np.ones((channels, 3))
    draft, fast, best = (
        np.std(tuned_pass(noisy, shipped_denoiser(channels, quality), white, 1) - clean)
        for quality in QUALITIES
    )
    assert max(fast, best) < draft < 0.45


@pytest.mark.parametrize("quality", QUALITIES)
def test_kept_arrays_carry_nothing_from_one_image_to_the_next(rng, quality):
    model, white = shipped_denoiser(1, quality), np.ones((1, 3))
    image = rng.normal(size=(21, 45, 1))
    before = tuned_pass(image, model, white, 1)
    tuned_pass(np.full((70, 50, 1), np.nan), model, white, 1)
    np.testing.assert_array_equal(tuned_pass(image, model, white, 1), before)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("height", [0, 100, 10_000])
def test_integer_products_cost_nothing_beside_bright_spots(rng, channels, height):
    spots = ndimage.gaussian_filter(1.0 * (rng.random((64, 64, 1)) < 0.002), (2, 2, 0))
    clean = height * (1 + spots / spots.max())
    noisy = (clean + rng.normal(size=(64, 64, channels))).astype(np.float32)
    arguments = shipped_denoiser(channels), noisy, describe_noise(np.ones((channels, 3))), 1
    fastest, exact = (np.std(fast_forward(*arguments, *t) - clean) for t in ((), (np.float32,)))
    assert 20 * np.log10(fastest / exact) < 0.02
