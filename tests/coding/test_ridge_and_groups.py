"""The elastic net, the group lasso and refitting: against optimality conditions and peers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet

from dictlearn_cli import sparse_encode
from dictlearn_cli.coding.penalties import penalty_of
from dictlearn_cli.settings.coding import CodingSettings

either_sign = pytest.mark.parametrize("positive", [False, True])


def code(signals, atoms, solver, **options):
    if solver == "dense":
        return penalty_of(CodingSettings(**options)).solve(signals, atoms).astype(float)
    return sparse_encode(signals, atoms, solver=solver, **options).toarray().astype(float)


def violation(signals, atoms, codes, lam, ridge=0, group_size=None, positive_codes=False):
    """The largest entry of the shortest subgradient, as a share of λ."""
    shape = len(codes), -1, group_size or 1
    downhill = ((signals - codes @ atoms) @ atoms.T - ridge * codes).reshape(shape)
    codes = codes.reshape(shape)
    if positive_codes:
        assert codes.min() >= 0
        downhill = np.where(codes > 0, downhill, np.maximum(downhill, 0))
    lengths = np.linalg.norm(codes, axis=2, keepdims=True)
    used = abs(downhill - lam * codes / np.where(lengths, lengths, 1))
    unused = np.linalg.norm(downhill, axis=2, keepdims=True) - lam
    return np.where(lengths, used, unused).max() / lam


@either_sign
@pytest.mark.parametrize("solver", ["fista", "active-set", "dense"])
def test_the_elastic_net_is_scikit_learns(problem, solver, positive):
    signals, atoms = problem(n_signals=10)
    atoms *= np.resize(np.float32([0, 0.5, 1, 3]), len(atoms))[:, None]
    peer = ElasticNet(0.4 / 25, l1_ratio=0.25, fit_intercept=False, positive=positive, tol=1e-10)
    expected = peer.fit(atoms.T.astype(float), signals.T).coef_
    options = {"lam": 0.1, "ridge": 0.3, "positive_codes": positive}
    np.testing.assert_allclose(code(signals, atoms, solver, **options), expected, atol=5e-3)


@pytest.mark.parametrize("solver", ["fista", "active-set", "dense"])
@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 12), st.integers(1, 40)),
    size=st.sampled_from([None, 1, 2, 3, 8, 21]),
    lam=st.floats(0.02, 1.1),
    ridge=st.sampled_from([0, 0.01, 1, 100]),
    positive=st.booleans(),
)
def test_codes_are_optimal(problem, solver, shape, size, lam, ridge, positive):
    signals, atoms = problem(shape[0], shape[1] * (size or 9), shape[2])
    atoms *= np.resize(np.float32([1, 0.3, 2, 1, 0]), len(atoms))[:, None]
    size = None if solver == "active-set" else size
    options = {"lam": lam, "ridge": ridge, "group_size": size, "positive_codes": positive}
    assert violation(signals, atoms, code(signals, atoms, solver, **options), **options) < 0.03


def test_orthonormal_groups_lose_lambda_of_their_length():
    codes = code([[3, 4, 0.6, -0.7]], np.eye(4), "fista", lam=1, group_size=2, ridge=1)
    np.testing.assert_allclose(codes, [[1.2, 1.6, 0, 0]], atol=0.01)


@pytest.mark.parametrize("options", [{"lam": 0.1}, {"lam": 0.02, "group_size": 5}, {"sparsity": 4}])
@either_sign
def test_refitting_is_least_squares_on_the_same_atoms(problem, options, positive):
    signals, atoms = problem()
    atoms *= np.resize(np.float32([0, 0.5, 1, 3]), len(atoms))[:, None]
    shrunk, refitted = (
        sparse_encode(signals, atoms, positive_codes=positive, refit=refit, **options)
        for refit in (False, True)
    )
    assert refitted.data.all() and (not positive or refitted.min() >= 0)
    for signal, before, after in zip(signals, shrunk.toarray(), refitted.toarray(), strict=True):
        used = atoms[before != 0].astype(float)
        best = (nnls if positive else np.linalg.lstsq)(used.T, signal.astype(float))[0]
        np.testing.assert_allclose(after @ atoms, best @ used, atol=2e-3)
        assert not after[before == 0].any()
