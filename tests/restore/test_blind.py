"""Denoising with no flags, on a photograph that nothing shipped was trained on."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter, median_filter, zoom

from dictlearn_cli.arrays.chunks import WHOLE, Chunk
from dictlearn_cli.arrays.image import ArrayImage, Pixels
from dictlearn_cli.io.shipped import ShippedPrior
from dictlearn_cli.noise.estimate import estimate_noise
from dictlearn_cli.restore.denoise import Denoise
from dictlearn_cli.restore.pipeline import Step
from dictlearn_cli.restore.rounding import dither
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.stacks import StackSettings

SIDE = 128
ROWS, COLUMNS = np.indices((SIDE, SIDE, 1))[:2]


def denoised(noisy, invalid=None, quality="fast", region=WHOLE, known=None, **settings):
    """The result for a region of (H, W, C), and its report. The noise may be `known`."""
    restorer = Denoise(
        DenoiseSettings(quality=quality, **settings), StackSettings(), ShippedPrior()
    )
    image = ArrayImage(Pixels(noisy[None], None if invalid is None else invalid[None]), {}, True)
    chunk = Chunk([0], region)
    result = restorer.apply(image.read(chunk), Step(chunk, known), image, threads=1)
    return result.values[0], result.report


def gain(result, noisy, clean, where=...):
    before, after = (np.mean((one[where] - clean[where]) ** 2) for one in (noisy, result))
    return 10 * np.log10(before / after)


def spots(rng, count, width):
    points = np.zeros((SIDE, SIDE, 1))
    points[*rng.integers(4, SIDE - 4, (2, count))] = 2 * np.pi * width**2
    return gaussian_filter(points, width, axes=(0, 1))


@pytest.fixture(scope="module")
def scene(unseen):
    return unseen[20 : 20 + SIDE, 300 : 300 + SIDE]


@pytest.fixture(scope="module")
def clean(scene):
    return scene.mean(axis=2, keepdims=True)


@pytest.fixture(scope="module")
def noisy(clean):
    return clean + np.random.default_rng(1).normal(0, 20, clean.shape)


@pytest.fixture(scope="module")
def plain(noisy):
    return denoised(noisy)[0]


@pytest.mark.parametrize("value", [0, 128, -9999, -3.4e38, np.nan, np.inf])
def test_a_constant_border_of_any_value_comes_out_as_it_went_in_and_harms_nothing(
    clean, noisy, plain, value
):
    border = np.hypot(ROWS - 64, COLUMNS - 64) > 52
    covered = np.where(border, value, noisy)
    result, report = denoised(covered)
    np.testing.assert_array_equal(result[border], covered[border])
    assert report.noise.describe()["sigma"] == [pytest.approx(20, rel=0.06)]
    assert gain(result, noisy, clean, ~border) > gain(plain, noisy, clean, ~border) - 0.5


@pytest.mark.parametrize("width", [1, 3, 5])
def test_a_thin_frame_is_kept_like_a_constant_border(clean, noisy, plain, width):
    frame = np.maximum(abs(ROWS - 63.5), abs(COLUMNS - 63.5)) > 64 - width
    result, _ = denoised(np.where(frame, 255, noisy))
    assert (result[frame] == 255).all()
    assert gain(result, noisy, clean, ~frame) > gain(plain, noisy, clean, ~frame) - 0.2


def test_what_invalid_pixels_hold_changes_no_other_byte(clean, noisy, plain, rng):
    invalid = (rng.random(noisy.shape) < 0.05) | (COLUMNS < 20)
    junk = np.where(invalid, rng.normal(0, 1e4, noisy.shape), noisy)
    result = denoised(junk, invalid)[0]
    np.testing.assert_array_equal(result[invalid], junk[invalid])
    np.testing.assert_array_equal(
        result[~invalid], denoised(np.where(invalid, np.nan, noisy))[0][~invalid]
    )
    assert gain(result, noisy, clean, ~invalid) > gain(plain, noisy, clean, ~invalid) - 0.5


@pytest.mark.parametrize("sigma", [None, 5])
def test_a_picture_with_no_valid_pixel_is_returned(sigma):
    assert np.isnan(denoised(np.full((40, 40, 3), np.nan), sigma=sigma)[0]).all()


@pytest.mark.parametrize("value", [60000, -1000, 1e30])
def test_hot_and_dead_pixels_are_kept_or_mended_and_spoil_nothing(clean, noisy, plain, rng, value):
    hot = rng.random(noisy.shape) < 0.003
    kept, report = denoised(np.where(hot, value, noisy), hot_pixels="keep")
    assert (kept[hot] == value).all()
    assert report.hot_pixels == hot.sum()
    assert gain(kept, noisy, clean, ~hot) > gain(plain, noisy, clean, ~hot) - 0.1
    assert report.mended_pixels == 0
    mended, report = denoised(np.where(hot, value, noisy))
    assert report.mended_pixels >= hot.sum()
    assert gain(mended, noisy, clean) > gain(plain, noisy, clean) - 0.1


@pytest.mark.parametrize("sigma", [None, 0])
def test_stars_survive_the_mending_of_hot_pixels(rng, sigma):
    sky = 100 + 2000 * spots(rng, 20, 0.75)
    seen = rng.poisson(sky).astype(float)
    seen[2, 70] = 1500
    mended, _ = denoised(seen, hot_pixels="mend", sigma=sigma)
    assert mended[2, 70] < 150
    np.testing.assert_allclose(mended[sky > 1000], sky[sky > 1000], rtol=0.15)


def test_stripes_are_reported_and_removed_and_a_horizon_is_not(clean, rng):
    clean = clean + 80 * (ROWS > 70)
    noisy = clean + rng.normal(0, 8, clean.shape)
    striped = noisy + rng.normal(0, 12, (SIDE, 1, 1)) + rng.normal(0, 12, (SIDE, 1))
    kept, report = denoised(striped, destripe=False)
    assert report.stripes == 0
    removed, report = denoised(striped)
    assert report.stripes == pytest.approx(12 * 2**0.5, rel=0.25)
    assert gain(removed, kept, clean) > 2
    assert gain(denoised(noisy, destripe=True)[0], denoised(noisy)[0], clean) > -0.3


@pytest.mark.parametrize(("down", "across"), [(0, 0), (0, 1)])
def test_a_mosaic_of_any_phase_and_odd_size_gains(scene, rng, down, across):
    colours = (ROWS + down) % 2 + (COLUMNS + across) % 2
    raw = np.take_along_axis(scene * [0.5, 1, 0.4], colours, 2)[:-1, :-3]
    counts = 4.0 * rng.poisson(raw / 4)
    result, report = denoised(counts)
    assert report.noise.period > 1
    assert gain(result, counts, raw) > 4
    assert gain(denoised(counts, quality="best")[0], result, raw) > 0.1


X_TRANS = np.array([[*row] for row in ["GBGGRG", "RGRBGB", "GBGGRG", "GRGGBG", "BGBRGR", "GRGGBG"]])
QUAD_BAYER = np.array([[*row] for row in ["RRGG", "RRGG", "GGBB", "GGBB"]])


def through(layout, scene, shift=(0, 0)):
    colours = layout[(ROWS + shift[0]) % len(layout), (COLUMNS + shift[1]) % len(layout)]
    return (scene * [0.5, 1, 0.4] * (colours == [*"RGB"])).sum(axis=2, keepdims=True)


@pytest.mark.parametrize("layout", [X_TRANS, X_TRANS.T, QUAD_BAYER])
@pytest.mark.parametrize("shift", [(0, 0), (1, 3), (2, 5)])
def test_a_wide_mosaic_in_any_position_gains(scene, rng, layout, shift):
    raw = through(layout, scene, shift)[:-1, :-3]
    counts = 4.0 * rng.poisson(raw / 4)
    counts[:9, :20] = np.nan
    result, report = denoised(counts)
    assert report.noise.period > 1
    assert np.isnan(result[:9, :20]).all()
    assert gain(result, counts, raw, np.isfinite(counts)) > 4


@pytest.mark.parametrize("period", [3, 4, 5])
def test_a_mosaic_of_many_filters_gains(clean, rng, period):
    raw = clean * rng.uniform(0.4, 1, (period, period))[ROWS % period, COLUMNS % period]
    counts = 4.0 * rng.poisson(raw / 4)
    assert gain(denoised(counts, quality="best")[0], counts, raw) > 3


@pytest.mark.parametrize("layout", [X_TRANS, QUAD_BAYER[1:3, 1:3]])
def test_a_mosaic_stored_as_rgb_is_the_same_mosaic(scene, rng, layout):
    counts = 4.0 * rng.poisson(through(layout, scene) / 4)
    np.testing.assert_array_equal(
        denoised(counts.repeat(3, 2))[0], denoised(counts)[0].repeat(3, 2)
    )


@pytest.mark.parametrize(("share", "sigma"), [(0.02, 15), (0.2, 15), (0.05, 0)])
def test_salt_and_pepper_is_noise(clean, rng, share, sigma):
    noisy, hit = rng.normal(clean, sigma).clip(1, 254), rng.random(clean.shape) < share
    speckled = np.where(hit, 255 * (rng.random(clean.shape) < 0.5), noisy)
    result, report = denoised(speckled)
    assert report.mended_pixels == pytest.approx(hit.sum(), rel=0.05)
    assert gain(result, median_filter(speckled, (3, 3, 1)), clean) > 2
    assert not denoised(speckled, hot_pixels="keep")[1].mended_pixels


@pytest.mark.parametrize("height", [10, 300])
def test_stars_smaller_than_a_pixel_are_not_mended(rng, height):
    sky = np.zeros((SIDE, SIDE, 1))
    sky[8::16, 8::16] = 1
    sky = gaussian_filter(sky, 0.5, axes=(0, 1))
    seen = rng.normal(height * sky / sky.max())
    seen[::32, 30] += 80
    result, _ = denoised(seen, sigma=1)
    assert abs(result[::32, 30]).max() < 3
    kept, _ = denoised(seen, sigma=1, hot_pixels="keep")
    assert result[sky > 0.01].sum() == pytest.approx(kept[sky > 0.01].sum(), rel=0.02)


def test_few_photons_behind_a_gamma_curve_are_no_drawing(clean, rng):
    photons = 1 + clean / 25
    toned = rng.poisson(photons) ** 0.45
    assert gain(denoised(toned)[0], toned, photons**0.45) > 6


def test_a_region_of_a_wide_mosaic_takes_the_layout_of_the_whole(scene, rng):
    raw, settings = through(X_TRANS, scene), DenoiseSettings(quality="fast")
    counts, part = 4.0 * rng.poisson(raw / 4), np.s_[8:, 16:]
    result, _ = denoised(counts, region=part, known=estimate_noise(counts, settings))
    assert gain(result, counts[part], raw[part]) > 4


@pytest.mark.parametrize(
    ("layout", "mending"), [(X_TRANS, "mend"), (X_TRANS, "auto"), (QUAD_BAYER[1:3, 1:3], "auto")]
)
def test_stars_survive_the_mending_of_a_mosaic(rng, layout, mending):
    sky = through(layout, 400 + 5000 * spots(rng, 12, 1.2))
    seen = rng.poisson(sky).astype(float)
    seen[40, 70] = 9000
    assert denoised(seen, hot_pixels="keep")[0][40, 70] == 9000
    mended, _ = denoised(seen, hot_pixels=mending, gain=1)
    assert mended[40, 70] == pytest.approx(sky[40, 70], rel=0.3)
    np.testing.assert_allclose(mended[sky > 1000], sky[sky > 1000], rtol=0.15)


def test_a_quiet_channel_beside_noisy_ones_is_not_harmed(scene, rng):
    noisy = scene + rng.normal(0, [3, 10, 25], scene.shape)
    result, _ = denoised(noisy)
    assert all(
        gain(result, noisy, scene, np.s_[..., at]) > least for at, least in enumerate((0, 3, 6))
    )


@pytest.mark.parametrize("factors", [(3, 1, 1), (1, 3, 1), (2, 2, 1)])
def test_noise_that_was_enlarged_is_removed(rng, factors):
    cells = 100 + 200 * spots(rng, 40, 3)
    clean, noisy = (
        zoom(one, factors, order=1)[:SIDE, :SIDE] for one in (cells, rng.normal(cells, 20))
    )
    assert gain(denoised(noisy)[0], noisy, clean) > 5


def test_noise_that_varies_over_the_frame_is_followed(clean, rng):
    noisy = clean + rng.normal(0, 5 + 35 * COLUMNS / SIDE)
    result, report = denoised(noisy)
    assert "place" in report.noise.describe()["varies_with"]
    assert gain(result, denoised(noisy, noise="white")[0], clean) > 0.5


@pytest.mark.parametrize("photons", [0.05, 0.2, 2])
@pytest.mark.parametrize("content", ["flat", "photograph", "spots"])
def test_few_photons_keep_their_flux_and_match_the_best_blur(clean, rng, content, photons):
    intensity = {"flat": 1 + 0 * clean, "photograph": clean, "spots": spots(rng, 30, 2)}[content]
    intensity = photons * intensity / intensity.mean()
    counts = rng.poisson(intensity)
    result, _ = denoised(100 + 3 * counts)
    result = (result - 100) / 3
    assert result.sum() == pytest.approx(counts.sum(), rel=0.005)
    blurs = (gaussian_filter(1.0 * counts, width, axes=(0, 1)) for width in (0.7, 1, 1.5, 2, 3))
    assert (
        gain(result, counts, intensity) > max(gain(blur, counts, intensity) for blur in blurs) - 0.5
    )


@pytest.mark.parametrize("value", [0, -9999])
def test_a_constant_border_and_dead_pixels_below_darkness_take_no_flux_from_counts(
    clean, rng, value
):
    intensity = 500 + clean / 4
    spoiled = (ROWS < 25) | (rng.random(intensity.shape) < 0.002)
    counts = np.where(spoiled, value, 500 + 2 * rng.poisson(clean / 8))
    result, _ = denoised(counts, hot_pixels="keep")
    assert (result[spoiled] == value).all()
    assert result[~spoiled].mean() == pytest.approx(counts[~spoiled].mean(), abs=0.05)
    assert gain(result, counts, intensity, ~spoiled) > 5


@pytest.mark.parametrize("width", [1, 3])
def test_dark_wires_below_the_fitted_zero_of_photons_are_not_erased(rng, width):
    sky = 150 + 100 * ROWS / SIDE
    wires = np.isin(COLUMNS % 32, range(width))
    scene = np.where(wires, 10, sky)
    seen = scene + np.sqrt(np.maximum(scene - 110, 1)) * rng.standard_normal(scene.shape)
    result, report = denoised(seen)
    assert report.noise.describe()["model"].startswith("poisson")
    assert np.abs(result - scene)[wires].max() < 10
    assert report.mended_pixels < 5


def test_read_noise_leaves_no_dark_specks_on_the_ground_of_bright_spots(rng):
    scene = 15 * spots(rng, 6, 6)
    result, report = denoised(rng.normal(rng.poisson(scene), 2))
    assert report.noise.describe()["model"].startswith("poisson")
    assert result[scene < 0.01].min() > -0.7


def test_a_few_bright_cells_on_a_wide_ground_show_the_gain(rng):
    rows, columns = np.indices((384, 384, 1))[:2] % 192 - 100
    seen = 100 + 2.0 * rng.poisson(np.where(np.hypot(rows, columns) < 24, 80, 45))
    assert denoised(seen)[1].noise.describe()["gain"] == [pytest.approx(2, rel=0.3)]


def test_a_border_within_the_range_of_sparse_counts_does_not_hide_their_gain(rng):
    counts = 1600.0 * rng.poisson(0.06, (192, 192, 1))
    counts[147:] = 250
    result, _ = denoised(counts)
    assert gain(result, counts, np.full_like(counts, 96), np.s_[:147]) > 18


def test_a_full_stop_of_one_pixel_stays_and_a_hot_pixel_far_from_the_print_goes(rng):
    page = np.full((SIDE, SIDE, 1), 200.0)
    page[20:30, 20:24] = page[20:30, 38:42] = page[29, 30] = 40
    seen = rng.normal(page, 5)
    seen[90, 90] = 40
    result, _ = denoised(seen)
    assert result[29, 30] < 60
    assert result[90, 90] > 190


def test_a_vanishing_gain_is_white_noise(clean, noisy, plain):
    assert gain(denoised(noisy, gain=1e-200)[0], noisy, clean) > gain(plain, noisy, clean) - 0.1


def test_a_calibrated_camera_is_believed(rng):
    seen = 100 + 2 * rng.poisson(3, (SIDE, SIDE, 1)) + rng.normal(0, 1.5, (SIDE, SIDE, 1))
    _, report = denoised(seen, gain=2, offset=100)
    assert report.noise.describe()["gain"] == [pytest.approx(2)]
    assert report.noise.describe()["floor"] == [pytest.approx(1.5**2 - 2 * 100, abs=0.7)]


@pytest.mark.parametrize(
    "settings", [{"offset": 100}, {"gain": 2, "sigma": 3}, {"gain": 2, "noise": "white"}]
)
def test_settings_that_would_be_ignored_are_refused(settings):
    with pytest.raises(SettingsError, match="gain"):
        DenoiseSettings(**settings)


def test_rounding_keeps_local_means_where_it_must(noisy, plain, rng):
    intensity = 0.2 + 1.5 * COLUMNS / SIDE
    counts = rng.poisson(intensity)
    whole, part = intensity.copy(), intensity[8:, 6:].copy()
    assert dither(whole[None], counts[None])
    assert np.isin(whole, (0, 1, 2)).all()
    assert np.abs((whole - intensity).reshape(8, 16, 8, 16).mean(axis=(1, 3))).max() < 0.02
    dither(part[None], counts[None, 8:, 6:], (0, 8, 6))
    np.testing.assert_array_equal(part, whole[8:, 6:])
    result = plain.copy()
    assert not dither(result[None], noisy[None])
    np.testing.assert_array_equal(result, plain)


@pytest.mark.parametrize(("scale", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e9), (2000, -7)])
def test_counts_follow_any_scale_and_offset(clean, rng, scale, offset):
    counts = rng.poisson(clean / 8).astype(float)
    moved, report = denoised(scale * counts + offset)
    assert np.isfinite(report.noise.describe()["floor"]).all()
    np.testing.assert_allclose((moved - offset) / scale, denoised(counts)[0], atol=0.01)


def test_clipped_floats_stay_in_their_range(clean, rng):
    result, _ = denoised(rng.normal(clean / 100 - 0.5, 0.1).clip(0, 1).astype(np.float32))
    assert 0 <= result.min() < result.max() <= 1


def noiseless(kind, rng):
    if kind == "pixel art":
        return (
            rng.integers(0, 255, (8, 3))[rng.integers(8, size=(32, 32))].repeat(4, 0).repeat(4, 1)
        )
    if kind == "zone plate":
        return np.cos(((ROWS - 64) ** 2 + (COLUMNS - 64) ** 2) / 90)
    page = Image.new("L", (SIDE, SIDE), 255)
    for top in range(0, SIDE, 14):
        ImageDraw.Draw(page).text(
            (0, top), "Sphinx of black quartz, judge"[top % 5 :], 0, ImageFont.load_default(12)
        )
    if kind == "two colours":
        return np.array([(60, 30, 0), (255, 240, 200)])[np.asarray(page.convert("1"), int)]
    return np.asarray(page)[..., None]


@pytest.mark.parametrize("kind", ["pixel art", "zone plate", "text", "two colours"])
def test_pictures_without_noise_are_left_alone_with_no_warning(rng, kind):
    picture = noiseless(kind, rng)
    result, report = denoised(picture)
    np.testing.assert_array_equal(result, picture)
    assert report.noise.describe()["unchanged"] == "no noise was found"
    assert not report.warnings


@pytest.mark.parametrize("border", [-9999, 5000])
def test_a_far_border_does_not_hide_sparse_counts(border, rng, psnr):
    down, across = np.indices((128, 128))
    clean = 3 + 60 * np.exp(-((down - 40) ** 2 + (across - 70) ** 2) / 500)
    noisy = 100.0 * rng.poisson(clean / 100)
    noisy[83:] = border
    assert (
        psnr(denoised(noisy[..., None])[0][:83, :, 0], clean[:83])
        > psnr(noisy[:83], clean[:83]) + 14
    )


def test_a_noisy_picture_enlarged_by_repeating_its_pixels_is_no_drawing(grey, rng, psnr):
    clean, noisy = (one[:64, :64].repeat(3, 0).repeat(3, 1) for one in (grey, rng.normal(grey, 25)))
    assert psnr(denoised(noisy[..., None])[0][..., 0], clean) > psnr(noisy, clean) + 2


def test_the_ground_of_bright_cells_is_not_dithered(rng):
    cells = 9.6 + 200 * spots(rng, 3, 3)
    assert not dither(cells[None], rng.normal(cells, 0.7).round()[None])


def test_a_few_mended_pixels_are_no_reason_to_dither(rng):
    noisy = rng.integers(90, 110, (64, 64, 1)).astype(float)
    mended = noisy.copy()
    noisy[::9, ::9], mended[::9, ::9] = 4000, mended[::9, ::9] + rng.uniform(-0.3, 0.3, (8, 8, 1))
    assert not dither(mended[None], noisy[None])


def test_a_point_target_in_speckle_keeps_its_flux_to_itself(rng):
    noisy = rng.exponential(np.where(COLUMNS < 64, 1.0, 4.0))
    noisy[40, 30] = 600
    result, _ = denoised(noisy)
    assert result[40, 30] == 600
    assert np.median(result[32:48, 22:38]) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("width", [0.45, 0.6])
def test_a_crowd_of_sharp_stars_is_not_taken_for_photons(rng, width):
    points = np.zeros((SIDE, SIDE, 1))
    points[*rng.integers(SIDE, size=(2, 600))] = rng.lognormal(5, 1, (600, 1))
    light = gaussian_filter(points, width, axes=(0, 1))
    result = denoised(rng.normal(100 + light, 5))[0] - 100
    assert np.std(result - light) < 5
    assert result[light > 25].sum() == pytest.approx(light[light > 25].sum(), rel=0.05)
