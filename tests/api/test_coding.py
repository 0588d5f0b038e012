import numpy as np
import pytest
from scipy.sparse import csr_array

from dictlearn_cli import sparse_encode

RANDOM = np.random.default_rng(0)
SIGNALS = RANDOM.integers(-9, 9, (40, 16)).astype(np.float32)
ATOMS = RANDOM.integers(-9, 9, (30, 16)).astype(np.float32)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def test_the_result_is_a_canonical_csr_array():
    codes = sparse_encode(SIGNALS, ATOMS, penalty="l0", sparsity=5)
    assert isinstance(codes, csr_array)
    assert (codes.shape, codes.dtype, codes.nnz) == ((40, 30), np.float32, 200)
    assert codes.has_canonical_format


@pytest.mark.parametrize(
    "convert",
    [
        np.int8,
        np.float64,
        np.asfortranarray,
        read_only,
        np.ndarray.tolist,
        lambda a: a.astype(">f4"),
    ],
)
def test_any_array_gives_the_same_codes_and_is_left_alone(convert):
    signals, atoms = convert(SIGNALS.copy()), convert(ATOMS.copy())
    assert (sparse_encode(signals, atoms) != sparse_encode(SIGNALS, ATOMS)).nnz == 0
    assert np.array_equal(signals, SIGNALS) and np.array_equal(atoms, ATOMS)


@pytest.mark.parametrize("solver", ["fista", "active-set", "iht", "omp"])
def test_no_signals_and_one_atom(solver):
    assert sparse_encode(SIGNALS[:0], ATOMS, solver=solver).shape == (0, 30)
    options = {"lam": 0} if solver in ("fista", "active-set") else {}
    codes = sparse_encode([[6, 1]], [[2, 0]], solver=solver, **options)
    assert codes.toarray().item() == pytest.approx(3, rel=1e-4)


def test_the_default_lambda_follows_the_scale_of_the_signals():
    small, large = (sparse_encode(SIGNALS * scale, ATOMS).toarray() for scale in (1, 2048))
    assert small.any()
    np.testing.assert_allclose(large / 2048, small, atol=1e-6)


@pytest.mark.parametrize(
    ("signals", "atoms", "options", "message"),
    [
        ([[1, 2], [np.nan, 0]], [[1, 0]], {}, "signals holds NaN.*row 1"),
        ([[1, 2]], [[np.inf, 0]], {}, "atoms holds NaN, infinity"),
        ([[1e300, 2]], [[1, 0]], {}, "too large"),
        ([[1j, 2]], [[1, 0]], {}, "real numbers"),
        ([[1, 2], [3]], [[1, 0]], {}, "different lengths"),
        ([1, 2], [[1, 0]], {}, "shape"),
        (SIGNALS, ATOMS.T, {}, "same length"),
        (SIGNALS, ATOMS[:0], {}, "at least one atom"),
        (SIGNALS, ATOMS[:4], {"sparsity": 10}, "sparsity is 10.*4 atoms"),
        (SIGNALS, ATOMS, {"lam": np.nan}, "lambda"),
        (SIGNALS, ATOMS, {"threads": 0}, "threads"),
        ([[1]], np.ones((20000, 1)), {}, "limit"),
    ],
)
def test_bad_input_is_named(signals, atoms, options, message):
    with pytest.raises(ValueError, match=message):
        sparse_encode(signals, atoms, **options)
