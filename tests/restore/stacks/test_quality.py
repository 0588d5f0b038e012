"""Whole stacks through the Python function, against their planes taken alone."""

from functools import partial

import numpy as np
import pytest
from scipy import ndimage

import dictlearn_cli
from dictlearn_cli.restore.stacks.motion import Motion
from dictlearn_cli.restore.stacks.registration import registered, shifted

pytestmark = pytest.mark.filterwarnings("ignore:image")
denoise = partial(dictlearn_cli.denoise, axes="TYX", quality="fast", threads=1)
SIDE = 64


@pytest.fixture(scope="module")
def scene(unseen):
    return unseen.mean(axis=2)


def film(scene, count, speed=(0, 0), corner=(150, 300), side=SIDE):
    grids = (np.indices((side, side)).T + corner + t * np.array(speed) for t in range(count))
    return np.array(
        [ndimage.map_coordinates(scene, grid.T, order=3, prefilter=False) for grid in grids]
    )


def lead(clean, noisy, **settings):
    """The decibels by which each plane is better than when it is denoised alone."""
    results = denoise(noisy, **settings), denoise(noisy, stack="planes", **settings)
    together, alone = (((one - clean) ** 2).reshape(len(clean), -1).mean(1) for one in results)
    return 10 * np.log10(alone / together)


def blob(row, column, width):
    rows, columns = np.indices((SIDE, SIDE))
    return np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * width**2))


def test_a_slow_drift_is_found_to_a_fraction_of_a_pixel(scene, rng):
    noisy = film(scene / 15, 10, (0.2, -0.35)) + rng.normal(size=(10, SIDE, SIDE))
    path = Motion(noisy.astype(np.float32), np.ones(64)).path(0, 10)
    assert path - path.mean(0) == pytest.approx(
        np.outer(np.arange(10) - 4.5, (-0.2, 0.35)), abs=0.15
    )


@pytest.mark.parametrize("shape", [(8, 9), (20, 36)])
def test_registration_is_undone_exactly(rng, shape):
    planes, path = rng.normal(size=(3, *shape)).astype(np.float32), rng.normal(0, 5, (3, 2))
    again = shifted(registered(planes, path), path)[:, : shape[0], : shape[1]]
    assert again == pytest.approx(planes, abs=1e-5)


@pytest.mark.parametrize(
    ("speed", "quality", "least"),
    [((0, 0), "draft", 4), ((0.1, 0.2), "fast", 3), ((1, 2.5), "best", 2), ((2, 11), "fast", 0.3)],
)
def test_motion_and_bleaching(scene, rng, speed, quality, least):
    clean = film(scene, 8, speed) * np.exp(-np.arange(8) / 30)[:, None, None]
    leads = lead(clean, rng.normal(clean, 20), sigma=20, quality=quality)
    assert leads.mean() > least and leads.min() > 0


def test_nothing_passes_a_cut_and_each_scene_has_its_own_level(scene, rng):
    clean = np.concatenate([film(scene, 5), film(scene, 5, corner=(300, 500))])
    noisy = rng.normal(clean, np.repeat([10, 20], 5)[:, None, None])
    assert lead(clean, noisy).min() > 1.5
    other = np.concatenate([noisy[:5], noisy[5:, ::-1]])
    assert denoise(other, sigma=15)[:5] == pytest.approx(denoise(noisy, sigma=15)[:5], abs=0.01)


def test_unrelated_pages_are_denoised_as_pictures(scene, rng):
    pages = [film(scene, 1, corner=(150 + 70 * page, 200 + 90 * page))[0] for page in range(4)]
    noisy = rng.normal(pages, np.array([5, 10, 20, 10])[:, None, None])
    assert np.array_equal(denoise(noisy), [denoise(page, axes=None) for page in noisy])


@pytest.mark.parametrize("kernel", ["repeated", "averaged"])
def test_planes_that_share_their_noise_do_no_worse(scene, rng, kernel):
    clean, noise = film(scene, 8), rng.normal(0, 20, (10, SIDE, SIDE))
    noise = noise[:4].repeat(2, 0) if kernel == "repeated" else (noise[:8] + noise[1:9]) / 2**0.5
    assert lead(clean, clean + noise, sigma=20).mean() > -0.05


def test_a_fixed_pattern_is_noise_and_not_the_scene(scene, rng):
    clean = film(scene, 8)
    assert lead(clean, rng.normal(clean, 15) + rng.normal(0, 10, (SIDE, SIDE))).min() > 1


def test_pages_of_print_are_unrelated_though_their_lines_agree(rng):
    lines = np.arange(96)[:, None] % 12 < 7
    pages = 10.0 * lines * (rng.random((4, 32, 32)) < 0.5).repeat(3, 1).repeat(3, 2)
    motion = Motion(rng.normal(pages).astype(np.float32), np.ones(64))
    assert not any(link.related for link in motion.links)


