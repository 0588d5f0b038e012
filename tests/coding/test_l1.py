"""FISTA, dense and compiled, and the active set: against the optimality condition and a peer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

from dictlearn_cli import sparse_encode
from dictlearn_cli.coding.coder import Coder
from dictlearn_cli.coding.penalties import penalty_of
from dictlearn_cli.settings.coding import CodingSettings

# How closely each meets the optimality condition, as a share of λ.
TOLERANCES = {"fista": 0.025, "dense": 0.011, "active-set": 1e-4}
every_solver = pytest.mark.parametrize("solver", TOLERANCES)


def code(signals, atoms, solver, lam, positive=False):
    if solver == "dense":
        return penalty_of(CodingSettings(lam=lam, positive_codes=positive)).solve(signals, atoms)
    return sparse_encode(signals, atoms, solver=solver, lam=lam, positive_codes=positive).toarray()


def objective(signals, atoms, codes, lam):
    codes = codes.astype(float)
    return (((signals - codes @ atoms) ** 2).sum(axis=1) / 2 + lam * abs(codes).sum(axis=1)).mean()


def assert_optimal(signals, atoms, solver, lam, positive=False):
    codes = code(signals, atoms, solver, lam, positive)
    correlations = (signals - codes.astype(float) @ atoms) @ atoms.T
    unused = (correlations if positive else abs(correlations)) - lam
    violations = np.where(codes == 0, unused, abs(correlations - lam * np.sign(codes)))
    rounding = 1e-5 * np.outer(np.linalg.norm(signals, axis=1), np.linalg.norm(atoms, axis=1))
    assert (violations <= TOLERANCES[solver] * lam + rounding).all()
    assert not positive or codes.min() >= 0
    return codes


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("lam", [0.02, 0.15, 0.5])
def test_objective_matches_scikit_learn(problem, lam, positive):
    signals, atoms = problem(n_signals=20)
    lasso = Lasso(lam / 25, fit_intercept=False, positive=positive, tol=1e-9, max_iter=10**6)
    truth = objective(signals, atoms, lasso.fit(atoms.T.astype(float), signals.T).coef_, lam)
    for solver, within in ("fista", 3e-4), ("dense", 3e-4), ("active-set", 1e-6):
        found = objective(signals, atoms, code(signals, atoms, solver, lam, positive), lam)
        assert found == pytest.approx(truth, rel=within)


@every_solver
def test_orthonormal_atoms_give_soft_thresholding(solver):
    signals = np.float32([[3, -0.5, -2, 1.25]])
    codes = code(signals, np.eye(4, dtype=np.float32), solver, 1.0)
    np.testing.assert_allclose(codes, [[2, 0, -1, 0.25]], atol=TOLERANCES[solver])


@every_solver
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 140), st.integers(1, 40)),
    lam=st.floats(0.01, 1.1),
    positive=st.booleans(),
    seed=st.integers(0, 99),
)
def test_codes_are_optimal_for_any_shape(problem, solver, shape, lam, positive, seed):
    assert_optimal(*problem(*shape, seed), solver, lam, positive)


@every_solver
def test_atoms_of_any_norm(problem, solver):
    signals, atoms = problem()
    atoms *= np.resize(np.float32([0, 0.1, 1, 10]), len(atoms))[:, None]
    assert not assert_optimal(signals, atoms, solver, 0.15)[:, ::4].any()


@every_solver
@pytest.mark.parametrize("spread", [0, 1e-4, 1e-2])
def test_nearly_equal_atoms(problem, solver, spread):
    signals, atoms = problem(n_signals=20, n_atoms=256)
    assert_optimal(signals, atoms[0] + np.float32(spread) * atoms, solver, 0.05)


@every_solver
@pytest.mark.parametrize("scale", [1e-25, 2000, 1e25])
def test_the_scale_of_the_signals_does_not_matter(problem, solver, scale):
    signals, atoms = problem()
    scaled = code(signals * np.float32(scale), atoms, solver, 0.1 * scale) / scale
    expected = objective(signals, atoms, code(signals, atoms, solver, 0.1), 0.1)
    assert objective(signals, atoms, scaled, 0.1) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("solver", ["fista", "active-set"])
def test_many_atoms_and_long_codes(problem, solver):
    codes = assert_optimal(*problem(3, 5000, 300), solver, 0.005)
    assert np.count_nonzero(codes, axis=1).min() > 200


@pytest.mark.parametrize("solver", ["fista", "active-set"])
@pytest.mark.parametrize("lam", [0.0, 1e-4])
def test_almost_no_penalty_fills_the_space(problem, solver, lam):
    signals, atoms = problem(n_signals=20)
    codes = assert_optimal(signals, atoms, solver, lam)
    np.testing.assert_allclose(codes @ atoms, signals, atol=2e-3)


def test_fista_says_when_it_runs_out_of_iterations(problem):
    signals, atoms = problem()
    with pytest.warns(UserWarning, match="stopped short.*coding-iterations"):
        Coder(atoms, CodingSettings(lam=0.01, coding_iterations=3)).code(signals)


@pytest.mark.parametrize("lam", [0.0, 1e-4])
@pytest.mark.parametrize("spread", [1e-5, 1e-3, 3e-3])
def test_the_active_set_does_not_fit_rounding_errors(problem, lam, spread):
    signals, atoms = problem(n_signals=20, n_atoms=256, n_features=100)
    atoms = atoms[0] + np.float32(spread) * atoms
    codes = code(signals, atoms, "active-set", lam).astype(float)
    assert (np.linalg.norm(signals - codes @ atoms, axis=1) < 1.001).all()
