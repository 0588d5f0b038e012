import numpy as np
import pytest

from dictlearn_cli.noise.validity import constant_regions


@pytest.mark.parametrize(
    ("height", "width", "found"),
    [(6, 6, True), (5, 31, False), (31, 5, False), (1, 32, True), (32, 1, True), (3, 40, True)],
)
@pytest.mark.parametrize("corner", [0, 3])
def test_exactly_the_constant_squares_and_lines_are_found(rng, height, width, found, corner):
    pixels, expected = rng.random((2, 43, 43, 2)), np.zeros((2, 43, 43, 2), bool)
    area = np.s_[1, corner : corner + height, corner : corner + width, 1]
    pixels[area], expected[area] = 7, found
    np.testing.assert_array_equal(constant_regions(pixels), expected)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 5, 3), (5, 31, 1), (0, 4, 1)])
def test_a_picture_too_small_for_either_has_none(shape):
    np.testing.assert_array_equal(constant_regions(np.ones(shape)), np.zeros(shape, bool))
