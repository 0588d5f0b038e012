import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

from dictlearn_cli import denoise
from dictlearn_cli.noise.curves import PoissonGaussian
from dictlearn_cli.noise.estimate import ALL_INVALID, estimate_noise
from dictlearn_cli.noise.estimator import estimate_joint_noise
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.sample import Sample
from dictlearn_cli.noise.spectrum import band_levels
from dictlearn_cli.settings.restoration import DenoiseSettings


@pytest.mark.parametrize("sigma", [8, 25, 60])
def test_white_noise_is_found_within_four_percent(grey, rng, sigma):
    found = estimate_joint_noise((grey + rng.normal(0, sigma, grey.shape))[..., None]).describe()
    assert found == {"model": "white", "sigma": [pytest.approx(sigma, rel=0.04)]}


def test_each_channel_has_its_own_level(colour, rng):
    found = estimate_joint_noise(colour + rng.normal(0, [30, 15, 20], colour.shape)).describe()
    assert found["model"] == "white"
    assert found["sigma"] == pytest.approx([30, 15, 20], rel=0.05)


def test_clipped_areas_and_black_bars_do_not_hide_the_noise(grey, rng):
    noisy = np.clip(1.5 * grey + rng.normal(0, 12, grey.shape), 0, 255).astype(np.uint8)
    noisy[:40] = 0
    assert estimate_joint_noise(noisy[..., None]).describe()["sigma"][0] == pytest.approx(
        12, rel=0.1
    )


def test_photon_noise_gives_its_gain_and_floor(grey, rng):
    noisy = 4 * rng.poisson(grey / 4) + rng.normal(0, 10, grey.shape)
    found = estimate_joint_noise(noisy[..., None]).describe()
    assert found["model"] == "poisson"
    assert found["gain"][0] == pytest.approx(4, rel=0.12)
    assert found["floor"][0] == pytest.approx(100, abs=35)


def test_blurred_noise_gives_its_band_levels(grey, rng):
    noise = gaussian_filter(rng.normal(0, 20, grey.shape), 0.7)[..., None]
    found = estimate_joint_noise(grey[..., None] + noise).describe()
    assert found["model"] == "correlated"
    np.testing.assert_allclose(found["bands"], band_levels(noise), rtol=0.2)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_faint_correlation_is_measured(grey, rng, axis):
    white = rng.normal(0, 40, grey.shape)
    noise = (white + 0.2 * np.roll(white, 1, axis))[..., None]
    found = estimate_joint_noise(grey[..., None] + noise).describe()
    np.testing.assert_allclose(found["bands"], band_levels(noise), rtol=0.07)


@pytest.mark.parametrize("looks", [1, 4.4])
def test_speckle_is_found_and_removed_at_every_intensity(rng, looks):
    clean = np.tile(np.repeat([0.01, 0.1, 1], 48), (128, 1))
    noisy = clean * rng.gamma(looks, 1 / looks, clean.shape)
    found = estimate_joint_noise(noisy[..., None]).describe()
    assert found["contrast"] == [pytest.approx(looks**-0.5, rel=0.25)]
    errors = (denoise(noisy, quality="draft") / clean - 1).reshape(128, 3, 48)[..., 12:-12]
    assert np.sqrt(np.mean(errors**2, axis=(0, 2))).max() < 0.3 * looks**-0.5


@pytest.mark.parametrize("model", ["white", "poisson", "correlated", "poisson-correlated"])
def test_the_model_can_be_chosen(grey, rng, model):
    noisy = 4.0 * rng.poisson(grey / 4)[..., None]
    assert estimate_joint_noise(noisy, model).describe()["model"] == model


def test_a_large_image_and_a_volume_are_sampled(rng):
    for shape in (900, 1100, 1), (40, 130, 140, 1):
        image = rng.normal(1000, 3, shape)
        assert estimate_joint_noise(image).describe()["sigma"] == [pytest.approx(3, rel=0.02)]
        assert Sample.of(image.reshape(-1, *shape[-3:])).cells.size < image.size / 2


def test_pictures_without_noise_have_none():
    drawing = np.zeros((64, 64, 1), np.uint8)
    assert estimate_joint_noise(drawing) is None
    drawing[20:41, 21:43] = 200
    assert estimate_joint_noise(drawing) is None


@pytest.mark.parametrize("mean", [0.5, 2, 10, 300])
def test_the_anscombe_transform_stabilises_counts_and_its_inverse_is_unbiased(rng, mean):
    noise = Noise(np.array([12.0]), np.array([6.0]), (PoissonGaussian(0.5),), np.ones((1, 64)))
    stabilised = noise.normalise(3.0 * rng.poisson(mean, (200_000, 1)))
    assert noise.restore(stabilised.mean(axis=0, dtype=float))[0] == pytest.approx(
        3 * mean, rel=0.02
    )
    assert stabilised.std() == pytest.approx(1, abs=0.05 if mean > 1 else 0.35)


def test_soft_structure_under_photon_noise_is_not_taken_for_correlation(rng):
    cells = np.exp(5 * gaussian_filter(rng.normal(size=(256, 256)), 2.5))
    assert estimate_joint_noise(rng.poisson(4 * cells)[..., None]).describe()["model"] == "poisson"