def test_a_spike_keeps_its_height_and_has_no_echo(scene, rng):
    quiet, spike = rng.normal(film(scene, 12), 20), blob(30, 30, 3)
    lively = quiet.copy()
    lively[6] += 80 * spike
    heights = np.tensordot(denoise(lively, sigma=20) - denoise(quiet, sigma=20), spike)
    heights /= 80 * np.sum(spike**2)
    assert heights[6] == pytest.approx(1, abs=0.15)
    assert np.abs(np.delete(heights, 6)).max() < 0.05


def test_dim_spots_and_frames_keep_their_flux(rng):
    spots = sum(4 * blob(row, column, 1.3) for row in (12, 32, 52) for column in (12, 32, 52))
    noisy = rng.poisson(np.broadcast_to(3 + spots, (16, SIDE, SIDE)))
    result = denoise(noisy)
    flux = [np.sum(one[:, spots > 0.02] - 3) for one in (result, noisy)]
    assert flux[0] / flux[1] > 0.95
    assert result.mean(axis=(1, 2)) == pytest.approx(noisy.mean(axis=(1, 2)), rel=0.002)


def test_less_than_a_photon_a_pixel(scene, rng):
    clean = film(scene, 16) / 250
    noisy = rng.poisson(clean)
    assert lead(clean, noisy, gain=1, offset=0).mean() > 2


def test_a_moving_scene_at_a_tenth_of_a_photon_is_near_the_best_blur(scene, rng):
    clean = film(scene, 12, (0.5, 1.5))
    clean *= 0.1 / clean.mean()
    noisy = rng.poisson(clean).astype(float)
    widths = [(along, across, across) for along in (1, 2, 4) for across in (1.5, 2.5, 4)]
    best = min(np.std(ndimage.gaussian_filter(noisy, one) - clean) for one in widths)
    assert np.std(denoise(noisy) - clean) < 1.15 * best


def test_no_seam_shows_between_windows(scene, rng):
    clean = film(scene, 44, side=48)
    errors = denoise(rng.normal(clean, 20), sigma=20, quality="draft") - clean
    fine = np.diff(errors, axis=2).reshape(len(errors), -1)
    # At a hard change of windows, the errors of two planes would share little but their bias.
    assert np.diag(np.corrcoef(fine), 1)[18:25].min() > 0.8


def test_time_and_depth_together_beat_either(scene, rng):
    clean = np.broadcast_to(film(scene, 4, (0, 0.3), side=40), (4, 4, 40, 40))
    noisy = rng.normal(clean, 20)
    both = np.std(denoise(noisy, sigma=20, axes="TZYX") - clean)
    assert all(
        both < 0.85 * np.std(denoise(noisy, sigma=20, axes=one) - clean) for one in ("TCYX", "CZYX")
    )


def test_faint_fixed_defects_are_found_from_all_planes(scene, rng):
    clean = ndimage.gaussian_filter(film(scene, 12), (0, 4, 4))
    noisy = rng.normal(clean, 10)
    noisy[:, 20, 21] += 50
    noisy[5, 40, 41] += 200
    kept, mended = denoise(noisy, sigma=10, hot_pixels="keep"), denoise(noisy, sigma=10)
    assert np.array_equal(kept[:, 20, 21], noisy[:, 20, 21])
    assert abs(mended - clean)[:, 20, 21].mean() < 5
    assert mended[5, 40, 41] == noisy[5, 40, 41]  # It does not stay hot, so it is an event.
    striped = rng.normal(clean, 10) + rng.normal(0, 2, SIDE)
    left = (denoise(striped, sigma=10) - clean).mean(axis=(0, 1))
    assert np.diff(left).std() < 0.25 * 2 * 2**0.5


def test_pulses_along_the_scan_line_are_not_taken_for_fibres(scene, rng):
    photons = film(scene, 10) / 80
    pulses = rng.gamma(2 * rng.poisson(photons), 0.5)
    noisy, clean = (one + 0.25 * np.roll(one, 1, axis=2) for one in (pulses, photons))
    blurs = (ndimage.gaussian_filter(noisy, (1, across, across)) for across in (1, 1.5, 2.5))
    assert np.std(denoise(noisy) - clean) < 0.9 * min(np.std(blur - clean) for blur in blurs)


def test_a_raw_movie_loses_its_hot_pixel_and_keeps_its_star(rng):
    clean = (100 + 900 * blob(20, 20, 0.8)) * np.tile([[0.5, 1], [1, 0.4]], (SIDE // 2,) * 2)
    noisy = rng.normal(clean, 5, (4, SIDE, SIDE))
    noisy[:, 40, 41] += 300
    result = denoise(noisy, quality="draft")
    assert abs(result - clean)[:, [20, 40], [20, 41]].max() < 20
