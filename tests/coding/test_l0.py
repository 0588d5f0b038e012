"""OMP and IHT: against brute force, planted codes and each other."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from sklearn.linear_model import orthogonal_mp

from dictlearn_cli import sparse_encode
from dictlearn_cli.coding import reference
from dictlearn_cli.coding.penalties import penalty_of
from dictlearn_cli.settings.coding import CodingSettings

every_solver = pytest.mark.parametrize("solver", ["omp", "iht", "dense"])
either_sign = pytest.mark.parametrize("positive", [False, True])


def code(signals, atoms, solver, sparsity, positive=False):
    options = {"sparsity": sparsity, "positive_codes": positive}
    if solver == "dense":
        return penalty_of(CodingSettings(**options)).solve(signals, atoms)
    return sparse_encode(signals, atoms, solver=solver, **options).toarray()


def errors(signals, atoms, codes):
    return ((signals - codes.astype(float) @ atoms) ** 2).sum(axis=1)


def test_omp_selects_order_recursively(problem):
    signals, atoms = problem(n_signals=8)
    expected = [reference.omp(signal, atoms, 6) for signal in signals]
    np.testing.assert_allclose(code(signals, atoms, "omp", 6), expected, atol=1e-4)


@either_sign
def test_omp_stops_as_soon_as_the_error_target_is_met(problem, positive):
    signals, atoms = problem(n_signals=12, n_atoms=200)
    signals[0] *= 0.2
    codes = sparse_encode(signals, atoms, max_error=0.05, positive_codes=positive).toarray()
    assert (errors(signals, atoms, codes) <= 25 * 0.05001**2).all()
    assert not codes[0].any()
    for signal, count in zip(signals[1:, None], np.count_nonzero(codes[1:], axis=1), strict=True):
        shorter = code(signal, atoms, "omp", count - 1, positive)
        assert errors(signal, atoms, shorter) > 25 * 0.05**2


def test_sparsity_caps_an_error_target(problem):
    codes = sparse_encode(*problem(), max_error=1e-3, sparsity=3)
    assert set(np.diff(codes.indptr)) == {3}


@either_sign
def test_an_error_target_of_zero_takes_as_many_atoms_as_it_needs(problem, positive):
    signals, atoms = problem(5, 600, 130)
    codes = sparse_encode(signals, atoms, max_error=0, positive_codes=positive)
    assert np.diff(codes.indptr).min() > 100
    np.testing.assert_allclose(codes @ atoms, signals, atol=1e-4)


def test_positive_omp_ends_at_non_negative_least_squares(problem):
    signals, atoms = problem(n_atoms=20)
    expected = [nnls(atoms.T, signal)[0] for signal in signals]
    np.testing.assert_allclose(code(signals, atoms, "omp", 20, True), expected, atol=1e-3)


def test_iht_beats_plain_omp_and_its_two_forms_agree(problem):
    signals, atoms = problem(n_signals=200)
    compiled, dense = (code(signals, atoms, solver, 6) for solver in ("iht", "dense"))
    plain = orthogonal_mp(atoms.T.astype(float), signals.T.astype(float), n_nonzero_coefs=6).T
    assert errors(signals, atoms, compiled).mean() < errors(signals, atoms, plain).mean()
    assert np.isclose(compiled, dense, atol=1e-4).all(axis=1).mean() > 0.9


@every_solver
@either_sign
@pytest.mark.parametrize("sparsity", [3, 8])
def test_planted_codes_are_found_for_atoms_of_any_norm(solver, positive, sparsity):
    random = np.random.default_rng(0)
    atoms = random.normal(size=(90, 100)).astype(np.float32)
    planted = random.permuted(np.tile(np.float32([1, 2, 3] + [0] * 87), (20, 1)), axis=1)
    if not positive:
        planted *= random.choice([-1, 1], planted.shape)
    norms = np.resize(np.float32([0.1, 1, 10]), 90)
    given_atoms = np.vstack([atoms * norms[:, None], np.zeros((1, 100), np.float32)])
    codes = code(planted @ atoms, given_atoms, solver, sparsity, positive)
    np.testing.assert_allclose(codes[:, :90] * norms, planted, atol=1e-4)
    assert np.count_nonzero(codes) == np.count_nonzero(planted)


@every_solver
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 140), st.integers(1, 40)),
    sparsity=st.integers(1, 45),
    positive=st.booleans(),
    seed=st.integers(0, 99),
)
def test_codes_are_least_squares_on_few_atoms(problem, solver, shape, sparsity, positive, seed):
    signals, atoms = problem(*shape, seed)
    sparsity = min(sparsity, len(atoms))
    codes = code(signals, atoms, solver, sparsity, positive)
    assert np.count_nonzero(codes, axis=1).max() <= sparsity
    assert not positive or codes.min() >= 0
    correlations = (signals - codes.astype(float) @ atoms) @ atoms.T
    assert (abs(correlations[codes != 0]) < 1e-4 * max(1, abs(codes).max())).all()
    # Empty codes would meet all of the above. These do at least as well as the best single atom.
    best = (signals @ atoms.T).clip(0) if positive else abs(signals @ atoms.T)
    assert (errors(signals, atoms, codes) <= 1 - best.max(axis=1) ** 2 + 1e-3).all()


@every_solver
@pytest.mark.parametrize("spread", [0, 1e-4, 1e-3, 1e-2, 1e-1])
def test_nearly_equal_atoms_do_no_worse_than_one(problem, solver, spread):
    for seed in range(4):
        signals, atoms = problem(n_atoms=256, seed=seed)
        atoms = atoms[0] + np.float32(spread) * atoms
        many, one = (errors(signals, atoms, code(signals, atoms, solver, k)) for k in (10, 1))
        assert (many <= one + 1e-3).all()


@pytest.mark.parametrize("solver", ["omp", "iht"])
def test_many_atoms_and_long_codes(problem, solver):
    signals, atoms = problem(2, 5000, 300)
    codes = code(signals, atoms, solver, 150)
    assert list(np.count_nonzero(codes, axis=1)) == [150, 150]
    assert errors(signals, atoms, codes).max() < 0.01
