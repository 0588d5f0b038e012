from dataclasses import replace

import numpy as np
import pytest

from dictlearn_cli import denoise
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.restore.denoisers.nl_bayes import NLBayes

WHITE = Noise.white(np.ones(1), np.zeros(1))


class Expert(Prior):
    """Knows the clean image but for an error, a part of which it can sample."""

    def __init__(self, estimate, sample):
        self.estimate, self.sample = estimate, sample

    def describe(self):
        return "an expert"

    def denoise(self, noisy, noise, effort):
        return self.estimate

    def denoise_with_error(self, noisy, noise, effort):
        return self.estimate, self.sample


def test_nl_bayes_does_not_spoil_a_prior_that_knows_better(rng):
    clean = rng.choice([0.0, 6.0], (64, 64, 1))  # No two patches are alike.
    noise, error, sample = rng.standard_normal((3, *clean.shape))
    expert = Expert(clean + 0.2 * error, 0.07 * sample)
    best = NLBayes(expert, Effort("best"))((clean + noise)[None], WHITE)[0]
    assert np.std(best - clean) < 1.005 * np.std(expert.estimate - clean)


def test_nl_bayes_helps_where_the_prior_is_unsure(rng):
    down, across = np.indices((96, 96))
    clean = 20 * np.sin(1.3 * across + 0.6 * down)
    noisy = clean + rng.normal(0, 25, clean.shape)
    draft, fast, best = (
        np.std(denoise(noisy, sigma=25, quality=quality) - clean)
        for quality in ("draft", "fast", "best")
    )
    assert best < 0.9 * min(fast, draft)


@pytest.mark.parametrize(("channels", "falloff"), [(1, 6), (3, 0), (3, 6)])
def test_only_a_cameras_colour_noise_goes_without_nl_bayes(rng, channels, falloff):
    noisy, estimate, sample = rng.standard_normal((3, 40, 40, channels))
    powers = np.tile(np.exp(-np.linspace(0, falloff, 64)), (channels, 1))
    noise = replace(Noise.white(np.ones(channels), np.zeros(channels)), powers=powers)
    best = NLBayes(Expert(estimate, sample), Effort("best"))(noisy[None], noise)[0]
    assert np.array_equal(best, estimate) == (channels == 3 and falloff > 0)
