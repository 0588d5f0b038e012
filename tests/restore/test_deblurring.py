import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize, signal
from skimage.restoration import richardson_lucy, wiener

from dictlearn_cli import deblur
from dictlearn_cli.arrays import tiles
from dictlearn_cli.restore.deblurring import splitting
from dictlearn_cli.restore.deblurring.blur import Blur
from dictlearn_cli.restore.deblurring.data_step import Observation, data_step

LINE = np.exp(-(np.arange(-6, 7) ** 2) / (2 * 1.5**2))
GAUSSIAN = np.outer(LINE, LINE) / LINE.sum() ** 2
# It is not its own mirror image, so it tells convolution from correlation.
HOOK = np.pad(np.array([[3, 2, 2, 1, 1], *[[0, 0, 0, 0, 1]] * 4]), 1) / 13


def blurred(clean, psf, rng, sigma=2):
    psf = psf.reshape(psf.shape + (1,) * (clean.ndim - psf.ndim))
    return ndimage.convolve(clean, psf) + rng.normal(0, sigma, clean.shape)


@given(st.integers(1, 20), st.integers(1, 20), st.integers(0, 3))
def test_the_operator_is_convolution_and_has_its_adjoint(height, width, reach):
    rng = np.random.default_rng(0)
    psf, picture = rng.random((2 * reach + 1, 3)), rng.random((height, width, 1))
    blur, sharp = Blur(psf[..., None], picture.shape), rng.random((height + 2 * reach, width + 2))
    expected = signal.convolve2d(sharp, psf, "valid")
    np.testing.assert_allclose(blur.apply(sharp[..., None])[..., 0], expected, atol=1e-4)
    expected = signal.correlate2d(picture[..., 0], psf, "full")
    np.testing.assert_allclose(blur.adjoint(picture)[..., 0], expected, atol=1e-4)


def test_the_data_step_solves_its_bounded_least_squares(rng):
    blur = Blur(HOOK[1:-1, 1:-1, None], (6, 8, 1))
    start, picture = rng.random((10, 12, 1)), rng.random((6, 8, 1))
    weights, floor = 1.0 * (rng.random(picture.shape) < 0.9), np.full(start.shape, 0.2)
    penalties = 10 ** rng.uniform(-3, -1, start.shape)
    rows = np.array([blur.apply(one.reshape(start.shape)).ravel() for one in np.eye(start.size)]).T
    matrix = np.vstack([rows * weights.reshape(-1, 1), np.diag(penalties.ravel() ** 0.5)])
    target = np.r_[(weights * picture).ravel(), (penalties**0.5 * start).ravel()]
    best = optimize.lsq_linear(matrix, target, (0.2, np.inf), "bvls")
    found = data_step(Observation(blur, picture, weights, picture > 1), start, penalties, floor)
    assert found.min() == 0.2
    assert np.sum((matrix @ found.ravel() - target) ** 2) / 2 < 1.01 * best.cost


@pytest.mark.parametrize("psf", [GAUSSIAN, HOOK], ids=["gaussian", "hook"])
def test_it_beats_the_best_wiener_filter(grey, rng, psnr, psf):
    inside, damaged = np.s_[30:110, 30:110], blurred(grey, psf, rng)
    # The filter has an advantage: it sees the picture beyond the crop.
    peers = (wiener(damaged, psf, b, clip=False)[inside] for b in np.geomspace(1e-4, 1, 13))
    peer = max(psnr(one, grey[inside]) for one in peers)
    assert psnr(deblur(damaged[inside], psf), grey[inside]) > peer + 0.5


def test_stars_stay_single_keep_their_flux_and_have_no_moat(rng):
    places, scene = {(15, 17): 4e3, (16, 47): 3e4, (46, 15): 2e5, (48, 46): 1e6}, np.zeros((64, 64))
    scene[*np.transpose(list(places))] = list(places.values())
    light = deblur(rng.poisson(900 + ndimage.convolve(scene, GAUSSIAN)), GAUSSIAN) - 900
    for place, flux in places.items():
        radius = np.hypot(*(np.indices(scene.shape) - np.reshape(place, (2, 1, 1)))).round()
        assert light[radius < 8].sum() == pytest.approx(flux, abs=500 + flux / 100)
        assert min(light[radius == ring].mean() for ring in range(2, 12)) > -30
        assert ndimage.label((light > light[place] / 10) & (radius < 12))[1] == 1
        assert light[place] > 2 * flux * GAUSSIAN.max()


