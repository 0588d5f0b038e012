"""A dictionary is weighed against the shipped denoiser, so it is never wasted and never loses."""

import numpy as np
import pytest

from dictlearn_cli import denoise, inpaint
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.denoisers.base import Denoiser
from dictlearn_cli.restore.denoisers.sure_blend import SureBlend

RANDOM = np.random.default_rng(1)
# A pattern of 7 × 9 pixels, unlike any colour filter array, and its 63 shifts as atoms.
PATTERN = np.tile(RANDOM.normal(128, 20, (7, 9)), (10, 8))[:64, :64]
ATOMS = np.array([PATTERN[y : y + 8, x : x + 8] - PATTERN.mean() for y, x in np.ndindex(7, 9)])


class Shrink(Denoiser):
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, noisy, noise):
        noisy *= self.factor
        return noisy


def test_between_all_and_nothing_each_region_gets_its_wiener_weight(rng):
    deviation = np.where(np.arange(400) < 200, 0.5, 2)[:, None]
    noisy = rng.normal(deviation * rng.standard_normal((1, 200, 400, 1))).astype("f4")
    blend = SureBlend(Shrink(1), Shrink(0), [])
    weights = blend(noisy, Noise.white(np.ones(1), np.zeros(1))) / noisy
    sides = np.median(weights[:, :, :160]), np.median(weights[:, :, 240:])
    assert sides == pytest.approx((0.25 / 1.25, 4 / 5), abs=0.03)
    assert blend.shares == pytest.approx([weights.mean()])


@pytest.mark.parametrize("suits", [True, False])
def test_denoising_ends_with_the_better_one(dictlearn, folder, grey, rng, psnr, suits):
    clean = PATTERN if suits else grey[:64, 40:104]
    np.save("atoms.npy", ATOMS.reshape(63, -1)), np.save("a.npy", noisy := rng.normal(clean, 30))
    line = "denoise", "a.npy", "-o", "b.npy", "-d", "atoms.npy", "--sigma", 30, "--json"
    [record] = dictlearn(*line).records
    alone = psnr(denoise(noisy, sigma=30, dictionary=ATOMS, quality="fast"), clean)
    shipped = psnr(denoise(noisy, sigma=30), clean)
    assert (alone - shipped) * (1 if suits else -1) > 0.4
    assert psnr(np.load("b.npy"), clean) > max(alone, shipped) - 0.1
    assert record["dictionary_share"] == pytest.approx(int(suits), abs=0.25)


def test_atoms_that_learned_the_noise_are_not_taken_for_the_better_ones(grey, rng, psnr):
    noisy = rng.normal(clean := grey[:64, 40:104], 20)
    how = {"sigma": 20, "dictionary": "dct", "adapt": True}
    shipped = psnr(denoise(noisy, sigma=20), clean)
    assert psnr(denoise(noisy, quality="fast", **how), clean) < shipped - 0.3
    assert psnr(denoise(noisy, **how), clean) > shipped - 0.15


@pytest.mark.parametrize(
    "atoms", [ATOMS, np.stack([ATOMS] * 2, axis=1)[..., None]], ids=["2-D", "3-D"]
)
def test_a_stack_loses_nothing_by_a_useless_dictionary(grey, rng, psnr, atoms):
    clean = np.stack([grey[:32, 60 + step : 92 + step] for step in range(5)])
    noisy, how = rng.normal(clean, 25), {"sigma": 25, "axes": "ZYX"}
    weighed = denoise(noisy, dictionary=atoms, **how)
    assert psnr(weighed, clean) > psnr(denoise(noisy, **how), clean) - 0.1


@pytest.mark.parametrize("suits", [True, False])
def test_inpainting_ends_with_the_better_one(dictlearn, folder, grey, rng, psnr, suits):
    clean = (PATTERN if suits else grey[30:, 60:])[:48, :48]
    holed = np.where(rng.random(clean.shape) < 0.6, np.nan, clean)
    np.save("atoms.npy", ATOMS.reshape(63, -1)), np.save("a.npy", holed)
    [record] = dictlearn("inpaint", "a.npy", "-o", "b.npy", "-d", "atoms.npy", "--json").records
    assert psnr(np.load("b.npy"), clean) - psnr(inpaint(holed), clean) > (1 if suits else -0.1)
    assert record["dictionary_share"] == pytest.approx(int(suits), abs=0.25)
