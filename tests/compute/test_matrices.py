import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dictlearn_cli.compute.matrices import correlate, multiply, scratch_size
from dictlearn_cli.compute.products import FASTEST_FLOATS, ROWS, WIDTH


@pytest.mark.parametrize("dtype", dict.fromkeys([np.float32, FASTEST_FLOATS]))
@given(st.integers(ROWS, 70), st.integers(ROWS, 70), st.integers(1, 150))
def test_both_products_are_numpys_whatever_lies_past_the_rows(dtype, height, width, length):
    rng = np.random.default_rng(length)
    left, right = (np.full((n, length + WIDTH), np.nan, np.float32) for n in (height, width))
    size = scratch_size(max(height, width), length)
    memory = np.full(2 * size, np.nan, np.float32)
    scratch = memory[:size].view(dtype)
    matrix = rng.standard_normal((height, width + 1), np.float32)[:, 1:]
    x, y = left[:, :length], right[:, :length]
    y[...] = rng.standard_normal(y.shape)
    # Rounding to bfloat16 changes each of two factors by up to 2⁻⁸ of it.
    precision = 1e-5 if dtype == np.float32 else 2**-7
    multiply(matrix, right, length, left, scratch)
    assert (abs(x - matrix @ y) <= precision * abs(matrix) @ abs(y)).all()
    correlate(left, right, length, matrix, scratch)
    assert (abs(matrix - x @ y.T) <= precision * abs(x) @ abs(y.T)).all()
    assert np.isnan(memory[size:]).all()