def test_a_faint_filament_between_bright_ones_is_not_taken_for_their_ground(rng):
    across = np.arange(56) + 0.3 * np.arange(56)[:, None]
    scene = 40 + np.where(across % 18 < 9, 3e4, 6e3) * np.exp(-((across % 9 - 4.5) ** 2))
    counts = rng.poisson(ndimage.convolve(scene, GAUSSIAN))
    assert (deblur(counts, GAUSSIAN, gain=1, offset=0) - scene)[
        8:-8, 8:-8
    ].std() < 0.15 * scene.std()


def test_a_bright_spot_in_a_corner_leaves_the_rest_alone(grey, rng, psnr):
    clean, far = grey[30:110, 40:120] + 20.0, np.s_[30:, 30:]
    clean[4:10, 4:10] = 60000
    damaged = blurred(clean, GAUSSIAN, rng)
    assert psnr(deblur(damaged, GAUSSIAN)[far], clean[far]) > psnr(damaged[far], clean[far]) + 2


def test_a_sharp_star_is_no_hot_pixel(rng):
    psf, scene = np.outer([1, 12, 1], [1, 12, 1]) / 196, np.full((40, 40), 100.0)
    scene[20, 20] = 5000
    assert deblur(blurred(scene, psf, rng), psf, sigma=2)[20, 20] == pytest.approx(5000, rel=0.02)


def test_a_bead_gets_back_the_light_that_left_its_volume(rng):
    z, y, x = np.ogrid[-4:4, -8:8, -8:8]
    psf = np.exp(-(y * y + x * x) / (2 + z * z)) / (2 + z * z)
    psf, scene = psf / psf.sum(), np.zeros(psf.shape)
    scene[2, 7:9, 5:7] = 1e4
    light = signal.convolve(scene, psf)[4:12, 8:24, 8:24].clip(0)
    assert light.sum() < 0.9 * scene.sum()
    sharp = deblur(rng.poisson(light + 5), psf, gain=1)
    assert (sharp - 5).sum() == pytest.approx(scene.sum(), rel=0.05)


@pytest.mark.parametrize("kind", ["grey", "colour"])
def test_real_borders_do_not_ring_and_flux_is_kept(request, rng, psnr, kind):
    whole, inside = request.getfixturevalue(kind), np.s_[40:104, 50:121]
    clean, damaged = whole[inside], blurred(whole, GAUSSIAN, rng)[inside]
    sharp = deblur(damaged, "gaussian:1.5")
    for rim in np.s_[:4], np.s_[-4:], np.s_[:, :4], np.s_[:, -4:]:
        assert psnr(sharp[rim], clean[rim]) > psnr(damaged[rim], clean[rim])
    assert psnr(sharp, clean) > psnr(damaged, clean) + 2.5
    assert sharp.mean() == pytest.approx(clean.mean(), rel=0.003)


def test_counts_keep_their_flux_and_beat_richardson_lucy(rng):
    rows, columns = np.indices((80, 80))
    clean = 1 + 60.0 * (np.hypot(rows - 30, columns - 35) < 14) + 40 * (abs(rows - 62) < 3)
    counts = rng.poisson(ndimage.convolve(clean, GAUSSIAN))
    sharp, padded = deblur(counts, GAUSSIAN), np.pad(counts, 20, "symmetric").astype(float)
    peers = (
        richardson_lucy(padded, GAUSSIAN, n, clip=False)[20:-20, 20:-20] for n in (2, 4, 8, 16)
    )
    assert np.std(sharp - clean) < 0.8 * min(np.std(peer - clean) for peer in peers)
    assert sharp.min() >= 0
    assert sharp.sum() == pytest.approx(counts.sum(), rel=0.005)


def test_a_volume_is_sharpened_along_its_depth(rng, psnr):
    z, y, x = np.indices((16, 32, 32))
    clean = 40 + 150.0 * (np.sqrt(4 * (z - 8) ** 2 + (y - 14) ** 2 + (x - 17) ** 2) < 9)
    psf = LINE[:, None, None] / LINE.sum() * np.outer([1, 2, 1], [1, 2, 1]) / 16
    damaged = blurred(clean, psf, rng)
    sharp = deblur(damaged, psf)
    assert psnr(sharp, clean) > psnr(damaged, clean) + 6
    turned = deblur(damaged.transpose(1, 2, 0), psf, axes="YXZ", threads=2)
    np.testing.assert_array_equal(turned.transpose(2, 0, 1), sharp)


