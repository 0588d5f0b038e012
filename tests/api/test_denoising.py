from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import dictlearn_cli

denoise = partial(dictlearn_cli.denoise, quality="draft", sigma=10)


@pytest.fixture
def stack(grey, rng):
    """TCYX."""
    return rng.normal(np.broadcast_to([grey[:24, :32], grey[50:74, :32]], (4, 2, 24, 32)), 10)


@pytest.mark.parametrize("axes", ["TYXC", "CTYX", "YXCT", "XCTY"])
def test_the_order_of_the_axes_changes_nothing(stack, axes):
    order = ["TCYX".index(axis) for axis in axes]
    expected = denoise(stack, axes="TCYX", threads=1).transpose(order)
    assert np.array_equal(denoise(stack.transpose(order), axes=axes.lower(), threads=3), expected)


@settings(max_examples=15)
@given(st.integers(1, 27), st.integers(1, 30), st.integers(1, 30), st.sampled_from([1, 3]))
@pytest.mark.filterwarnings("ignore:image")
def test_any_stack_keeps_its_shape_and_gets_no_noisier(count, height, width, samples):
    noisy = np.random.default_rng(0).normal(100, 10, (count, height, width, samples))
    result = denoise(noisy, axes="ZYXS", quality="fast")
    assert result.shape == noisy.shape and np.std(result) <= np.std(noisy) + 1e-3


def test_every_way_to_mark_invalid_pixels_gives_the_same(stack):
    gaps = np.zeros(stack.shape, bool)
    gaps[..., 5:9, :20] = True
    expected = denoise(np.where(gaps, np.nan, stack), axes="TCYX")
    assert np.array_equal(np.isnan(expected), gaps)
    marked = np.where(gaps, -9999, stack)
    masked = denoise(np.ma.array(marked, mask=gaps), axes="TCYX")
    assert np.array_equal(masked.mask, gaps)
    ways = {"nodata": -9999}, {"mask": gaps}, {"mask": gaps[:, 0]}, {"mask": gaps[0, 0]}
    for result in masked.data, *(denoise(marked, axes="TCYX", **way) for way in ways):
        assert result == pytest.approx(np.where(gaps, -9999, expected), abs=1e-3)


def test_a_stack_without_axes_is_read_as_channels_with_a_warning(stack):
    with pytest.warns(UserWarning, match='read as 32 channels.*axes="TYX"'):
        result = denoise(stack[:, 0])
    assert np.array_equal(result, denoise(stack[:, 0], axes="YXC"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "or axes such as"),
        ({"axes": "TYX"}, "one axis for each of TYX"),
        ({"axes": "TTYX"}, "one letter per axis"),
        ({"axes": "TCYX", "mask": np.zeros((5, 5))}, "the mask has the shape"),
        ({"axes": "TCYX", "stack": "volumes"}, "one of auto, planes"),
    ],
)
def test_refusals(stack, given, message):
    with pytest.raises(ValueError, match=message):
        denoise(stack, **given)


def test_a_pillow_image_with_a_palette_is_its_colours(colour):
    picture = Image.fromarray(colour[:32, :32].astype(np.uint8)).quantize(64)
    assert np.array_equal(denoise(picture), denoise(np.asarray(picture.convert("RGB"))))


def test_a_loaded_dictionary_keeps_the_shape_of_its_patches(dictlearn, folder, picture):
    noisy = picture("a.png", (40, 40), sigma=10)
    dictlearn("train", "a.png", "--patch-size", "2x8", "--atoms", 16, "--steps", 5, "-o", "d.h5")
    loaded = dictlearn_cli.load_dictionary("d.h5")
    assert np.array_equal(denoise(noisy, dictionary=loaded), denoise(noisy, dictionary="d.h5"))


def test_an_image_with_no_valid_pixel_is_said_to_have_none():
    with pytest.warns(UserWarning, match="no valid pixel"):
        assert np.isnan(denoise(np.full((24, 24), np.nan))).all()
