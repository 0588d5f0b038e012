import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dictlearn_cli.compute.matrices import correlate, multiply
from dictlearn_cli.compute.products import ROWS, WIDTH


@given(st.integers(ROWS, 14), st.integers(ROWS, 14), st.integers(1, 150))
def test_both_products_are_numpys_whatever_lies_past_the_rows(height, width, length):
    rng = np.random.default_rng(length)
    left, right = (np.full((n, length + WIDTH), np.nan, np.float32) for n in (height, width))
    matrix = rng.standard_normal((height, width + 1), np.float32)[:, 1:]
    x, y = left[:, :length], right[:, :length]
    y[...] = rng.standard_normal(y.shape)
    multiply(matrix, right, length, left)
    np.testing.assert_allclose(x, matrix @ y, atol=1e-4)
    correlate(left, right, length, matrix)
    np.testing.assert_allclose(matrix, x @ y.T, atol=1e-3, rtol=1e-5)
