"""Tuning without clean images, checked against the clean images that it never sees."""

from pathlib import Path

import numpy as np
import pytest

from dictlearn_cli import denoise
from dictlearn_cli.io.denoiser_file import load_denoiser
from dictlearn_cli.models.tuned.recorrupted import NoisyPicture, Recorrupted
from dictlearn_cli.models.tuned.scoring import expected_gain
from dictlearn_cli.noise.curves import PoissonGaussian
from dictlearn_cli.noise.model import Noise

TINY = ["--init=dct", "--iterations=2", "--atoms=16", "--patch-size=4", "--batch-size=2"]
WHITE = Noise.white(np.ones(1), np.zeros(1))


def waves(seed, side=128):
    rows, columns = np.indices((side, side))
    return 100 + 60 * np.sin(rows / 5 + seed) * np.cos(columns / 7)


def expose(folder, seed, photons=False):
    random = np.random.default_rng(seed)
    Path(folder).mkdir()
    for number in range(3):
        clean = waves(number)
        noisy = 4 * random.poisson(clean / 4) if photons else random.normal(clean, 20)
        np.save(f"{folder}/{number}.npy", noisy)


@pytest.mark.parametrize("photons", [False, True])
def test_the_noise_of_an_example_is_unrelated_to_that_of_its_target(rng, photons):
    noise = Noise(np.full(1, 9.0), np.full(1, 3.0), (PoissonGaussian(1 / 3),), WHITE.powers)
    noise = noise if photons else WHITE
    picture = NoisyPicture.of(noise.draw(np.full((200, 200, 1), 9.0), rng), noise)
    examples = Recorrupted([picture], [picture], 1, 10, 40, 0).draw(5)
    given, target = (np.ravel([one[at] for one in examples]) for at in (1, 0))
    assert given.std() == pytest.approx(1, abs=0.03)
    assert abs(np.corrcoef(given, target)[0, 1]) < 0.02


@pytest.mark.parametrize("paired", [False, True])
def test_the_expected_gain_of_a_wiener_filter_is_that_of_the_formula(rng, paired):
    clean = rng.normal(0, 1, (300, 300, 1))
    first, second = rng.normal(clean, 1), rng.normal(clean, 1)
    picture = NoisyPicture.of(first, WHITE, second if paired else None)
    # Leaving it alone errs by 1, and halving it by ½.
    gain = expected_gain(lambda y, _: y, lambda y, _: y / 2, [picture])
    assert gain.is_real and gain.decibels == pytest.approx(3.01, abs=0.1)
    assert not expected_gain(lambda y, _: y / 2, lambda y, _: 0.8 * y, [picture]).is_real


@pytest.mark.parametrize(
    ("options", "photons"), [("--noisy", False), ("--noisy", True), ("--pairs=again", False)]
)
def test_a_new_denoiser_learns_and_says_how_much(dictlearn, folder, rng, options, photons):
    expose("noisy", 0, photons), expose("again", 1, photons)
    line = "tune", "noisy", options, *TINY, "--learning-rate=0.01"
    dictlearn(*line, "--steps=1", "-o", "start.h5")
    (record,) = dictlearn(*line, "--steps=150", "--json").records
    clean = waves(9)
    noisy = 4.0 * rng.poisson(clean / 4) if photons else rng.normal(clean, 20)
    before, after = (
        np.std(denoise(noisy, dictionary=d) - clean) for d in ("start.h5", "denoiser.h5")
    )
    assert record["improved"] and after < 0.9 * before
    # So small a denoiser is far from optimal, and there the estimate is low.
    assert 0.6 < record["expected_gain"] / (20 * np.log10(before / after)) < 1.1


def test_a_denoiser_that_got_worse_is_not_handed_back(dictlearn, folder):
    expose("noisy", 0)
    dictlearn(
        "tune", "noisy", "--noisy", *TINY, "--steps=300", "--learning-rate=0.01", "-o", "a.h5"
    )
    line = "tune", "noisy", "--noisy", "--init=a.h5", "--steps=20", "--learning-rate=1", "--json"
    result = dictlearn(*line)
    assert not result.records[0]["improved"] and "gained nothing" in result.stderr
    np.testing.assert_array_equal(
        *(load_denoiser(name).weights for name in ("a.h5", "denoiser.h5"))
    )


def test_the_file_remembers_the_noise(dictlearn, folder, rng):
    expose("noisy", 0)
    dictlearn("tune", "noisy", "--noisy", *TINY, "--steps=1")
    for name in "ab":
        np.save(f"{name}.npy", rng.normal(100, 20, (24, 24)))
    records = dictlearn(
        "denoise", "a.npy", "b.npy", "-o", "out", "-d", "denoiser.h5", "--json"
    ).records
    assert records[0]["sigma"] == records[1]["sigma"] == [pytest.approx(20, rel=0.04)]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("noisy --pairs noisy", 1, "a copy"),
        ("noisy/0.npy --pairs noisy/2.npy", 1, "align them"),
        ("noisy --pairs noisy/2.npy", 2, "must be a folder"),
        ("noisy --noisy --recolor", 2, "for clean inputs"),
        ("noisy --nesterov", 2, "belongs to optimizer mbsgd"),
        ("flat.npy --noisy", 1, "too little noisy picture"),
    ],
)
def test_refusals(dictlearn, folder, options, status, words):
    expose("noisy", 0), np.save("flat.npy", np.ones((200, 200)))
    assert words in dictlearn("tune", *options.split(), *TINY, status=status).stderr
    assert not Path("denoiser.h5").exists()
