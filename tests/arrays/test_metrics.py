import math

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from dictlearn_cli.arrays.metrics import default_peak, psnr, ssim


def pair(shape, dtype, peak):
    generator = np.random.default_rng(0)
    reference = generator.uniform(0, peak, shape)
    noisy = np.clip(reference + generator.normal(0, peak / 8, shape), 0, peak)
    return reference.astype(dtype), noisy.astype(dtype)


@pytest.mark.parametrize("shape", [(11, 11), (600, 20), (30, 40, 3)])
@pytest.mark.parametrize(("dtype", "peak"), [("uint8", 255), ("uint16", 65535), ("float64", 1)])
def test_both_agree_with_scikit_image(shape, dtype, peak):
    reference, noisy = pair(shape, dtype, peak)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": peak}
    similarity = structural_similarity(
        reference, noisy, channel_axis=2 if len(shape) == 3 else None, **options
    )
    assert ssim(reference, noisy, peak) == pytest.approx(similarity)
    decibels = peak_signal_noise_ratio(reference, noisy, data_range=peak)
    assert psnr(reference, noisy, peak) == pytest.approx(decibels)


@pytest.mark.parametrize("shape", [(1, 1), (1, 256), (5, 40)])
def test_an_image_of_any_size_equals_itself(shape):
    reference, _ = pair(shape, "uint8", 255)
    assert psnr(reference, reference, 255) == math.inf
    assert ssim(reference, reference, 255) == pytest.approx(1)


@pytest.mark.parametrize(
    ("values", "dtype", "peak"),
    [
        ([3], "uint8", 255),
        ([3], "int16", 65535),
        ([0.5, np.nan], "f4", 1),
        ([-5, 4090], "i4", 4095),
    ],
)
def test_the_peak_follows_the_type_or_the_data(values, dtype, peak):
    assert default_peak(np.array(values, dtype)) == peak
