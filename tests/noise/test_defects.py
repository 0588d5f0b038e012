import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from dictlearn_cli.noise.cfa import detect_cfa, join_cfa, split_cfa
from dictlearn_cli.noise.defects import defective_pixels, sure_defects
from dictlearn_cli.noise.sample import Sample
from dictlearn_cli.noise.validity import constant_regions, empty_ground


def looks_raw(plane):
    sample = Sample.of(plane[None, ..., None])
    bayer, layout = detect_cfa(sample)
    return bayer or layout is not None


@pytest.mark.parametrize("side", [16, 24, 32, 48, 128])
def test_neither_chance_nor_stripes_make_a_cfa(rng, side):
    for _ in range(20):
        assert not looks_raw(
            rng.normal(size=(side, side)) + rng.normal(0, 2, side) + rng.normal(0, 2, (side, 1))
        )


@pytest.mark.parametrize(("side", "strength"), [(32, 3), (256, 0.2)])
def test_a_cfa_is_seen_even_when_faint(rng, side, strength):
    pattern = np.tile([[0, strength], [strength, -0.3 * strength]], (side // 2,) * 2)
    assert looks_raw(pattern + rng.normal(size=pattern.shape))


@given(st.integers(2, 9), st.integers(2, 9))
def test_joining_a_split_cfa_gives_it_back(height, width):
    mosaic = np.arange(height * width).reshape(height, width, 1)
    join_cfa(split_cfa(mosaic), joined := np.zeros_like(mosaic))
    np.testing.assert_array_equal(joined, mosaic)


def test_defective_pixels_are_found_in_pairs_and_corners_but_not_in_lines(rng):
    image, hot = rng.normal(size=(64, 64, 1)), np.zeros((64, 64, 1), bool)
    hot[0, 0] = hot[63, 30] = hot[20, 20:22] = True
    image[hot] += 50
    image[40] += 50
    np.testing.assert_array_equal(defective_pixels(image), hot)


@pytest.mark.parametrize(("lit", "are_defects"), [(128, True), (40, False)])
def test_lone_pixels_that_gather_are_photons(rng, lit, are_defects):
    image = rng.normal(size=(128, 128, 1))
    image[2:lit:4, 2::8] += 40
    lone = defective_pixels(image)
    assert (sure_defects(image, lone)[lone] == are_defects).all()


def test_a_constant_border_is_found_into_its_corners(rng):
    border = np.abs(np.mgrid[-24:24, -24:24]).sum(axis=0)[..., None] > 30
    np.testing.assert_array_equal(
        constant_regions(np.where(border, 7, rng.normal(size=border.shape))), border
    )


def test_a_cfa_is_seen_in_a_few_lights_on_a_dark_background(rng):
    rows, columns = np.indices((256, 256))
    light = sum(np.exp(-((rows - y) ** 2 + (columns - y) ** 2) / 50) for y in (40, 120, 200))
    assert looks_raw(rng.normal(20 * light * np.where((rows + columns) % 2, 1, 0.5)))
    assert not looks_raw(rng.normal(20 * light))


def test_the_ends_of_fine_lines_are_no_sure_defects(rng):
    plane = rng.normal(size=(96, 96, 1))
    for step in range(3):
        plane[4 + step :: 12, 4 + step :: 12] += 40
    plane[10, 10 + 24] += 400
    defective = defective_pixels(plane)
    assert defective.sum() > 100
    assert np.argwhere(sure_defects(plane, defective)).tolist() == [[10, 34, 0]]


def test_the_trace_that_demosaicing_leaves_is_no_cfa(rng):
    rows, columns = np.indices((128, 128))
    shade = 100 * np.sin(rows / 20) + gaussian_filter(rng.normal(0, 10, rows.shape), 0.8)
    assert not looks_raw(shade + 0.5 * (-1) ** (rows + columns))
    assert looks_raw(shade + 10 * (-1) ** (rows + columns))


def test_a_few_strong_defects_do_not_make_noise_suspect(rng):
    plane, hot = rng.normal(size=(128, 128, 1)), np.zeros((128, 128, 1), bool)
    hot[5::20, 5::20] = True
    plane[hot] += 100
    np.testing.assert_array_equal(sure_defects(plane, defective_pixels(plane)), hot)


def test_the_ground_between_sparse_counts_is_told_from_a_black_border(rng):
    sparse, bordered = rng.poisson(0.03, (64, 64, 1)), rng.normal(100, 5, (64, 64, 1))
    bordered[:20] = 0
    assert empty_ground(sparse, constant_regions(sparse)).mean() > 0.9
    assert not empty_ground(bordered, constant_regions(bordered)).any()


@pytest.mark.parametrize(("ground", "are_defects"), [(1, True), (0, False)])
def test_lone_pixels_on_an_empty_ground_are_the_noise_itself(rng, ground, are_defects):
    image = rng.normal(0, ground, (128, 128, 1)) + 12 * (rng.random((128, 128, 1)) < 0.007)
    assert sure_defects(image, defective_pixels(image)).any() == are_defects


def test_the_sample_leaves_out_hot_pixels_even_if_every_cell_has_one(rng):
    plane = rng.normal(size=(1, 96, 96, 1))
    plane[:, 3::14, 5::14] = 300
    sample = Sample.of(plane)
    assert sample.scale * sample.blocks().blocks.pixels.std() == pytest.approx(1, rel=0.05)