@pytest.fixture
def print_page(rng):
    """Small type from edge to edge, so that no block is flat."""
    page = Image.new("L", (300, 200), 230)
    for top in range(-2, 200, 15):
        line = "".join(rng.choice(list("etaoinshrdlu TAB"), 90))
        ImageDraw.Draw(page).text((-3, top), line, 20, ImageFont.load_default(12))
    return np.asarray(page, float)[..., None]


def test_clean_print_and_dithering_have_no_noise(print_page, grey):
    assert estimate_joint_noise(print_page) is None
    dithered = Image.fromarray(grey.astype(np.uint8)).convert("1")
    assert estimate_joint_noise(np.asarray(dithered, np.uint8)[..., None]) is None


def test_a_dithered_palette_is_no_noise_but_photons_behind_a_gamma_curve_are(colour, grey, rng):
    picture = Image.fromarray(colour.astype(np.uint8))
    dithered = picture.quantize(palette=picture.quantize(8)).convert("RGB")
    assert estimate_joint_noise(np.asarray(dithered)) is None
    toned = np.rint(100 * rng.poisson(grey / 128) ** 0.45)
    assert estimate_joint_noise(toned[..., None]) is not None


def test_grains_are_no_noise_if_something_as_bright_in_front_of_them_is_smooth(rng):
    grains = gaussian_filter(rng.normal(0, 25, (192, 192)), 0.5)[..., None]
    assert estimate_joint_noise(128 + grains) is not None
    rows, columns = np.indices((192, 192))
    grains[np.hypot(rows - 80, columns - 110) < 40] = 0
    assert estimate_joint_noise(100 + columns[..., None] / 4 + grains) is None


@pytest.mark.parametrize(("count", "width", "peak"), [(5, 2, 3000), (100, 0.8, 30)])
def test_bright_spots_do_not_make_white_noise_into_photons(rng, count, width, peak):
    points = np.zeros((128, 128))
    points[*rng.integers(128, size=(2, count))] = peak * 2 * np.pi * width**2
    noise = estimate_joint_noise(rng.normal(gaussian_filter(points, width))[..., None])
    ground, top = noise.deviation(np.array([[[0.0], [peak]]])).ravel()
    assert ground == pytest.approx(1, rel=0.15)
    assert top < 1.15


@pytest.mark.parametrize("sigma", [3, 20])
@pytest.mark.parametrize("turns", [0, 1])
def test_noise_in_print_is_measured_between_the_lines(print_page, rng, sigma, turns):
    noisy = np.rot90(print_page + rng.normal(0, sigma, print_page.shape), turns)
    found = estimate_joint_noise(noisy).describe()
    assert found["sigma"] == [pytest.approx(sigma, rel=0.2)]
    assert "varies_with" not in found


@pytest.mark.parametrize("brightest", [2, 4000])
def test_spots_on_black_are_poisson_at_any_count(rng, brightest):
    spots = gaussian_filter((rng.random((256, 256)) < 0.002) * 1.0, 5)
    mean = brightest * spots / spots.max()
    counts = rng.poisson(mean)
    found = estimate_joint_noise(counts[..., None]).describe()
    assert found["model"].startswith("poisson")
    assert np.std(denoise(counts) - mean) < np.std(counts - mean) / 2


@pytest.mark.parametrize("ground", [7.0, np.nan])
def test_a_small_cut_out_on_a_large_ground_is_found(rng, ground):
    image = np.full((1500, 1500, 1), ground)
    image[700:748, 900:948] = rng.normal(100, 5, (48, 48, 1))
    assert estimate_joint_noise(image).describe()["sigma"] == [pytest.approx(5, rel=0.1)]


@pytest.mark.parametrize(
    ("value", "reason", "warnings"),
    [
        (np.eye(64), "no noise was found", ()),
        (7, "it is constant, or σ is 0", ()),
        (np.nan, "it has no valid pixel", (ALL_INVALID,)),
    ],
)
def test_why_nothing_is_removed_is_a_result(value, reason, warnings):
    estimate = estimate_noise(np.full((64, 64), value, float)[..., None], DenoiseSettings())
    assert (estimate.unchanged, estimate.warnings) == (reason, warnings)


def test_a_clean_channel_beside_a_noisy_one_is_no_warning(rng):
    estimate = estimate_noise(
        np.dstack([np.eye(128), rng.normal(0, 5, (128, 128))]), DenoiseSettings()
    )
    assert estimate.describe()["sigma"] == [0, pytest.approx(5, rel=0.05)]
    assert (estimate.unchanged, estimate.warnings) == (None, ())


def test_photon_noise_is_found_on_a_few_bright_smooth_filaments(rng):
    lines = np.zeros((128, 128))
    lines[np.arange(128), (40 + 0.4 * np.arange(128)).astype(int)] = lines[90] = 5000
    noise = estimate_joint_noise(rng.poisson(40 + gaussian_filter(lines, 1.8))[..., None])
    ground, top = noise.deviation(np.array([[[40.0], [1000]]])).ravel()
    assert (ground, top) == pytest.approx((40**0.5, 1000**0.5), rel=0.25)
