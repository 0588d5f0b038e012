import numpy as np
import pytest
from skimage.restoration import inpaint_biharmonic

from dictlearn_cli import inpaint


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