def test_tiles_leave_no_seam(grey, rng, monkeypatch):
    damaged = blurred(np.tile(grey[60:100], 2), GAUSSIAN, rng)
    whole = deblur(damaged, GAUSSIAN)
    monkeypatch.setattr(splitting, "tiles", lambda shape, margin: tiles.tiles(shape, 200, margin))
    assert 0 < np.abs(deblur(damaged, GAUSSIAN) - whole)[6:-6, 190:210].mean() < 0.3


def test_invalid_pixels_affect_nothing_and_stay(grey, rng, psnr):
    clean, mask = grey[30:94, 40:104], np.zeros((64, 64), bool)
    mask[:, :7] = mask[30:34, 30:36] = True
    damaged = blurred(grey, GAUSSIAN, rng)[30:94, 40:104]
    first = deblur(np.where(mask, np.nan, damaged), GAUSSIAN)
    second = deblur(np.where(mask, -9999, damaged), GAUSSIAN, nodata=-9999)
    third = deblur(np.ma.array(damaged, mask=mask), GAUSSIAN)
    assert np.isnan(first[mask]).all() and (second[mask] == -9999).all()
    assert np.array_equal(third.mask, mask)
    for other in second, third.data:
        np.testing.assert_array_equal(other[~mask], first[~mask])
    assert psnr(first[~mask], clean[~mask]) > psnr(damaged[~mask], clean[~mask]) + 2


@pytest.mark.parametrize(("scale", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e9)])
def test_units_do_not_matter(grey, rng, scale, offset):
    damaged = blurred(grey[30:78, 40:88], GAUSSIAN, rng) + 100
    sharp = (deblur(damaged * scale + offset, GAUSSIAN) - offset) / scale
    np.testing.assert_allclose(sharp, deblur(damaged, GAUSSIAN), atol=0.2)


@pytest.mark.parametrize("rounded", [False, True])
def test_a_picture_without_noise(grey, rng, psnr, rounded):
    clean, damaged = grey[30:94, 40:104], blurred(grey, GAUSSIAN, rng, 0)[30:94, 40:104]
    sharp = deblur(damaged.round() if rounded else damaged, GAUSSIAN)
    assert psnr(sharp, clean) > psnr(damaged, clean) + 4


@pytest.mark.filterwarnings("ignore:.*unsure")
@pytest.mark.parametrize("shape", [(3, 3), (1, 40), (20, 20, 2)])
def test_small_and_constant_pictures(rng, shape):
    np.testing.assert_array_equal(deblur(np.full(shape, 7), [[1, 2, 1]]), 7)
    assert abs(deblur(rng.normal(100, 1, shape), [[1, 2, 1]]) - 100).max() < 10


@pytest.mark.parametrize(
    ("psf", "words"),
    [
        (np.zeros((3, 3)), "empty"),
        (np.zeros((0, 3)), "empty"),
        (-np.ones((3, 3)), "empty"),
        ([[1, np.nan]], "NaN"),
        (np.ones((21, 3)), "21x3 pixels, which is larger than the image's 20x20"),
        ("gaussian:9", "larger"),
        (np.ones((3, 3, 3)), "not a stack"),
        (np.ones(3), "shape"),
        ("gaussian:0", "above 0"),
        ("disk:1,2", "disk:RADIUS"),
        ("gauss:2", "does not exist"),
    ],
)
def test_refusals(psf, words):
    with pytest.raises(ValueError, match=words):
        deblur(np.ones((20, 20)), psf)


@pytest.mark.filterwarnings("ignore:.*unsure")
def test_clipped_highlights_do_not_ring(colour, rng, psnr):
    bright, inside = 1.6 * colour, np.s_[40:104, 60:124]
    clean, damaged = (x[inside].clip(0, 255) for x in (bright, blurred(bright, HOOK, rng)))
    assert np.mean(damaged == 255) > 0.2
    assert psnr(deblur(damaged, HOOK).clip(0, 255), clean) > psnr(damaged, clean) + 5


def test_amplified_noise_does_not_become_texture(rng):
    ramp = np.tile(128 + 100 * np.sin(np.arange(128) * np.pi / 64), (128, 1))
    assert np.std(deblur(rng.normal(ramp, 8), "disk:4") - ramp) < 3
