import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dictlearn_cli.noise.colours import opponent_axes
from dictlearn_cli.noise.curves import (
    Nonparametric,
    PoissonGaussian,
    SignalIndependent,
    Speckle,
    curve_from_values,
)
from dictlearn_cli.noise.estimate import UNLIKE, ChannelGroup, NoiseEstimate, estimate_noise
from dictlearn_cli.noise.estimator import true_noise
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BAND
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.restoration import DenoiseSettings

WHITE = Noise.white(np.array([4.0, 6.0, 9.0]), np.full(3, 120.0))
HUMP = Nonparametric((-20.0, 0.0, 20.0), (-0.6, 0.0, -0.5))
MODELS = {
    "white": WHITE,
    "photons": replace(
        WHITE, curves=tuple(PoissonGaussian(spread / 120) for spread in WHITE.spread)
    ),
    "speckle": replace(WHITE, curves=tuple(Speckle(one / 120, 0.1) for one in WHITE.spread)),
    "tones": replace(WHITE, curves=(HUMP,) * 3),
    "field": replace(WHITE, field=np.array([[-0.5, 0.5], [0, 0.3]]), frame=(192, 192)),
    "grain": replace(WHITE, powers=np.tile(np.choose(BAND + 1, [3, 3, 1.5, 0.5]), (3, 1))),
}
RAMP = np.linspace(20, 220, 192)[:, None, None] * np.ones((192, 192, 3))


@pytest.mark.parametrize("name", MODELS)
def test_drawn_noise_is_stabilised_and_fitted_back(name, rng):
    noise = MODELS[name]
    noisy = noise.draw(RAMP, rng)
    stabilised = noise.stabilise(noisy) - noise.stabilise(RAMP)
    level = np.sqrt(noise.powers.mean())
    np.testing.assert_allclose(
        stabilised.reshape(4, 48, 4, 48, 3).std(axis=(1, 3)), level, rtol=0.15
    )
    fitted = true_noise(noisy, RAMP)
    assert fitted.describe()["model"] == noise.describe()["model"]
    assert type(fitted.curves[0]) is type(noise.curves[0])
    assert np.abs(np.log(fitted.deviation(RAMP) / noise.deviation(RAMP) / level)).mean() < 0.06


@pytest.mark.parametrize("name", ["white", "tones", "field", "grain"])
def test_restore_undoes_normalise_in_any_region(name):
    noise, region = MODELS[name], RAMP[40:90, 100:]
    normalised = noise.at((40, 100)).normalise(region)
    np.testing.assert_allclose(normalised, noise.normalise(RAMP)[40:90, 100:], atol=1e-4)
    np.testing.assert_allclose(noise.at((40, 100)).restore(normalised), region, atol=1e-3)


@given(st.lists(st.floats(0.01, 100), min_size=3, max_size=3))
def test_grey_stays_in_the_first_opponent_channel(spread):
    axes, grey = opponent_axes(np.array(spread)), 1 / np.array(spread)
    np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-5)
    np.testing.assert_allclose(axes @ grey / np.linalg.norm(grey), [1, 0, 0], atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_an_estimate_goes_through_json_unchanged(name):
    stored = json.dumps(
        NoiseEstimate((ChannelGroup([0, 1, 2], MODELS[name]), ChannelGroup([3], None))).as_values()
    )
    (_, noise), (_, nothing) = NoiseEstimate.from_values(json.loads(stored)).groups
    np.testing.assert_array_equal(noise.normalise(RAMP), MODELS[name].normalise(RAMP))
    assert nothing is None


@pytest.mark.parametrize(
    "damage", [{"spread": [1, 0, 1]}, {"powers": [1]}, {"curves": [{"kind": "x"}]}, {"frame": None}]
)
def test_a_damaged_model_is_refused(damage):
    group = {"channels": [0, 1, 2], "noise": WHITE.as_values() | damage}
    with pytest.raises(InputError, match="damaged"):
        NoiseEstimate.from_values({"parts": [group], "mosaic": False})


def test_remembered_noise_is_taken_unless_the_picture_disagrees(rng):
    remembered = NoiseEstimate((ChannelGroup([0, 1, 2], WHITE),))
    like = estimate_noise(
        WHITE.scaled(1.04).draw(RAMP, rng), DenoiseSettings(), remembered=remembered
    )
    np.testing.assert_array_equal(like.groups[0].noise.spread, WHITE.spread)
    unlike = estimate_noise(
        WHITE.scaled(2).draw(RAMP, rng), DenoiseSettings(), remembered=remembered
    )
    np.testing.assert_allclose(unlike.groups[0].noise.spread, 2 * WHITE.spread, rtol=0.05)
    assert unlike.warnings == (UNLIKE,)
    assert unlike.groups[0].noise.curves == (SignalIndependent(),) * 3


def test_curves_are_stored_under_the_names_that_released_denoisers_use():
    curves = SignalIndependent(), PoissonGaussian(0.5, toe=2), Nonparametric((0.0, 1.0), (0.0, 0.5))
    assert [curve.as_values() for curve in curves] == [
        {"kind": "level"},
        {"kind": "photons", "size": 0.5, "toe": 2},
        {"kind": "tones", "knots": [0, 1], "logs": [0, 0.5]},
    ]
    assert curve_from_values({"kind": "photons", "size": 0.5}) == PoissonGaussian(0.5, toe=0)


@pytest.mark.parametrize(("dark", "read"), [(0, 2), (3, 1), (10, 0), (0, 1)])
@pytest.mark.parametrize("light", [0, 2, 8])
def test_the_inverse_is_unbiased_above_a_toe(rng, dark, read, light):
    floor = dark + read**2
    curve = PoissonGaussian(floor**-0.5, toe=0.8 * floor)
    photons = rng.normal(rng.poisson(dark + light, 10**5), read) - dark
    mean = curve.vst(photons * curve.size).mean(keepdims=True)
    assert curve.inverse_vst(mean) / curve.size == pytest.approx(photons.mean(), abs=0.05)


@given(st.floats(0.01, 5), st.floats(0, 10))
def test_the_transform_of_photons_is_undone_far_below_their_zero(size, toe):
    curve, x = PoissonGaussian(size, toe), -1 / size - np.array([0, 1, 300], np.float32)
    np.testing.assert_allclose(curve.inverse_vst(curve.vst(x)), x, rtol=1e-3, atol=1e-3)


@given(st.floats(-30, 30))
def test_the_slope_of_a_vst_is_one_over_the_deviation(x):
    ends = np.array([x - 0.01, x + 0.01])
    for curve in SignalIndependent(), PoissonGaussian(0.02), Speckle(0.1, 0.3), HUMP:
        slope = np.diff(curve.vst(ends))[0] / 0.02
        assert slope * curve.deviation(np.array(x)) == pytest.approx(1, rel=0.04)


@pytest.mark.parametrize("looks", [1, 4.4, 30])
@pytest.mark.parametrize("intensity", [0.01, 1, 50])
def test_the_logarithm_stabilises_speckle_and_its_inverse_is_unbiased(rng, looks, intensity):
    contrast = looks**-0.5
    noise = Noise(np.ones(1), np.full(1, contrast), (Speckle(contrast, 1e-5),), np.ones((1, 64)))
    stabilised = noise.normalise(intensity * rng.gamma(looks, 1 / looks, (100_000, 1)))
    assert stabilised.std() == pytest.approx(1, abs=0.03)
    mean = stabilised.mean(axis=0, dtype=float)
    assert noise.restore(mean)[0] == pytest.approx(intensity, rel=0.02)
