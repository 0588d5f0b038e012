import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.restoration import inpaint_biharmonic

from dictlearn_cli import inpaint
from dictlearn_cli.restore.inpainting.surroundings import boxes_around


@pytest.mark.parametrize("kind", ["grey", "colour"])
def test_scattered_pixels_come_out_better_than_biharmonic(request, rng, psnr, kind):
    clean = request.getfixturevalue(kind)[30:110, 40:140]
    mask = rng.random(clean.shape[:2]) < 0.5
    damaged = clean.copy()
    damaged[mask] = 1e6
    filled = inpaint(damaged, mask)
    peer = inpaint_biharmonic(clean, mask, channel_axis=2 if kind == "colour" else None)
    assert psnr(filled, clean) > psnr(peer, clean) + 0.5
    np.testing.assert_array_equal(filled[~mask], clean[~mask])


@pytest.mark.parametrize("plain", [False, True])
def test_a_hole_larger_than_a_patch_is_filled_inward(cosines, plain):
    ramp = np.add.outer(np.arange(80.0), 2 * np.arange(80))
    damaged = ramp.copy()
    damaged[24:56, 24:56] = np.nan
    assert np.abs(inpaint(damaged, dictionary=cosines if plain else None) - ramp).max() < (
        20 if plain else 6
    )


@pytest.mark.parametrize("plain", [False, True])
def test_stripes_go_on_across_a_scratch(cosines, plain):
    stripes = np.tile(100 + 80 * np.sin(np.arange(60) / 1.5), (60, 1))
    mask = np.zeros(stripes.shape, bool)
    mask[28:31] = True
    filled = inpaint(stripes * ~mask, mask, dictionary=cosines if plain else None)
    assert np.abs(filled - stripes).max() < 20


def test_nan_in_one_channel_leaves_the_others(colour):
    damaged = colour[:40, :40].copy()
    damaged[20, 20, 1] = np.inf
    filled = inpaint(damaged)
    assert np.argwhere(filled != damaged).tolist() == [[20, 20, 1]]
    assert filled[20, 20, 1] == pytest.approx(colour[20, 20, 1], abs=10)


def test_one_known_pixel_fills_all_and_an_empty_mask_nothing():
    mask = np.ones((3, 50), bool)
    mask[1, 7] = False
    np.testing.assert_allclose(inpaint(np.where(mask, 0, 9), mask), 9, rtol=1e-5)
    np.testing.assert_array_equal(inpaint(mask * 5, np.zeros((3, 50))), mask * 5)


@pytest.mark.parametrize(("mask", "words"), [(np.ones((9, 9)), "every pixel"), (np.eye(8), "size")])
def test_refusals(mask, words):
    with pytest.raises(ValueError, match=words):
        inpaint(np.ones((9, 9)), mask)


def test_growing_covers_a_mask_that_is_too_tight(grey):
    clean, damage = grey[:40, :40], np.zeros((40, 40), bool)
    damage[17:22, 5:35] = True
    tight = ndimage.binary_erosion(damage, np.ones((3, 3)))
    filled = inpaint(np.where(damage, 0, clean), tight, grow=1)
    np.testing.assert_array_equal(filled, inpaint(clean, damage))


def test_a_masked_array_brings_its_mask(grey, rng):
    clean, mask = grey[:30, :30], rng.random((30, 30)) < 0.2
    filled = inpaint(np.ma.array(np.where(mask, 1e30, clean), mask=mask))
    assert not np.ma.isMaskedArray(filled)
    np.testing.assert_array_equal(filled, inpaint(clean, mask))


@pytest.mark.parametrize(("value", "nodata"), [(-9999, -9999), (-3.4e38, None), (-3.4e38, -3.4e38)])
def test_nodata_is_no_source_and_stays_unless_asked_for(grey, value, nodata):
    clean, mask = grey[:30, :30].astype("f4"), np.zeros((30, 30), bool)
    damaged, mask[10:14, 8:14] = clean.copy(), True
    damaged[:, :8] = value
    filled = inpaint(damaged, mask, nodata=nodata)
    np.testing.assert_array_equal(filled[~mask], damaged[~mask])
    assert np.abs(filled - clean)[mask].max() < 10
    assert np.abs(inpaint(damaged, nodata=nodata, find="nodata") - clean).max() < 20
    with pytest.warns(UserWarning, match="find nodata"):
        inpaint(damaged, nodata=nodata)


