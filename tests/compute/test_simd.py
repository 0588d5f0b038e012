import numpy as np
import pytest

from dictlearn_cli.compute import simd
from dictlearn_cli.compute.compiled import kernel
from dictlearn_cli.compute.simd import LANES, load, store


@kernel
def every_operation(rows, order, out):
    a, b = load(rows, (0, 1)), load(rows, (1, 0))
    store(out, (0, 0), (2 * a + b) / 3 - (-a) * b)
    store(out, (1, 0), simd.select((a > b) & ~(a >= 1), min(a, 0.5), simd.sqrt(max(abs(b), 0.25))))
    store(out, (2, 0), simd.gather(rows[0], order, 0) + simd.lane_numbers() * simd.splat(2))
    scalars = simd.sum_lanes(a), simd.max_lanes(a), simd.item(rows, (1, 2))
    return scalars, simd.mask_bits((a < 0) | (b <= 0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors_compute_what_numpy_does(dtype):
    random = np.random.default_rng(0)
    rows = random.normal(size=(2, LANES + 1)).astype(dtype)
    order, out = random.permutation(LANES).astype(np.uint32), np.zeros((3, LANES), np.float32)
    scalars, bits = every_operation(rows, order, out)
    a, b = rows[0, 1:], rows[1, :-1]
    expected = [
        (2 * a + b) / 3 + a * b,
        np.where((a > b) & (a < 1), np.minimum(a, 0.5), np.sqrt(np.maximum(abs(b), 0.25))),
        rows[0, order] + 2 * np.arange(LANES),
    ]
    np.testing.assert_allclose(out, expected, atol=1e-5)
    assert scalars == pytest.approx((a.sum(), a.max(), b[2]), abs=1e-5)
    assert bits == sum(1 << lane for lane in np.flatnonzero((a < 0) | (b <= 0)))


def test_aligned_arrays_start_on_a_cache_line():
    assert {simd.aligned_zeros((n, 3)).ctypes.data % 64 for n in range(1, 20)} == {0}
