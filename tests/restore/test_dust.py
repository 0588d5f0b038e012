import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from dictlearn_cli import inpaint
from dictlearn_cli.arrays.image import Pixels
from dictlearn_cli.restore.inpainting import dust


def found_in(picture, sensitivity=0.5, brightness=None):
    picture = np.atleast_3d(picture)
    return dust.find_dust(picture, np.isnan(picture), sensitivity, 1, brightness)[..., 0]


@pytest.fixture
def old_print(grey, rng):
    """A faded, grainy print with a soft crack and faint specks; and the core of that damage."""
    cover, rows = np.zeros(grey.shape), np.arange(10, 150)
    columns = (120 + 0.3 * rows + np.cumsum(rng.normal(0, 0.7, len(rows)))).astype(int)
    cover[rows, columns] = cover[rows, columns + 1] = rng.uniform(0.4, 1, len(rows))
    for row, column in rng.integers(5, np.subtract(grey.shape, 5), (25, 2)):
        cover[row : row + 2, column : column + 2] = 0.6
    soft, faded = ndimage.gaussian_filter(cover, 0.6), 30 + 0.5 * ndimage.gaussian_filter(grey, 1)
    return faded + soft * (240 - faded) + rng.normal(0, 3, grey.shape), cover > 0


def test_soft_damage_is_found_under_grain_and_sensitivity_finds_more(old_print):
    scan, truth = old_print
    few, usual, many = (found_in(scan, sensitivity) for sensitivity in (0, 0.5, 1))
    assert usual[truth].mean() > 0.7
    assert usual[~ndimage.binary_dilation(truth, iterations=3)].mean() < 0.005
    assert few.sum() < usual.sum() < many.sum() and not (few & ~usual).any()


def test_a_face_and_lettering_are_spared(colour):
    picture = Image.fromarray(colour.astype(np.uint8))
    ImageDraw.Draw(picture).text(
        (8, 135), "Lisbon, 12 April 1931.", "white", ImageFont.load_default(15)
    )
    assert found_in(np.asarray(picture, float)).mean() < 0.002


def test_a_scan_of_high_resolution_is_searched_at_smaller_sizes_too(old_print, monkeypatch):
    scan, truth = (one[:96, 90:186].repeat(6, axis=0).repeat(6, axis=1) for one in old_print)
    monkeypatch.setattr(dust, "_SMALLEST_SIDE", 100)
    assert found_in(ndimage.gaussian_filter(scan, 3))[truth].mean() > 0.6


def test_tiles_leave_no_seam(old_print, monkeypatch):
    scan = np.tile(old_print[0][:64], 2)
    whole = found_in(scan)
    monkeypatch.setattr(dust, "_SIDE", 100)
    assert whole.any() and (found_in(scan) != whole).sum() < 0.05 * whole.sum()


def test_regions_share_the_range_of_the_whole_plane():
    regions = [
        np.array(values, float).reshape(1, 1, -1, 1) for values in ([5, 6], [np.nan], [9, 25])
    ]
    brightness = dust.brightness_range(map(Pixels, regions))
    np.testing.assert_allclose(brightness.apply(np.array([5, 10, 25])), [0, 0.25, 1])


@settings(max_examples=20)
@given(st.integers(1, 20), st.integers(1, 20), st.floats(0, 1))
def test_a_flat_picture_of_any_size_with_gaps_has_no_dust(height, width, share):
    gaps = np.random.default_rng(0).random((height, width)) < share
    found = found_in(np.where(gaps, np.nan, 7.0))
    assert found.shape == gaps.shape and not found.any()


def test_sensitivity_without_dust_is_refused(grey):
    with pytest.raises(ValueError, match="find dust"):
        inpaint(grey, sensitivity=0.9)


@pytest.mark.parametrize(("specks", "cable_is_marked"), [(2, False), (60, True)])
def test_a_long_mark_needs_other_signs_of_damage(monkeypatch, specks, cable_is_marked):
    odds = np.full((600, 600), -9.0)
    odds[:, 300:310] = odds[5 : 5 + 9 * specks : 9, 20:23] = 9
    monkeypatch.setattr(dust, "_log_odds", lambda grey, threads: odds[..., None])
    found = found_in(np.indices(odds.shape)[0] / 1)
    assert found[5, 20:23].all() and found[:, 300:310].any() == cable_is_marked