@pytest.mark.parametrize(("scale", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e9)])
def test_units_do_not_matter(grey, rng, scale, offset):
    clean, mask = grey[60:90, 60:90], rng.random((30, 30)) < 0.2
    filled = (inpaint(clean * scale + offset, mask) - offset) / scale
    np.testing.assert_allclose(filled, inpaint(clean, mask), atol=0.1)


@given(st.lists(st.tuples(st.integers(0, 299), st.integers(0, 1499)), max_size=30))
def test_boxes_hold_each_gap_once(gaps):
    missing, counts = np.zeros((300, 1500, 1), bool), np.zeros((300, 1500, 1), np.uint8)
    for gap in gaps:
        missing[gap] = True
    for outer, inner, core in boxes_around(missing):
        counts[inner] += missing[outer][core]
    assert np.array_equal(counts, missing)


def blotches(count=3, side=48):
    mask = np.zeros((count, side, side), bool)
    mask[1, 16:30, 18:32] = True
    return mask


@pytest.mark.parametrize("kind", ["grey", "colour"])
def test_a_blotch_is_filled_from_a_scene_that_drifts_and_fades(request, psnr, kind):
    scene = np.atleast_3d(request.getfixturevalue(kind))[40:120, 40:120]
    film = [ndimage.shift(scene, (1.4 * at, -2 * at, 0)) * (1 - 0.03 * at) for at in range(3)]
    clean, mask = np.array(film)[:, 16:64, 16:64], blotches()
    damaged = np.where(mask[..., None], np.nan, clean)
    alone, together = (inpaint(damaged, axes="TYXC", stack=how) for how in ("planes", "auto"))
    np.testing.assert_array_equal(alone[1], inpaint(damaged[1]))
    np.testing.assert_array_equal(together[~mask], clean[~mask])
    assert psnr(together[mask], clean[mask]) > psnr(alone[mask], clean[mask]) + 8


def test_nothing_leaks_between_unrelated_pages(grey, colour):
    pages = np.array([grey[:48, 60:108], grey[60:108, 40:88], colour[60:108, 60:108, 1]])
    filled = inpaint(pages, blotches(), axes="ZYX")
    np.testing.assert_array_equal(filled[1], inpaint(pages[1], blotches()[1]))


def test_noise_is_not_copied(grey, rng, psnr):
    clean, mask = np.array([grey[:48, 60:108]] * 3), rng.random((3, 48, 48)) < 0.2
    noisy = clean + rng.normal(0, 10, clean.shape)
    alone, together = (inpaint(noisy, mask, axes="TYX", stack=how) for how in ("planes", "auto"))
    assert psnr(together[mask], clean[mask]) > psnr(alone[mask], clean[mask]) - 0.05


def test_a_dropped_frame_lies_between_its_neighbours(grey):
    film = np.array([grey[60:108, 40:88] + 5 * at for at in range(3)])
    damaged = film.copy()
    damaged[1] = np.nan
    np.testing.assert_allclose(inpaint(damaged, axes="TYX"), film)
    damaged[2] = grey[:48, 100:148]
    with pytest.warns(UserWarning, match="holds no data"):
        np.testing.assert_array_equal(inpaint(damaged, axes="TYX"), damaged)
    with pytest.raises(ValueError, match="every pixel"):
        inpaint(np.nan_to_num(damaged), np.isnan(damaged), axes="TYX")


@pytest.mark.parametrize("axes", ["ZYX", "CYX"])
@pytest.mark.parametrize("empty", [-9999, np.nan])
def test_a_plane_with_no_data_stays_and_the_others_are_filled(grey, axes, empty):
    clean, mask = grey[:30, :30], np.zeros((30, 30), bool)
    mask[10:14, 8:14] = True
    damaged = np.array([np.where(mask, 0, clean), np.full(mask.shape, empty)])
    with pytest.warns(UserWarning, match="holds no data"):
        filled = inpaint(damaged, mask, axes=axes, nodata=-9999)
    assert np.abs(filled[0] - clean).max() < 10
    np.testing.assert_array_equal(filled[1], damaged[1])
